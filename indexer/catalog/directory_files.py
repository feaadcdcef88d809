"""The `directory_files` table: the files found by the last scan, and the image of each."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import batched, takewhile
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict

from sqlalchemy import Connection, Select, delete, func, insert, select, update

from indexer.catalog.database import MAX_BOUND_VALUES
from indexer.catalog.dialects import build_upsert
from indexer.catalog.directories import decode_path
from indexer.catalog.job_items import ItemRow, NewItem, Outcome
from indexer.catalog.schema import directories, directory_files

# PostgreSQL's limit for an index entry. A longer path also exceeds the limit for a key.
_MAX_PATH_BYTES = 2600


class DeletedImageState(TypedDict):
    """The JSON that restores an image when its missing file reappears."""

    id: int
    labels: list[str]
    metadata: dict[str, Any]
    metadata_text: NotRequired[dict[str, str]]
    dismissals: Sequence[str]


@dataclass(frozen=True, slots=True)
class DirectoryFile:
    """All columns of `directory_files`, in table order."""

    id: int
    directory_id: int
    path: bytes | None
    """None if the file is missing."""
    former_path: bytes | None
    size: int
    mtime_ns: int
    sha256: str | None
    image_id: int | None
    deleted_image_state: DeletedImageState | None
    failure: str | None


class KnownFile(NamedTuple):
    """The columns that a scan compares. Small, because a scan loads one for every file."""

    id: int
    path: bytes
    size: int
    mtime_ns: int
    image_id: int | None


_IS_MISSING = directory_files.c.path.is_(None)
_MARK_MISSING = update(directory_files).values(
    path=None, former_path=func.coalesce(directory_files.c.path, directory_files.c.former_path)
)


def find_image_path(connection: Connection, image_id: int) -> Path | None:
    """Return the absolute path of an in-place image, or None if its file is marked missing."""
    query = select(directories.c.path, directory_files.c.path).join(directory_files)
    query = query.where(directory_files.c.image_id == image_id, ~_IS_MISSING)
    row = connection.execute(query).first()
    return decode_path(*row) if row else None


def list_missing_sizes(connection: Connection, collection_id: int) -> set[int]:
    """Return the sizes of the missing files, one of which a new path may turn out to hold."""
    query = select(directory_files.c.size).join_from(directory_files, directories)
    return set(
        connection.scalars(query.where(directories.c.collection_id == collection_id, _IS_MISSING))
    )


def list_image_files(connection: Connection, image_id: int) -> list[DirectoryFile]:
    rows = connection.execute(select(directory_files).filter_by(image_id=image_id))
    return [DirectoryFile(*row) for row in rows]


def find_image_file(connection: Connection, image_id: int) -> DirectoryFile | None:
    return next(iter(list_image_files(connection, image_id)), None)


def list_known_files(connection: Connection, directory_id: int) -> list[KnownFile]:
    """List the files that are not marked missing."""
    query = select(*directory_files.c[KnownFile._fields]).filter_by(directory_id=directory_id)
    return [KnownFile(*row) for row in connection.execute(query.where(~_IS_MISSING))]


def sample_files(connection: Connection, directory_id: int, count: int) -> list[KnownFile]:
    """Return up to `count` image files. Ordering by hash gives a pseudorandom sample."""
    query = (
        select(*directory_files.c[KnownFile._fields])
        .filter_by(directory_id=directory_id)
        .where(~_IS_MISSING, directory_files.c.sha256.is_not(None))
        .order_by(directory_files.c.sha256)
        .limit(count)
    )
    return [KnownFile(*row) for row in connection.execute(query)]


def list_hashes_by_size(
    connection: Connection, directory_id: int, sizes: Iterable[int]
) -> dict[int, dict[str, set[bytes | None]]]:
    """Map each of `sizes` to the hashes recorded with it, and each hash to its paths."""
    hashes: dict[int, dict[str, set[bytes | None]]] = {}
    query = select(*directory_files.c["size", "sha256", "path"]).filter_by(
        directory_id=directory_id
    )
    query = query.where(directory_files.c.sha256.is_not(None))
    for batch in batched(sizes, MAX_BOUND_VALUES, strict=False):
        for size, sha256, path in connection.execute(
            query.where(directory_files.c.size.in_(batch))
        ):
            hashes.setdefault(size, {}).setdefault(sha256, set()).add(path)
    return hashes


def list_failures(connection: Connection, directory_id: int) -> dict[bytes, str]:
    """Map the path of each file that could not be indexed to its error message."""
    query = (
        select(directory_files.c.path, directory_files.c.failure)
        .filter_by(directory_id=directory_id)
        .where(directory_files.c.failure.is_not(None), ~_IS_MISSING)
        .order_by(directory_files.c.path)
    )
    return dict(connection.execute(query).all())


def record_unindexed_files(
    connection: Connection, directory_id: int, results: Sequence[tuple[NewItem | ItemRow, Outcome]]
) -> None:
    """Record the size and mtime of skipped and failed files, so that rescans ignore them."""
    rows = [
        {
            "directory_id": directory_id,
            "path": item.path,
            "size": item.size,
            "mtime_ns": item.mtime_ns,
            "failure": outcome.detail if outcome.state == "failed" else None,
        }
        for item, outcome in results
        if item.path is not None and len(item.path) <= _MAX_PATH_BYTES
    ]
    if rows:
        upsert = build_upsert(connection, directory_files)
        statement = upsert.on_conflict_do_update(
            index_elements=["directory_id", "path"],
            set_={name: upsert.excluded[name] for name in ("size", "mtime_ns", "failure")},
        )
        connection.execute(statement, rows)


def record_indexed_file(
    connection: Connection,
    directory_id: int,
    item: ItemRow,
    sha256: str,
    *,
    image_id: int | None,
    source: DirectoryFile | None,
) -> None:
    """Replace the row at the item's path, and the row `source` that it was moved from."""
    is_replaced = (directory_files.c.directory_id == directory_id) & (
        directory_files.c.path == item.path
    )
    if source:
        is_replaced |= directory_files.c.id == source.id
    connection.execute(delete(directory_files).where(is_replaced))
    connection.execute(
        insert(directory_files),
        {
            "directory_id": directory_id,
            "path": item.path,
            "size": item.size,
            "mtime_ns": item.mtime_ns,
            "sha256": sha256,
            "image_id": image_id,
        },
    )


