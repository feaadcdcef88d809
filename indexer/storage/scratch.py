"""A per-process directory for temporary files."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from indexer.storage.permissions import PRIVATE_FILE_MODE, create_private_directory


@contextmanager
def open_scratch_directory(parent: Path) -> Iterator[Path]:
    """Create a directory in `parent`, locked during the block and deleted afterward.

    Unlocked directories in `parent` belong to killed processes, and are deleted first.
    """
    create_private_directory(parent)
    with FileLock(parent / "lock", mode=PRIVATE_FILE_MODE):
        for sibling in filter(Path.is_dir, parent.iterdir()):
            with suppress(Timeout, OSError), FileLock(sibling / "lock", timeout=0):
                shutil.rmtree(sibling)
        directory = parent / uuid.uuid4().hex
        create_private_directory(directory)
        directory_lock = FileLock(
            directory / "lock", mode=PRIVATE_FILE_MODE, thread_local=False
        ).acquire()
    with directory_lock:
        try:
            yield directory
        finally:
            shutil.rmtree(directory, ignore_errors=True)
