"""Restricts the files of a store to their owner, regardless of the umask."""

import logging
import stat
from contextlib import suppress
from pathlib import Path

logger = logging.getLogger(__name__)

PRIVATE_FILE_MODE = 0o600
PRIVATE_DIRECTORY_MODE = 0o700
_GROUP_AND_OTHER_BITS = 0o077


def create_private_file(path: Path) -> None:
    """Create an empty file unless it exists.

    An existing file is not opened: closing it would release this process's POSIX locks on it.
    """
    with suppress(FileExistsError):
        path.touch(PRIVATE_FILE_MODE, exist_ok=False)


def create_private_directory(path: Path) -> None:
    """Like `Path.mkdir(parents=True)`, which applies its mode only to the last component."""
    if not path.parent.exists():
        create_private_directory(path.parent)
    path.mkdir(PRIVATE_DIRECTORY_MODE, exist_ok=True)


def restrict_permissions(path: Path) -> None:
    """Remove group and other access from `path` and its descendants, if `path` grants any.

    `path` is changed last, so that an interrupted run is repeated. It may be a symbolic link,
    as to another disk, but links below it are not followed.
    """
    try:
        mode = path.stat().st_mode
        if not mode & _GROUP_AND_OTHER_BITS:
            return
        # Also fails early on a file system without modes, or for another user's store.
        path.chmod(stat.S_IMODE(mode))
        for directory, directory_names, file_names in path.walk():
            for name in (*directory_names, *file_names):
                # A descendant that cannot be changed is still protected by the mode of `path`.
                with suppress(OSError):
                    if not (directory / name).is_symlink():
                        _remove_shared_access(directory / name)
        _remove_shared_access(path)
    except FileNotFoundError:
        pass
    except OSError as error:
        logger.warning("cannot restrict %s to its owner: %s", path, error.strerror)


def _remove_shared_access(path: Path) -> None:
    path.chmod(stat.S_IMODE(path.stat().st_mode) & ~_GROUP_AND_OTHER_BITS)
