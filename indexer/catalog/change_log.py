"""The change log, which indexes replay to follow the stored descriptors."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select, tuple_, update

from indexer.catalog.collections import Collection
from indexer.catalog.dialects import build_upsert
from indexer.catalog.schema import changes


class LogPosition(NamedTuple):
    """A cursor. It includes `image_id` because one version can span several batches."""

    version: int
    image_id: int


_SELECT_CHANGES = (
    select(changes.c.version, changes.c.image_id)
    .where(
        changes.c.collection_id == bindparam("collection_id"),
        changes.c.descriptor_id == bindparam("descriptor_id"),
        tuple_(changes.c.version, changes.c.image_id)
        > tuple_(bindparam("version", type_=changes.c.version.type), bindparam("image_id")),
    )
    .order_by(changes.c.version, changes.c.image_id)
    .limit(bindparam("limit"))
)


def list_changes(
    connection: Connection, collection_id: int, descriptor_id: str, after: LogPosition, limit: int
) -> list[LogPosition]:
    parameters = {
        "collection_id": collection_id,
        "descriptor_id": descriptor_id,
        "version": after.version,
        "image_id": after.image_id,
        "limit": limit,
    }
    return [LogPosition(*row) for row in connection.execute(_SELECT_CHANGES, parameters)]


def log_insertions(
    connection: Connection, collection: Collection, keys: Iterable[tuple[int, str]]
) -> None:
    """Log a change for each distinct (image_id, descriptor_id) in `keys`."""
    upsert = build_upsert(connection, changes)
    connection.execute(
        upsert.on_conflict_do_update(
            index_elements=["image_id", "descriptor_id"], set_={"version": upsert.excluded.version}
        ),
        [
            {
                "collection_id": collection.id,
                "version": collection.version,
                "image_id": image_id,
                "descriptor_id": descriptor_id,
            }
            for image_id, descriptor_id in set(keys)
        ],
    )


def log_deletions(connection: Connection, collection: Collection, image_ids: Sequence[int]) -> None:
    """Log a change under every descriptor id that the images have ever had."""
    statement = update(changes).where(changes.c.image_id.in_(image_ids))
    connection.execute(statement.values(version=collection.version))
