"""Lists the files of a directory that is indexed in place. Nothing here writes to it."""

import mimetypes
import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from indexer.catalog.job_items import NewItem, Outcome
from indexer.ingest.exclusions import get_exclusion_reason

# Stored as the size of an entry that is not read. Its mtime is then irrelevant.
SKIPPED_SIZE = -1
UNREADABLE_SIZE = -2

_NOT_A_FILE_OUTCOME = Outcome(
    "skipped",
    "not_a_file",
    "Links to directories, devices, pipes and the data directory are not read.",
)


@dataclass
class DirectoryListing:
    files: dict[bytes, NewItem] = field(default_factory=dict)
    """By path relative to the root."""
    mount_points: list[str] = field(default_factory=list)
    """Directories on another device than their parent. The root itself is the empty path."""
    excluded_directories: list[str] = field(default_factory=list)
    """Each has one item in `files`, and was not entered."""
    link_targets: dict[bytes, Path] = field(default_factory=dict)
    """The resolved target of each symlink that is not skipped."""


def has_image_extension(path: str) -> bool:
    return (mimetypes.guess_file_type(path, strict=False)[0] or "").startswith("image/")


def list_directory(root: Path, patterns: Sequence[str], data_directory: Path) -> DirectoryListing:
    """`patterns` are exclusions. `data_directory` is not entered if it is under `root`."""
    listing = DirectoryListing(mount_points=[""] if root.is_mount() else [])
    for item in _walk_tree(root, patterns, data_directory, listing):
        listing.files[os.fsencode(item.file)] = item
    return listing


def _walk_tree(
    root: Path, patterns: Sequence[str], data_directory: Path, listing: DirectoryListing
) -> Iterator[NewItem]:
    """Yield an item for each file, and fill the other fields of `listing`."""
    stack = [("", root.stat().st_dev)]
    while stack:
        directory, device = stack.pop()
        try:
            with os.scandir(root / directory) as iterator:
                entries = sorted(iterator, key=lambda entry: entry.name)
        except OSError as error:
            if not directory:
                raise
            yield _create_unreadable_item(directory, error)
            continue
        subdirectories = []
        for entry in entries:
            path = f"{directory}/{entry.name}" if directory else entry.name
            if reason := get_exclusion_reason(path, patterns):
                if entry.is_dir(follow_symlinks=False):
                    listing.excluded_directories.append(path)
                yield create_skipped_item(path, Outcome("skipped", "excluded", reason))
                continue
            target = Path(os.path.realpath(entry.path)) if entry.is_symlink() else None
            try:
                status = entry.stat()
            except OSError as error:
                item = _create_unreadable_item(path, error)
            else:
                is_directory = stat.S_ISDIR(status.st_mode) and target is None
                if is_directory and Path(entry.path) != data_directory:
                    subdirectories.append((path, status.st_dev))
                    if status.st_dev != device:
                        listing.mount_points.append(path)
                    continue
                is_store_file = target is not None and target.is_relative_to(data_directory)
                if is_store_file or not stat.S_ISREG(status.st_mode):
                    yield create_skipped_item(path, _NOT_A_FILE_OUTCOME)
                    continue
                # Only compared for equality. Wrapped, because the Windows epoch overflows int64.
                mtime_ns = status.st_mtime_ns % 2**63
                item = NewItem(path, path=os.fsencode(path), size=status.st_size, mtime_ns=mtime_ns)
            if target is not None:
                listing.link_targets[os.fsencode(path)] = target
            yield item
        stack += reversed(subdirectories)


def create_skipped_item(path: str, outcome: Outcome) -> NewItem:
    return NewItem(path, outcome, path=os.fsencode(path), size=SKIPPED_SIZE, mtime_ns=0)


def _create_unreadable_item(path: str, error: OSError) -> NewItem:
    outcome = Outcome("failed", "unreadable", f"The path cannot be read: {error.strerror}.")
    return NewItem(path, outcome, path=os.fsencode(path), size=UNREADABLE_SIZE, mtime_ns=0)
