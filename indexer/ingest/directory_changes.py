"""Compares a directory listing with the files that the previous scan recorded."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from indexer.catalog import directory_files
from indexer.catalog.database import Catalog
from indexer.catalog.directories import Directory, decode_path
from indexer.catalog.directory_files import KnownFile
from indexer.catalog.job_items import NewItem
from indexer.ingest.directory_listing import (
    SKIPPED_SIZE,
    UNREADABLE_SIZE,
    DirectoryListing,
    has_image_extension,
)


class DirectoryChanges(NamedTuple):
    changed_files: list[NewItem]
    missing_file_ids: list[int]
    """Known files that are no longer at their path: deleted, moved or excluded."""
    backed_up_files: list[KnownFile]
    """Known files that were renamed, but not renumbered, and whose path now holds another file."""


def find_offline_mounts(
    directory: Directory, known_files: Mapping[bytes, KnownFile], listing: DirectoryListing
) -> list[str]:
    """Find mount points that have none of their images. An unmounted one may hold stray files."""
    candidates = [mount for mount in directory.mount_points if mount not in listing.mount_points]
    # A container's bind mount remains a mount point when the host's drive is unmounted.
    queued_files = (file for file in listing.files.values() if file.outcome.state == "queued")
    if not any(has_image_extension(file.file) for file in queued_files):
        candidates.append("")
    if not candidates:
        return []
    listed_stats = {_get_size_and_mtime(file) for file in listing.files.values()}

    excluded_prefixes = tuple(os.fsencode(f"{path}/") for path in listing.excluded_directories)

    def is_offline(mount_point: str) -> bool:
        prefix = os.fsencode(f"{mount_point}/" if mount_point else "")
        image_files = [
            file for file in known_files.values() if file.image_id and file.path.startswith(prefix)
        ]
        return bool(image_files) and not any(
            file.path in listing.files
            or file.path.startswith(excluded_prefixes)
            or _get_size_and_mtime(file) in listed_stats
            for file in image_files
        )

    return list(filter(is_offline, candidates))


def find_changes(
    known_files: Mapping[bytes, KnownFile], listing: DirectoryListing, offline_mounts: Sequence[str]
) -> DirectoryChanges:
    changed_files = [
        file
        for path, file in listing.files.items()
        if path not in known_files
        or _get_size_and_mtime(known_files[path]) != _get_size_and_mtime(file)
    ]
    unlisted_paths = [path for path, file in listing.files.items() if file.size == UNREADABLE_SIZE]
    unlisted_paths += map(os.fsencode, offline_mounts)
    unlisted_prefixes = tuple(path + b"/" for path in unlisted_paths)
    # A rename preserves size and mtime, which distinguishes it from an edit of the same path.
    renamed_paths = defaultdict(set)
    for file in changed_files:
        renamed_paths[_get_size_and_mtime(file)].add(_mask_numbers(file.path or b""))

    changes = DirectoryChanges(changed_files, [], [])
    for known in known_files.values():
        current, known_stat = listing.files.get(known.path), _get_size_and_mtime(known)
        if current is None:
            if not known.path.startswith(unlisted_prefixes):
                changes.missing_file_ids.append(known.id)
        elif _get_size_and_mtime(current) == known_stat:
            continue
        elif current.size == SKIPPED_SIZE:
            changes.missing_file_ids.append(known.id)
        elif known_stat in renamed_paths:
            is_renumbered = _mask_numbers(known.path) in renamed_paths[known_stat]
            if is_renumbered or current.size == UNREADABLE_SIZE or known.image_id is None:
                changes.missing_file_ids.append(known.id)
            else:
                changes.backed_up_files.append(known)
    return changes


def find_displaced_files(
    catalog: Catalog, directory: Directory, listing: DirectoryListing, files: Sequence[KnownFile]
) -> list[int]:
    """Return the ids of those `files` whose path now holds the bytes of another known file.

    Their images follow the renamed files. The path of any other was edited by a program that
    keeps the original as a backup, and keeps its image.
    """
    sizes = {file.path: listing.files[file.path].size or 0 for file in files}
    with catalog.read() as connection:
        hashes = directory_files.list_hashes_by_size(connection, directory.id, set(sizes.values()))

    def is_displaced(file: KnownFile) -> bool:
        if not (paths_by_hash := hashes.get(sizes[file.path])):
            return False
        try:
            with decode_path(directory.path, file.path).open("rb") as stream:
                paths = paths_by_hash.get(hashlib.file_digest(stream, "sha256").hexdigest())
        except OSError:
            return True
        return paths is not None and file.path not in paths

    return [file.id for file in files if is_displaced(file)]


def _mask_numbers(path: bytes) -> bytes:
    return re.sub(rb"[0-9]+", b"0", path)


def _get_size_and_mtime(file: KnownFile | NewItem) -> tuple[int | None, int | None]:
    return file.size, file.mtime_ns