def mark_files_missing(connection: Connection, file_ids: Sequence[int]) -> None:
    """Mark files as missing. Rows without a hash cannot be matched to a move, and are deleted."""
    for batch in batched(file_ids, MAX_BOUND_VALUES, strict=False):
        in_batch = directory_files.c.id.in_(batch)
        connection.execute(
            delete(directory_files).where(in_batch, directory_files.c.sha256.is_(None))
        )
        connection.execute(_MARK_MISSING.where(in_batch))


def save_deleted_image_state(
    connection: Connection, file_id: int, state: DeletedImageState
) -> None:
    """Mark a file as missing, and store the state of its image."""
    connection.execute(_MARK_MISSING.filter_by(id=file_id).values(deleted_image_state=state))


def delete_files_without_state(connection: Connection, file_ids: Sequence[int]) -> None:
    lacks_state = directory_files.c.deleted_image_state.is_(None)
    for batch in batched(file_ids, MAX_BOUND_VALUES, strict=False):
        connection.execute(
            delete(directory_files).where(directory_files.c.id.in_(batch), lacks_state)
        )


def list_missing_image_files(connection: Connection, directory_id: int) -> list[DirectoryFile]:
    """List the missing files that still have an image."""
    rows = connection.execute(_select_missing_image_files(directory_id))
    return [DirectoryFile(*row) for row in rows]


def has_missing_images(connection: Connection, directory_id: int) -> bool:
    query = _select_missing_image_files(directory_id).limit(1)
    return connection.execute(query).first() is not None


def find_source_file(
    connection: Connection, collection_id: int, directory_id: int, item: ItemRow, sha256: str
) -> DirectoryFile | None:
    """Find the row with content `sha256` at the item's path, or else that of a missing file."""

    def rank_candidate(file: DirectoryFile) -> tuple[int, ...]:
        # Among identical files: a move preserves the mtime, and renaming a directory preserves
        # the trailing path components.
        return (
            file.path is None,
            file.mtime_ns != item.mtime_ns,
            -_count_common_suffix(item.path or b"", file.former_path or b""),
            file.image_id is None,
            file.deleted_image_state is None,
            file.id,
        )

    query = select(directories.c.collection_id, directory_files).join_from(
        directory_files, directories
    )
    candidates = []
    for file_collection_id, *columns in connection.execute(
        query.where(directory_files.c.sha256 == sha256)
    ):
        file = DirectoryFile(*columns)
        is_same_path = file.directory_id == directory_id and file.path == item.path
        if is_same_path or (file.path is None and file_collection_id == collection_id):
            candidates.append(file)
    return min(candidates, key=rank_candidate, default=None)


def _select_missing_image_files(directory_id: int) -> Select[*tuple[Any, ...]]:
    query = select(directory_files).filter_by(directory_id=directory_id)
    return query.where(_IS_MISSING, directory_files.c.image_id.is_not(None))


def _count_common_suffix(first_path: bytes, second_path: bytes) -> int:
    """Count the trailing components that two paths have in common."""
    are_equal = map(
        operator.eq,
        reversed(first_path.split(b"/")),
        reversed(second_path.split(b"/")),
        strict=False,
    )
    return sum(takewhile(bool, are_equal))
