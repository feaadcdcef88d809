"""Registers a directory in a collection, or recognizes a known one under a new path."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from indexer.catalog import collections, directories, directory_files
from indexer.catalog.database import Catalog, Connection
from indexer.catalog.directories import Directory, decode_path
from indexer.catalog.directory_files import KnownFile
from indexer.catalog.validation import validate_key
from indexer.catalog.writer import open_writer
from indexer.errors import ConflictError
from indexer.ingest.exclusions import get_exclusion_reason

logger = logging.getLogger(__name__)

_SAMPLE_SIZE = 200


def escape_path(path: str) -> str:
    """Escape bytes that are not UTF-8, so that distinct file names give distinct keys."""
    return os.fsencode(path).decode(errors="backslashreplace")


def list_registered(connection: Connection, collection_name: str) -> list[Directory]:
    collection = collections.find_collection(connection, collection_name)
    return list(directories.list_directories(connection, collection.id)) if collection else []


def find_by_path(registered: Sequence[Directory], path: Path) -> Directory | None:
    resolved_path = path.expanduser().resolve()
    return next((entry for entry in registered if decode_path(entry.path) == resolved_path), None)


def register_directory(
    catalog: Catalog, collection_name: str, path: Path, name: str | None, patterns: Sequence[str]
) -> Directory:
    """`patterns` extend the stored exclusion patterns. An empty pattern clears those first."""
    path = path.expanduser().absolute()
    if not path.is_dir() or not os.access(path, os.R_OK | os.X_OK):
        detail = f"{path} is not a readable directory. Check that its drive is mounted."
        raise ConflictError("folder_unavailable", detail)
    default_name = escape_path(Path(os.path.normpath(path)).name) or "root"
    path = path.resolve()
    with catalog.read() as connection:
        registered = list_registered(connection, collection_name)
        directory = find_by_path(registered, path)
        name = validate_key(name or (directory.name if directory else default_name))
        if directory is None:
            moved = (entry for entry in registered if _has_moved(connection, entry, path, name))
            directory = next(moved, None)
    for other in registered:
        if other.name == name and other is not directory:
            detail = (
                f"The collection has another directory named {name!r}, at "
                f"{decode_path(other.path)}. Choose a name with --name, or unmount that directory "
                "if this one replaces it."
            )
            raise ConflictError("folder_name_taken", detail)
        if directory is None:
            _require_disjoint(path, patterns, other)
    if directory is not None and (previous_path := decode_path(directory.path)) != path:
        logger.warning("%s was at %s; its keys now start with %s/", path, previous_path, name)
    with open_writer(catalog, collection_name, create=True) as writer:
        connection = writer.connection
        if directory is None:
            directory = directories.create_directory(connection, writer.collection.id, name, path)
        stored_patterns = () if "" in patterns else directory.exclusion_patterns
        merged_patterns = list(dict.fromkeys(filter(None, (*stored_patterns, *patterns))))
        return directories.update_directory(
            connection, directory, name=name, path=path, exclusion_patterns=merged_patterns
        )


def _has_moved(connection: Connection, directory: Directory, path: Path, name: str) -> bool:
    """Return whether `path` is the registered `directory` under a new mount point."""
    sample = directory_files.sample_files(connection, directory.id, _SAMPLE_SIZE)
    if not sample:
        return directory.name == name
    if _count_present_files(directory.path, sample):
        return False
    present_count = _count_present_files(os.fsencode(path), sample)
    if directory.name == name:
        return present_count > len(sample) / 2
    # Under another name, a subset of the files is more likely a copied selection than a move.
    return present_count == len(sample)


def _count_present_files(root: bytes, files: Sequence[KnownFile]) -> int:
    sizes = {decode_path(root, file.path): file.size for file in files}
    return sum(path.is_file() and path.stat().st_size == size for path, size in sizes.items())


def _require_disjoint(path: Path, patterns: Sequence[str], other: Directory) -> None:
    other_path = decode_path(other.path)
    for outer, inner, outer_patterns in (
        (path, other_path, patterns),
        (other_path, path, other.exclusion_patterns),
    ):
        if inner.is_relative_to(outer):
            relative_path = str(inner.relative_to(outer))
            if not get_exclusion_reason(relative_path, outer_patterns):
                detail = (
                    f"{other_path} is already in this collection, so the images in {inner} would "
                    f"be indexed twice. Scan {outer} with --exclude '/{relative_path}'."
                )
                raise ConflictError("folders_overlap", detail)
