"""Disk space that is set aside so that deletions can commit on a full disk."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from indexer.errors import DiskFullError
from indexer.storage.atomic_files import translate_disk_full
from indexer.storage.permissions import create_private_file

RESERVE_FILENAME = "catalog.reserve"

_MIN_RESERVE_BYTES = 4 << 20
_MAX_RESERVE_BYTES = 256 << 20
_CHUNK_BYTES = 1 << 20
# A deletion writes each modified page to the WAL, but not the freed pages that held descriptors.
_CATALOG_BYTES_PER_RESERVE_BYTE = 32

_may_use_reserve: ContextVar[bool] = ContextVar("may_use_reserve", default=False)


@contextmanager
def allow_reserve_use() -> Iterator[None]:
    """Let this thread's write transactions use the reserve. Also works as a decorator."""
    token = _may_use_reserve.set(True)
    try:
        yield
    finally:
        _may_use_reserve.reset(token)


class DiskReserve:
    """A file that is deleted to make room for a transaction under `allow_reserve_use`.

    Any other transaction allocates the file first, so it cannot consume the released space.
    """

    def __init__(self, catalog_path: Path) -> None:
        self._catalog_path = catalog_path
        self._path = catalog_path.with_name(RESERVE_FILENAME)

    @contextmanager
    def guard_write(self) -> Iterator[None]:
        """Wrap a write transaction. The caller holds the catalog's write lock."""
        reserved_bytes = _get_file_size(self._path)
        if not _may_use_reserve.get():
            self._allocate_file(reserved_bytes)
            yield
            return
        if self._get_free_bytes() < reserved_bytes:
            self._path.unlink(missing_ok=True)
        try:
            yield
        except DiskFullError:
            self._path.unlink(missing_ok=True)  # A quota is not visible in the free space.
            raise

    def release_if_disk_full(self) -> None:
        """Make room for the directories and shared-memory file that opening a store creates."""
        if self._get_free_bytes() < _MIN_RESERVE_BYTES // 4:
            self._path.unlink(missing_ok=True)

    def _allocate_file(self, reserved_bytes: int) -> None:
        target_bytes = _get_file_size(self._catalog_path) // _CATALOG_BYTES_PER_RESERVE_BYTE
        target_bytes = min(max(target_bytes, _MIN_RESERVE_BYTES), _MAX_RESERVE_BYTES)
        if reserved_bytes > target_bytes // 2:
            return
        if self._get_free_bytes() < target_bytes - reserved_bytes:
            raise DiskFullError
        with translate_disk_full():
            create_private_file(self._path)
            with self._path.open("ab") as output:
                while output.tell() < target_bytes:
                    # A compressing file system would store zeros without allocating blocks.
                    output.write(os.urandom(_CHUNK_BYTES))

    def _get_free_bytes(self) -> int:
        return shutil.disk_usage(self._path.parent).free


def _get_file_size(path: Path) -> int:
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return 0
