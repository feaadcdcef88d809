"""Edits of images that are still queued. The writer applies them when it creates the image."""

from collections.abc import Collection as Keys
from dataclasses import asdict

from sqlalchemy import Connection, bindparam, insert, select

from indexer.catalog.collections import Collection
from indexer.catalog.edits import Edit
from indexer.catalog.schema import deferred_edits

_SELECT_NEWER = (
    select(deferred_edits.c.version, deferred_edits.c.edit)
    .where(
        deferred_edits.c.collection_id == bindparam("collection_id"),
        deferred_edits.c.key == bindparam("key"),
        deferred_edits.c.version > bindparam("version"),
    )
    .order_by(deferred_edits.c.version)
)


def defer_edit(connection: Connection, collection: Collection, keys: Keys[str], edit: Edit) -> None:
    if keys:
        statement = insert(deferred_edits).values(
            collection_id=collection.id, version=collection.version, edit=asdict(edit)
        )
        connection.execute(statement, [{"key": key} for key in keys])


def list_edits_after(
    connection: Connection, collection_id: int, key: str, version: int
) -> list[tuple[int, Edit]]:
    """Return (version, edit) pairs, oldest first."""
    parameters = {"collection_id": collection_id, "key": key, "version": version}
    return [
        (row.version, Edit(**row.edit)) for row in connection.execute(_SELECT_NEWER, parameters)
    ]
