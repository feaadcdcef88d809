"""Copies the rows of one catalog into an empty one, on either database."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, Table, exists, insert, literal, select, tuple_, update

from indexer.catalog import dialects, schema
from indexer.catalog.schema import collections, images, job_items
from indexer.errors import ConflictError

ROW_BATCH_SIZE = 500

# The target has its own identity, and no upload into it is in progress. A restore must not revive a
# session that has ended.
_COPIED_TABLES = [
    table
    for table in schema.metadata.sorted_tables
    if table not in (schema.store_identity, schema.blob_leases, schema.sessions)
]


class CopyMismatchError(ConflictError):
    """Data that was read back from the target differs from the data that was written."""

    def __init__(self, subject: str) -> None:
        detail = f"{subject} did not read back as written. Check the target's disk, then retry."
        super().__init__("copy_differs", detail)


@dataclass(frozen=True, slots=True)
class ReferencedHashes:
    originals: set[str]
    previews: set[str]


@dataclass(frozen=True, slots=True)
class ImageLocation:
    collection: str
    key: str


def is_catalog_empty(connection: Connection) -> bool:
    return not any(
        connection.scalar(select(exists().select_from(table))) for table in _COPIED_TABLES
    )


def copy_tables(
    source: Connection, target: Connection, on_progress: Callable[[float], None]
) -> None:
    """Copy and verify every row. `on_progress` receives the fraction of the tables copied."""
    for table_count, table in enumerate(_COPIED_TABLES, start=1):
        _copy_table(source, target, table)
        on_progress(table_count / len(_COPIED_TABLES))
    # Each restore of the copy assigns new UUIDs, so it matches no existing index snapshot.
    target.execute(update(collections).values(uuid=None))
    dialects.refresh_statistics(target)


def has_changed_since(snapshot: Connection, current: Connection) -> bool:
    """Return whether a collection or an access key was written after `snapshot` began."""
    queries = [select(table).order_by(table.c.id) for table in (collections, schema.access_keys)]
    return any(current.execute(query).all() != snapshot.execute(query).all() for query in queries)


def list_referenced_hashes(connection: Connection) -> ReferencedHashes:
    uploaded = select(images.c.sha256).where(~images.c.in_place)
    queued = select(job_items.c.sha256).where(job_items.c.sha256.is_not(None))
    return ReferencedHashes(
        originals=set(connection.scalars(uploaded.union_all(queued))),
        previews=set(connection.scalars(select(images.c.sha256))),
    )


def list_uploaded_images(connection: Connection, sha256: str) -> list[ImageLocation]:
    """Return the images whose original is the blob with this hash."""
    query = (
        select(collections.c.name, images.c.key)
        .join(images)
        .where(~images.c.in_place, images.c.sha256 == sha256)
    )
    return [ImageLocation(*row) for row in connection.execute(query)]


def count_images(connection: Connection) -> int:
    return sum(connection.scalars(select(collections.c.image_count)))


def _copy_table(source: Connection, target: Connection, table: Table) -> None:
    # A single classifier row can be 100 MB.
    batch_size = 1 if table is schema.classifiers else ROW_BATCH_SIZE
    last_row: Row[Any] | None = None
    while rows := _read_rows_after(source, table, last_row, batch_size):
        target.execute(insert(table), [row._asdict() for row in rows])
        if _read_rows_after(target, table, last_row, batch_size) != rows:
            raise CopyMismatchError(f"The table {table.name}")
        last_row = rows[-1]
    if table.kwargs.get("sqlite_autoincrement"):
        dialects.advance_sequence(target, table, dialects.get_last_id(source, table))


def _read_rows_after(
    connection: Connection, table: Table, last_row: Row[Any] | None, limit: int
) -> Sequence[Row[Any]]:
    """Return the next rows in primary key order, which is the same on both databases."""
    key_columns = list(table.primary_key)
    query = select(table).order_by(*key_columns).limit(limit)
    if last_row is not None:
        last_key = [literal(last_row._mapping[column], column.type) for column in key_columns]
        query = query.where(tuple_(*key_columns) > tuple_(*last_key))
    return connection.execute(query).all()
