"""Rows of duplicate detection: comparisons, and their pairs and groups.

A comparison searches one collection for duplicates, within itself or in another collection.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Column, Connection, Row, delete, func, insert, select, update

from indexer.catalog.database import MAX_BOUND_VALUES
from indexer.catalog.dialects import build_upsert
from indexer.catalog.schema import (
    compared_images,
    comparisons,
    duplicate_pairs,
    group_members,
    images,
)

_MATRIX_DTYPE = "<f8"


@dataclass(frozen=True, slots=True)
class ImageContent:
    sha256: str
    page_count: int


@dataclass(frozen=True, slots=True)
class PairRow:
    query_id: int
    candidate_id: int
    relation: str
    probability: float
    coverage: float
    evidence: float
    affine: NDArray[np.floating]


@dataclass(slots=True)
class GroupMember:
    image_id: int
    group_id: int
    copy_set_id: int
    """Equal for the members of a group that are full copies of each other."""
    transform: NDArray[np.floating]
    """3 x 3, from the image's unit square to the group's coordinate frame."""
    probability: float = 1.0


def find_comparison(connection: Connection, collection_id: int, against_id: int) -> int | None:
    query = select(comparisons.c.id).filter_by(collection_id=collection_id, against_id=against_id)
    return connection.scalar(query)


def get_or_create_comparison(connection: Connection, collection_id: int, against_id: int) -> int:
    if comparison_id := find_comparison(connection, collection_id, against_id):
        return comparison_id
    statement = insert(comparisons).values(collection_id=collection_id, against_id=against_id)
    comparison_id = connection.execute(statement.returning(comparisons.c.id)).scalar_one()
    if against_id != collection_id:
        # The first run queries these images with every image of the collection, so the queries
        # in the opposite direction are redundant.
        against_images = (
            select(images.c.id, comparisons.c.id)
            .join_from(images, comparisons, images.c.collection_id == comparisons.c.against_id)
            .where(comparisons.c.id == comparison_id)
        )
        connection.execute(
            insert(compared_images).from_select(["image_id", "comparison_id"], against_images)
        )
    return comparison_id


def list_comparisons(connection: Connection, collection_ids: set[int]) -> Sequence[int]:
    """Return the comparisons that involve any of the collections, in lock order."""
    query = select(comparisons.c.id).where(
        comparisons.c.collection_id.in_(collection_ids)
        | comparisons.c.against_id.in_(collection_ids)
    )
    return connection.scalars(query.order_by(comparisons.c.id)).all()


def delete_comparisons(connection: Connection, collection_id: int) -> None:
    """Delete the groups that involve the collection. Dismissals are kept."""
    ids = list_comparisons(connection, {collection_id})
    connection.execute(delete(comparisons).where(comparisons.c.id.in_(ids)))


def lock_comparison(connection: Connection, comparison_id: int) -> int:
    """Lock the comparison until the transaction ends, and return its next unused group id."""
    query = select(comparisons.c.next_group_id).filter_by(id=comparison_id).with_for_update()
    return connection.execute(query).scalar_one()


def try_lock_comparison(connection: Connection, comparison_id: int) -> bool:
    """Like `lock_comparison`, but return False if the comparison has been deleted."""
    query = select(comparisons.c.id).filter_by(id=comparison_id).with_for_update()
    return connection.scalar(query) is not None


def get_collection_ids(connection: Connection, comparison_id: int) -> set[int]:
    query = select(*comparisons.c["collection_id", "against_id"]).filter_by(id=comparison_id)
    return set(connection.execute(query).one())


def set_next_group_id(connection: Connection, comparison_id: int, group_id: int) -> None:
    statement = update(comparisons).filter_by(id=comparison_id)
    connection.execute(statement.values(next_group_id=group_id))


def list_image_contents(connection: Connection, collection_id: int) -> dict[int, ImageContent]:
    """Return the content of each image of a collection, in id order."""
    query = (
        select(images.c.id, images.c.sha256, images.c.pages)
        .where(images.c.collection_id == collection_id)
        .order_by(images.c.id)
    )
    return {row.id: ImageContent(row.sha256, row.pages) for row in connection.execute(query)}


def lock_image_hashes(connection: Connection, image_ids: Iterable[int]) -> dict[int, str]:
    """Return the hashes of the images that still exist, and share-lock their rows."""
    query = select(images.c.id, images.c.sha256).with_for_update(read=True)
    return {
        image_id: sha256
        for batch in _batch_ids(image_ids)
        for image_id, sha256 in connection.execute(query.where(images.c.id.in_(batch)))
    }


def list_compared_ids(connection: Connection, comparison_id: int) -> set[int]:
    query = select(compared_images.c.image_id).filter_by(comparison_id=comparison_id)
    return set(connection.scalars(query))


def mark_compared(connection: Connection, comparison_id: int, image_ids: Iterable[int]) -> None:
    if rows := [{"comparison_id": comparison_id, "image_id": image_id} for image_id in image_ids]:
        connection.execute(build_upsert(connection, compared_images).on_conflict_do_nothing(), rows)


def unmark_compared(connection: Connection, comparison_id: int, image_ids: Iterable[int]) -> None:
    statement = delete(compared_images).filter_by(comparison_id=comparison_id)
    for batch in _batch_ids(image_ids):
        connection.execute(statement.where(compared_images.c.image_id.in_(batch)))


def insert_pairs(
    connection: Connection, comparison_id: int, pairs: Iterable[PairRow], *, is_pending: bool
) -> None:
    """Insert the pairs that are new. A pending pair has not been applied to the groups yet."""
    rows = [
        {
            "comparison_id": comparison_id,
            "query_id": pair.query_id,
            "candidate_id": pair.candidate_id,
            "relation": pair.relation,
            "probability": pair.probability,
            "coverage": pair.coverage,
            "evidence": pair.evidence,
            "affine": _serialize_matrix(pair.affine),
            "is_pending": is_pending,
        }
        for pair in pairs
    ]
    if rows:
        connection.execute(build_upsert(connection, duplicate_pairs).on_conflict_do_nothing(), rows)


def dequeue_pending_pairs(connection: Connection, comparison_id: int, limit: int) -> list[PairRow]:
    """Return the pending pairs with the highest coverage, and clear their pending flag."""
    query = (
        select(duplicate_pairs)
        .filter_by(comparison_id=comparison_id, is_pending=True)
        .order_by(duplicate_pairs.c.coverage.desc())
        .limit(limit)
    )
    rows = connection.execute(query).all()
    statement = update(duplicate_pairs).where(duplicate_pairs.c.id.in_([row.id for row in rows]))
    connection.execute(statement.values(is_pending=False))
    return [_build_pair(row) for row in rows]


def list_pairs_among(
    connection: Connection, comparison_id: int, image_ids: set[int]
) -> list[PairRow]:
    rows = _select_rows(connection, comparison_id, duplicate_pairs.c.query_id, image_ids)
    return [_build_pair(row) for row in rows if row.candidate_id in image_ids]


def find_group_ids(
    connection: Connection, comparison_id: int, image_ids: Iterable[int]
) -> set[int]:
    rows = _select_rows(connection, comparison_id, group_members.c.image_id, image_ids)
    return {row.group_id for row in rows}


def list_members(
    connection: Connection, comparison_id: int, group_ids: Iterable[int]
) -> list[GroupMember]:
    return [
        GroupMember(
            image_id=row.image_id,
            group_id=row.group_id,
            copy_set_id=row.copy_set_id,
            transform=_deserialize_matrix(row.transform),
            probability=row.probability,
        )
        for row in _select_rows(connection, comparison_id, group_members.c.group_id, group_ids)
    ]


def list_copy_sets(connection: Connection, comparison_id: int) -> list[list[int]]:
    """Return the image ids of each set of full copies."""
    columns = group_members.c["image_id", "group_id", "copy_set_id"]
    query = select(*columns).filter_by(comparison_id=comparison_id)
    copy_sets = defaultdict(list)
    for image_id, group_id, copy_set_id in connection.execute(query):
        copy_sets[group_id, copy_set_id].append(image_id)
    return list(copy_sets.values())


def save_members(
    connection: Connection, comparison_id: int, members: Iterable[GroupMember]
) -> None:
    upsert = build_upsert(connection, group_members)
    updated_columns = ("group_id", "copy_set_id", "transform", "probability")
    statement = upsert.on_conflict_do_update(
        index_elements=["image_id", "comparison_id"],
        set_={name: upsert.excluded[name] for name in updated_columns},
    )
    rows = [
        {
            "comparison_id": comparison_id,
            "image_id": member.image_id,
            "group_id": member.group_id,
            "copy_set_id": member.copy_set_id,
            "transform": _serialize_matrix(member.transform),
            "probability": member.probability,
        }
        for member in members
    ]
    connection.execute(statement, rows)


def count_blob_references(connection: Connection, sha256: str) -> int:
    """Count the uploaded images of all collections that share the blob of `sha256`."""
    query = select(func.count()).select_from(images).filter_by(sha256=sha256, in_place=False)
    return connection.execute(query).scalar_one()


def _select_rows(
    connection: Connection, comparison_id: int, column: Column[Any], ids: Iterable[int]
) -> Iterator[Row[Any]]:
    """Yield the comparison's rows in the table of `column` whose `column` is one of `ids`."""
    query = select(column.table).filter_by(comparison_id=comparison_id)
    for batch in _batch_ids(ids):
        yield from connection.execute(query.where(column.in_(batch)))


def _batch_ids(ids: Iterable[int]) -> Iterator[tuple[int, ...]]:
    return batched(sorted(ids), MAX_BOUND_VALUES, strict=False)


def _build_pair(row: Row[Any]) -> PairRow:
    return PairRow(
        query_id=row.query_id,
        candidate_id=row.candidate_id,
        relation=row.relation,
        probability=row.probability,
        coverage=row.coverage,
        evidence=row.evidence,
        affine=_deserialize_matrix(row.affine),
    )


def _serialize_matrix(matrix: NDArray[np.floating]) -> bytes:
    return matrix.astype(_MATRIX_DTYPE).tobytes()


def _deserialize_matrix(data: bytes) -> NDArray[np.floating]:
    return np.frombuffer(data, _MATRIX_DTYPE).reshape(3, 3)
