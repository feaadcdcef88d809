"""The `directories` table: the directories that a collection indexes in place."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection, func, insert, select, update

from indexer.catalog.schema import directories, directory_files, images
from indexer.errors import ConflictError


@dataclass(frozen=True, slots=True)
class Directory:
    """All columns of `directories`, in table order."""

    id: int
    collection_id: int
    name: str
    """The first component of the keys of its images."""
    path: bytes
    exclusion_patterns: list[str]
    mount_points: list[str]
    has_unchecked_links: bool
    max_file_bytes: int | None
    max_pixels: int | None


class SizeLimits(NamedTuple):
    max_file_bytes: int
    max_pixels: int


def decode_path(root: bytes, relative: bytes = b"") -> Path:
    return Path(os.fsdecode(root), os.fsdecode(relative))


def list_directories(connection: Connection, collection_id: int) -> list[Directory]:
    rows = connection.execute(select(directories).filter_by(collection_id=collection_id))
    return [Directory(*row) for row in rows]


def find_directory(connection: Connection, directory_id: int) -> Directory | None:
    row = connection.execute(select(directories).filter_by(id=directory_id)).first()
    return Directory(*row) if row else None


def create_directory(
    connection: Connection, collection_id: int, name: str, path: Path
) -> Directory:
    statement = insert(directories).values(
        collection_id=collection_id,
        name=name,
        path=os.fsencode(path),
        exclusion_patterns=[],
        mount_points=[],
        has_unchecked_links=False,
    )
    return Directory(*connection.execute(statement.returning(*directories.c)).one())


def update_directory(
    connection: Connection,
    directory: Directory,
    *,
    name: str,
    path: Path,
    exclusion_patterns: Sequence[str],
) -> Directory:
    """Update a directory. A new `name` also changes the keys of its images."""
    if name != directory.name:
        _replace_key_prefix(connection, directory, name)
    statement = (
        update(directories)
        .filter_by(id=directory.id)
        .values(name=name, path=os.fsencode(path), exclusion_patterns=list(exclusion_patterns))
    )
    return Directory(*connection.execute(statement.returning(*directories.c)).one())


def set_mount_points(
    connection: Connection, directory_id: int, mount_points: Sequence[str]
) -> None:
    statement = update(directories).filter_by(id=directory_id)
    connection.execute(statement.values(mount_points=list(mount_points)))


def mark_links_checked(connection: Connection, directory_id: int) -> None:
    statement = update(directories).filter_by(id=directory_id)
    connection.execute(statement.values(has_unchecked_links=False))


def set_size_limits(connection: Connection, directory: Directory, limits: SizeLimits) -> None:
    """Record `limits`. If one was raised, the next scan reads the failed files again."""
    statement = update(directories).filter_by(id=directory.id)
    connection.execute(statement.values(limits._asdict()))
    previous_limits = (directory.max_file_bytes or 0, directory.max_pixels or 0)
    if any(limit > previous for limit, previous in zip(limits, previous_limits, strict=True)):
        has_failed = directory_files.c.failure.is_not(None) & (directory_files.c.size >= 0)
        statement = update(directory_files).filter_by(directory_id=directory.id).where(has_failed)
        connection.execute(statement.values(mtime_ns=-1))


def _replace_key_prefix(connection: Connection, directory: Directory, new_name: str) -> None:
    image_ids = select(directory_files.c.image_id).filter_by(directory_id=directory.id)
    in_directory = images.c.id.in_(image_ids)
    new_key = new_name + func.substr(images.c.key, len(directory.name) + 1, type_=images.c.key.type)
    new_keys = select(new_key).where(in_directory).correlate(None)
    existing_keys = select(images.c.key).filter_by(collection_id=directory.collection_id)
    if conflicting_key := connection.scalar(
        existing_keys.where(images.c.key.in_(new_keys)).limit(1)
    ):
        detail = (
            f"The key {conflicting_key!r} is already in use. Give the directory another name with "
            "--name."
        )
        raise ConflictError("folder_name_taken", detail)
    connection.execute(update(images).where(in_directory).values(key=new_key))
