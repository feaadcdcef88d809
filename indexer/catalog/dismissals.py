"""Dismissals: sets of images of which no two are duplicates, by the user's decision."""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched

from sqlalchemy import Connection, delete, func, insert, select

from indexer.catalog.database import MAX_BOUND_VALUES
from indexer.catalog.schema import dismissals, images


@dataclass(frozen=True, slots=True)
class Dismissal:
    id: str
    image_ids: list[int]


def insert_dismissal(connection: Connection, image_ids: Iterable[int]) -> None:
    dismissal_id = uuid.uuid4().hex
    rows = [{"dismissal_id": dismissal_id, "image_id": image_id} for image_id in image_ids]
    connection.execute(insert(dismissals), rows)


def get_dismissal_ids(connection: Connection, image_ids: Iterable[int]) -> Mapping[int, set[str]]:
    """Map each of the images that is in any dismissal to the ids of its dismissals."""
    dismissal_ids = defaultdict(set)
    for batch in batched(sorted(image_ids), MAX_BOUND_VALUES, strict=False):
        for row in connection.execute(select(dismissals).where(dismissals.c.image_id.in_(batch))):
            dismissal_ids[row.image_id].add(row.dismissal_id)
    return dismissal_ids


def list_dismissals(
    connection: Connection,
    collection_id: int,
    *,
    is_restricted: bool,
    after: str = "",
    limit: int | None = None,
) -> list[Dismissal]:
    """Return the dismissals of several images that involve the collection, in id order.

    With `is_restricted`, those that also involve another collection are omitted.
    """
    dismissal_id = dismissals.c.dismissal_id
    own_count = func.count().filter(images.c.collection_id == collection_id)
    query = (
        select(dismissal_id)
        .join(images)
        .where(dismissal_id > after)
        .group_by(dismissal_id)
        .having(func.count() > 1, own_count == func.count() if is_restricted else own_count > 0)
        .order_by(dismissal_id)
        .limit(limit)
    )
    rows = connection.execute(
        select(dismissals)
        .where(dismissal_id.in_(query.correlate(None)))
        .order_by(dismissal_id, dismissals.c.image_id)
    )
    image_ids = defaultdict(list)
    for row in rows:
        image_ids[row.dismissal_id].append(row.image_id)
    return [Dismissal(*item) for item in image_ids.items()]


def delete_dismissals(connection: Connection, dismissal_ids: Sequence[str]) -> None:
    for batch in batched(dismissal_ids, MAX_BOUND_VALUES, strict=False):
        connection.execute(delete(dismissals).where(dismissals.c.dismissal_id.in_(batch)))
