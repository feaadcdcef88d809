"""File locks that show whether a server or a worker is running on a data directory."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TextIO

lazy from indexer.storage.permissions import create_private_file

type ProcessRole = Literal["server", "worker"]


@contextmanager
def hold_process_lock(role: ProcessRole, data_directory: Path) -> Iterator[None]:
    """Hold a shared lock. The kernel releases it on exit, so a killed process leaves none."""
    with _open_lock_file(role, data_directory) as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_SH)
        yield


def is_process_running(role: ProcessRole, data_directory: Path) -> bool:
    with _open_lock_file(role, data_directory) as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _open_lock_file(role: ProcessRole, data_directory: Path) -> TextIO:
    path = data_directory / f"{role}.lock"
    create_private_file(path)
    return path.open("a")
