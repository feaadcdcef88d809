"""The command tree: its imports at startup, its help texts and its choices."""

import subprocess
import sys
from dataclasses import fields
from typing import get_args

import pytest
from typer.main import get_command

from app.cli import duplicates, images, jobs, keys, labels, search
from app.cli.main import cli
from app.cli.search_reports import format_relation
from descriptors import ssm
from indexer.catalog.access_keys import Role
from indexer.catalog.images import ImageOrder
from indexer.catalog.job_items import ItemState
from indexer.catalog.jobs import JobState
from indexer.catalog.verified_members import DuplicateLevel
from indexer.index.vectors import Distance
from indexer.matching.relations import Relation
from indexer.search.options import Ranking, SearchMode, SearchOptions

HEAVY_MODULES = {"numpy", "sqlalchemy", "rich", "fastapi", "indexer"}


def run_script(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True)


def iterate_commands(command):
    yield command
    for subcommand in getattr(command, "commands", {}).values():
        yield from iterate_commands(subcommand)


@pytest.mark.parametrize(
    ("arguments", "heavy_modules"),
    [
        (["--help"], {*HEAVY_MODULES, "pydantic"}),
        (["search", "-h"], HEAVY_MODULES),  # Typer itself imports pydantic here.
    ],
)
def test_help_imports_no_heavy_module(arguments, heavy_modules):
    output = run_script(
        f"import sys; from app.cli.main import cli; cli({arguments}, standalone_mode=False);"
        f"print(*{heavy_modules} & set(sys.modules), end='.')"
    )

    assert output.startswith("Usage:")
    assert output.endswith("\n.")


def test_thread_limits_are_set_before_numpy_is_imported():
    output = run_script(
        "import os, sys; from app.cli import main; os.environ.pop('OMP_NUM_THREADS', None);"
        "main.cli = lambda: print(os.environ['OMP_NUM_THREADS'], 'numpy' in sys.modules);"
        "main.main()"
    )

    assert output == "1 False\n"


def test_every_command_and_option_has_help():
    for command in iterate_commands(get_command(cli)):
        assert command.help, command.name
        undocumented = [param.name for param in command.params if not (param.help or param.hidden)]
        assert not undocumented, command.name


@pytest.mark.parametrize(
    ("choices", "expected"),
    [
        (search.SearchMode, SearchMode),
        (search.Ranking, Ranking),
        (search.Distance, Distance),
        (labels.Representation, ssm.Representation),
        (images.ImageOrder, ImageOrder),
        (jobs.JobState, JobState),
        (jobs.ItemState, ItemState),
        (keys.Role, Role),
        (duplicates.DuplicateLevel, DuplicateLevel),
    ],
)
def test_choices_equal_indexer_types(choices, expected):
    assert set(get_args(choices)) == set(get_args(expected))


def test_every_relation_has_distinct_phrase():
    phrases = {format_relation(relation, False) for relation in get_args(Relation)}

    assert len(phrases) == len(get_args(Relation))


def test_every_search_option_has_flag():
    flags = {*param.opts for param in get_command(cli).commands["search"].params}

    assert {f"--{field.name.replace('_', '-')}" for field in fields(SearchOptions)} <= flags
