import os
import stat

import pytest

from indexer.engine import Engine
from indexer.maintenance.store_copy import backup_store
from indexer.settings import Settings
from tests.support.engine import add_image, search_keys
from tests.support.images import generate_jpeg


@pytest.fixture(autouse=True)
def permissive_umask():
    previous_umask = os.umask(0o022)
    yield
    os.umask(previous_umask)


def list_shared_paths(directory):
    return {
        path.relative_to(directory).as_posix()
        for path in directory.rglob("*")
        if stat.S_IMODE(path.stat().st_mode) != (0o700 if path.is_dir() else 0o600)
    }


@pytest.mark.slow
def test_new_files_are_private_in_shared_data_and_backup_directories(tmp_path):
    data, backup = tmp_path / "data", tmp_path / "backup"
    for directory in (data, backup):
        directory.mkdir(0o755)

    with Engine(Settings(data=data)) as engine:
        add_image(engine, "c", 1)
        assert search_keys(engine, "c", generate_jpeg(1))
        backup_store(engine.settings, backup)
        assert list_shared_paths(data) == set()

    assert list_shared_paths(data) == list_shared_paths(backup) == set()


def test_opening_restricts_existing_store_but_no_other_file(tmp_path):
    with Engine(Settings(data=tmp_path)) as engine:
        add_image(engine, "c", 1)
    (tmp_path / "notes.txt").touch()
    (tmp_path / "cache/link").symlink_to(tmp_path / "notes.txt")
    for path in (tmp_path, *tmp_path.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)

    with Engine(Settings(data=tmp_path)):
        assert list_shared_paths(tmp_path) == {"notes.txt", "cache/link"}
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o755
