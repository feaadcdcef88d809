"""Computes the disk space that deleting duplicates would free."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from indexer.catalog import directory_files, duplicates
from indexer.catalog.database import Connection
from indexer.catalog.images import ImageRow


@dataclass(frozen=True, slots=True)
class StoredFile:
    """The file that holds an image's bytes."""

    identity: Hashable
    """Equal for images that share the file: one uploaded blob, or one inode."""
    size: int
    reference_count: int | None
    """The number of images or hard links to delete to free the file. None if it is missing."""
    directory_entry: Hashable
    """Equal for two paths that lead to one directory entry through a linked directory."""
    is_symlink: bool = False
    is_current: bool = True
    """False if the file is missing, or has changed since it was indexed."""


def locate_file(connection: Connection, image: ImageRow) -> StoredFile:
    if not image.in_place:
        count = duplicates.count_blob_references(connection, image.sha256)
        return StoredFile(image.sha256, image.file_size, count, image.id)
    try:
        if path := directory_files.find_image_path(connection, image.id):
            status = path.stat()
            identity = status.st_dev, status.st_ino
            entry = path.parent.resolve() / path.name
            is_current = any(
                (file.size, file.mtime_ns) == (status.st_size, status.st_mtime_ns)
                for file in directory_files.list_image_files(connection, image.id)
            )
            return StoredFile(
                identity, status.st_size, status.st_nlink, entry, path.is_symlink(), is_current
            )
    except OSError:
        pass
    return StoredFile(image.id, image.file_size, None, image.id, is_current=False)


def compute_reclaimable_bytes(files: Sequence[StoredFile]) -> int:
    """Return the bytes freed by deleting all of `files` but the first."""
    entries_by_identity = defaultdict(set)
    for file in files[1:]:
        if file.identity != files[0].identity and not file.is_symlink:
            entries_by_identity[file.identity].add(file.directory_entry)
    return sum(
        file.size
        for file in {file.identity: file for file in files}.values()
        if file.reference_count and len(entries_by_identity[file.identity]) >= file.reference_count
    )
