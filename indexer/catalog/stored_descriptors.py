"""The `descriptors` table: the serialized features of every page."""

from collections.abc import Iterable, Sequence
from itertools import batched

from sqlalchemy import Connection, bindparam, delete, func, insert, select

from indexer.catalog import change_log
from indexer.catalog.collections import Collection
from indexer.catalog.database import MAX_BOUND_VALUES
from indexer.catalog.schema import descriptors, images
from indexer.models import PageDescriptor, PageRef, SerializedDescriptor

_SELECT_BY_IMAGE = (
    select(descriptors.c.image_id, descriptors.c.page, descriptors.c.data)
    .where(
        descriptors.c.image_id.in_(bindparam("image_ids", expanding=True)),
        descriptors.c.descriptor_id == bindparam("descriptor_id"),
    )
    .order_by(descriptors.c.image_id, descriptors.c.page)
)
_SELECT_BY_PAGE = _SELECT_BY_IMAGE.where(descriptors.c.page.in_(bindparam("pages", expanding=True)))


def insert_descriptors(
    connection: Connection,
    collection: Collection,
    image_descriptors: Iterable[tuple[int, SerializedDescriptor]],
) -> None:
    """Insert and log (image_id, descriptor) pairs that are not yet stored."""
    rows = [
        {"image_id": image_id, **descriptor._asdict()} for image_id, descriptor in image_descriptors
    ]
    if rows:
        connection.execute(insert(descriptors), rows)
        keys = ((row["image_id"], row["descriptor_id"]) for row in rows)
        change_log.log_insertions(connection, collection, keys)


def delete_descriptors(
    connection: Connection, collection: Collection, image_ids: Sequence[int]
) -> None:
    """Delete all descriptors of the images, and log the deletion."""
    connection.execute(delete(descriptors).where(descriptors.c.image_id.in_(image_ids)))
    change_log.log_deletions(connection, collection, image_ids)


def delete_unused_descriptors(
    connection: Connection, collection: Collection, descriptor_ids: Sequence[str]
) -> None:
    """Delete the collection's descriptors whose id is not in `descriptor_ids`."""
    image_ids = select(images.c.id).where(images.c.collection_id == collection.id)
    connection.execute(
        delete(descriptors).where(
            descriptors.c.image_id.in_(image_ids),
            descriptors.c.descriptor_id.not_in(descriptor_ids),
        )
    )


def get_image_descriptors(
    connection: Connection, descriptor_id: str, image_ids: Sequence[int]
) -> list[PageDescriptor]:
    """Return the descriptor of every page of the images."""
    results = []
    for batch in batched(image_ids, MAX_BOUND_VALUES, strict=False):
        parameters = {"descriptor_id": descriptor_id, "image_ids": batch}
        for image_id, page, data in connection.execute(_SELECT_BY_IMAGE, parameters):
            results.append(PageDescriptor(PageRef(image_id, page), data))
    return results


def get_page_descriptors(
    connection: Connection, descriptor_id: str, refs: Sequence[PageRef]
) -> dict[PageRef, bytes]:
    """Return the descriptors in the order of `refs`, omitting pages that have none."""
    data_by_ref: dict[PageRef, bytes] = {}
    for batch in batched(refs, MAX_BOUND_VALUES, strict=False):
        parameters = {
            "descriptor_id": descriptor_id,
            "image_ids": list({ref.image_id for ref in batch}),
            "pages": list({ref.page for ref in batch}),
        }
        for image_id, page, data in connection.execute(_SELECT_BY_PAGE, parameters):
            data_by_ref[PageRef(image_id, page)] = data
    return {ref: data_by_ref[ref] for ref in refs if ref in data_by_ref}


def sample_descriptors(
    connection: Connection, collection_id: int, descriptor_id: str, count: int
) -> list[PageDescriptor]:
    """Return the descriptors of up to `count` random pages."""
    query = (
        select(descriptors.c.image_id, descriptors.c.page)
        .join(images)
        .where(
            images.c.collection_id == collection_id, descriptors.c.descriptor_id == descriptor_id
        )
        .order_by(func.random())
        .limit(count)
    )
    refs = sorted(PageRef(*row) for row in connection.execute(query))
    data_by_ref = get_page_descriptors(connection, descriptor_id, refs)
    return [PageDescriptor(ref, data) for ref, data in data_by_ref.items()]


def get_descriptor_ids(connection: Connection, image_id: int) -> set[str]:
    query = select(descriptors.c.descriptor_id).filter_by(image_id=image_id)
    return set(connection.scalars(query))
