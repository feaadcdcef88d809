import random
import subprocess

import pytest

from indexer.catalog.database import Catalog
from indexer.engine import Engine
from indexer.errors import InvalidRequestError
from indexer.settings import Settings
from tests.support.engine import get_item_outcomes
from tests.support.images import generate_jpeg
from tests.support.server import PICTRACE, build_environment


def test_concurrent_processes_can_initialize_new_store(create_cluster_settings, tmp_path):
    settings = create_cluster_settings()
    variables = {f"PICTRACE_{name.upper()}": value for name, value in settings.items()}
    commands = ([PICTRACE, "check", "--data", tmp_path / name] for name in "abc")
    processes = [
        subprocess.Popen(command, env=build_environment(**variables)) for command in commands
    ]

    assert [process.wait() for process in processes] == [0, 0, 0]


def test_database_without_utf8_encoding_is_rejected(postgres, tmp_path):
    with pytest.raises(InvalidRequestError, match="LATIN1"):
        Catalog(tmp_path, postgres.create_database("ENCODING LATIN1 TEMPLATE template0"))


def test_path_longer_than_index_entry_limit_fails_only_its_item(create_cluster_settings, tmp_path):
    rng = random.Random(0)  # PostgreSQL would compress a repetitive path.
    directory = tmp_path / "photos"
    deep_directory = directory.joinpath(*(rng.randbytes(100).hex() for _ in range(16)))
    deep_directory.mkdir(parents=True)
    (deep_directory / "a.jpg").write_bytes(generate_jpeg(1))

    with Engine(Settings(data=tmp_path / "store", **create_cluster_settings())) as engine:
        job = engine.directories.scan_directory("photos", directory)
        assert list(get_item_outcomes(engine, job).values()) == [("failed", "bad_key")]
