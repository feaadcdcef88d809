"""Tombstones, which prevent a queued job from recreating a key that was deleted after it."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, delete, exists, select

from indexer.catalog.collections import Collection
from indexer.catalog.dialects import build_upsert
from indexer.catalog.schema import collections, deferred_edits, jobs, tombstones

_SELECT_NEWER = select(tombstones.c.version).where(
    tombstones.c.collection_id == bindparam("collection_id"),
    tombstones.c.key == bindparam("key"),
    tombstones.c.version > bindparam("version"),
)


def write_tombstones(connection: Connection, collection: Collection, keys: Sequence[str]) -> None:
    if not keys:
        return
    statement = build_upsert(connection, tombstones).on_conflict_do_update(
        index_elements=["collection_id", "key"], set_={"version": collection.version}
    )
    rows = [
        {"collection_id": collection.id, "key": key, "version": collection.version} for key in keys
    ]
    connection.execute(statement, rows)


def is_deleted_after(connection: Connection, collection_id: int, key: str, version: int) -> bool:
    parameters = {"collection_id": collection_id, "key": key, "version": version}
    return connection.execute(_SELECT_NEWER, parameters).first() is not None


def delete_obsolete_tombstones(connection: Connection) -> None:
    """Delete the tombstones and deferred edits that no job, even a retried one, is older than."""
    for table in (tombstones, deferred_edits):
        has_older_job = exists().where(
            jobs.c.collection_id == table.c.collection_id, jobs.c.version < table.c.version
        )
        # On PostgreSQL, the statement can see a row that is newer than its snapshot of `jobs`.
        is_in_snapshot = exists().where(
            collections.c.id == table.c.collection_id, collections.c.version >= table.c.version
        )
        connection.execute(delete(table).where(~has_older_job, is_in_snapshot))
