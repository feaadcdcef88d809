"""Atomic writes to the local disk: after a crash, a file is either complete or absent."""

import fcntl
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from indexer.errors import DiskFullError, is_disk_full
from indexer.storage.permissions import PRIVATE_FILE_MODE

_MAX_PARTIAL_FILE_AGE_SECONDS = 3600


@contextmanager
def translate_disk_full() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if is_disk_full(error):
            raise DiskFullError from error
        raise


def sync_path(path: Path) -> None:
    """Flush a file or a directory to disk."""
    file_descriptor = os.open(path, os.O_RDONLY)
    try:
        # On macOS, fsync leaves the data in the drive's cache. Some file systems lack F_FULLFSYNC.
        if full_sync_command := getattr(fcntl, "F_FULLFSYNC", None):
            with suppress(OSError):
                fcntl.fcntl(file_descriptor, full_sync_command)
                return
        os.fsync(file_descriptor)
    finally:
        os.close(file_descriptor)


@contextmanager
def create_partial_file(directory: Path, mode: int = PRIVATE_FILE_MODE) -> Iterator[Path]:
    """Create an empty file in `directory`. It is deleted on exit unless it was renamed."""
    path = directory / f"{uuid.uuid4().hex}.part"
    try:
        with translate_disk_full():
            path.touch(mode, exist_ok=False)
            yield path
    finally:
        path.unlink(missing_ok=True)


@contextmanager
def write_atomically(path: Path, mode: int = PRIVATE_FILE_MODE) -> Iterator[BinaryIO]:
    """Replace `path` when the block ends. The umask applies to `mode`."""
    with create_partial_file(path.parent, mode) as partial_path:
        with partial_path.open("wb") as output:
            yield output
        sync_path(partial_path)
        partial_path.replace(path)


def delete_stale_partial_files(directory: Path) -> None:
    """Delete the incomplete files of processes that were killed."""
    for path in directory.glob("*.part"):
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > _MAX_PARTIAL_FILE_AGE_SECONDS:
                path.unlink()
