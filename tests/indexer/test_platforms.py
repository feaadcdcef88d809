"""Behavior that depends on the platform, with the platform's traits simulated."""

import fcntl
import sqlite3
import sys
from contextlib import closing

import pytest

from indexer.catalog.database import Catalog
from indexer.errors import UnavailableError
from indexer.runtime import fork_server, process_pool
from indexer.storage.atomic_files import sync_path


def test_old_sqlite_is_rejected_before_any_file_is_created(monkeypatch, tmp_path):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))

    with pytest.raises(UnavailableError, match=r"requires 3\.35 or later"):
        Catalog(tmp_path)
    assert not any(tmp_path.iterdir())


def test_files_and_catalog_use_full_fsync(monkeypatch, tmp_path):
    with closing(Catalog(tmp_path)) as catalog, catalog.read() as connection:
        assert connection.exec_driver_sql("PRAGMA fullfsync").scalar() == 1
    commands = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: commands.append(command))

    sync_path(tmp_path)

    assert commands == [51]


def get_interpreter_code():
    return sys.orig_argv[3]


@pytest.mark.parametrize("is_fork_unsafe", [False, True])
def test_pool_process_is_new_interpreter_where_fork_is_unsafe(monkeypatch, is_fork_unsafe):
    monkeypatch.setattr(fork_server, "_IS_FORK_UNSAFE", is_fork_unsafe)
    monkeypatch.setattr(process_pool, "get_fork_server", fork_server.ForkServer)

    with process_pool.ProcessPool(1) as pool:
        is_fork = "run_fork_server" in pool.run_function(get_interpreter_code)

    assert is_fork != is_fork_unsafe
