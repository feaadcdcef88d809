"""The entry point. Command modules import heavy libraries lazily, so that `--help` is fast."""

import gc
import io
import os
import sys
from collections.abc import Callable
from typing import Annotated, Any
lazy from importlib.metadata import version

import typer
from typer.core import TyperGroup

from app.cli import (
    collections,
    duplicates,
    evaluate,
    export,
    images,
    ingest,
    jobs,
    keys,
    labels,
    maintenance,
    search,
    serve,
    templates,
)
from app.cli.exit_handling import discard_unwritable_output, exit_on_error, install_signal_handlers
lazy from indexer.runtime.fork_server import SINGLE_THREAD_ENVIRONMENT


class _RootGroup(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        with exit_on_error():
            return super().invoke(ctx)


cli = typer.Typer(
    cls=_RootGroup,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich would double the time that `--help` takes.
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print("pictrace", version("pictrace"))
        raise typer.Exit


@cli.callback()
def declare_global_options(
    show_version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, help="Show the version and exit."),
    ] = False,
) -> None:
    """Find an image's source, search for similar images, and predict labels.

    \b
      pictrace ingest ~/Pictures     index a directory in place
      pictrace search crop.jpg       find an image's source, and similar images
      pictrace serve                 run the web page and the HTTP API

    Commands work with or without a running server. Exit codes: 0 success, 1 negative result,
    2 invalid request, 3 some files failed, 4 store unavailable, 5 internal error.
    """


_COMMANDS: dict[str, Callable[..., None]] = {
    "serve": serve.serve_store,
    "ingest": ingest.ingest_paths,
    "search": search.search_collection,
    "compare": search.compare_images,
    "duplicates": duplicates.find_duplicates,
    "list": images.list_images,
    "edit": images.edit_images,
    "delete": images.delete_images,
    "labels": labels.count_labels,
    "train": labels.train_classifier,
    "classify": labels.classify_images,
    "export": export.export_collection,
    "worker": serve.run_worker,
    "check": maintenance.check_store,
    "backup": maintenance.backup_store,
    "move": maintenance.move_store,
}
for name, command in _COMMANDS.items():
    cli.command(name)(command)
cli.add_typer(collections.cli, name="collections")
cli.add_typer(templates.cli, name="templates")
cli.add_typer(jobs.cli, name="jobs")
cli.add_typer(keys.cli, name="keys")
cli.add_typer(evaluate.cli, name="evaluate")


def main() -> None:
    # The libraries read these variables on import, so this must precede the import of NumPy.
    for variable, value in SINGLE_THREAD_ENVIRONMENT.items():
        os.environ.setdefault(variable, value)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    install_signal_handlers()
    try:
        cli()
    finally:
        discard_unwritable_output()
        gc.freeze()  # Avoids several collection passes over the libraries' objects at exit.
