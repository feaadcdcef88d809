"""The queries with which `pictrace check` compares derived rows with their sources."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection, Select, Table, exists, func, select, update

from indexer.catalog.collections import Collection
from indexer.catalog.images import ImageRow
from indexer.catalog.schema import (
    blob_leases,
    changes,
    collections,
    descriptors,
    directory_files,
    images,
    job_items,
    terms,
)
from indexer.models import SerializedDescriptor

_ACTUAL_IMAGE_COUNT = (
    select(func.count()).where(images.c.collection_id == collections.c.id).scalar_subquery()
)


@dataclass(frozen=True, slots=True)
class CountMismatch:
    collection: str
    stored_count: int
    actual_count: int


@dataclass(frozen=True, slots=True)
class ImageState:
    """An image row with all the rows that are derived from it."""

    image: ImageRow
    terms: dict[tuple[int, str, str], float | None] = field(default_factory=dict)
    """In the format of `terms.compute_terms`."""
    descriptors: list[SerializedDescriptor] = field(default_factory=list)
    logged_descriptor_ids: set[str] = field(default_factory=set)
    """The descriptor ids under which the change log lists the image."""


@dataclass(frozen=True, slots=True)
class LoggedImages:
    """The change log of one descriptor id, split at a version."""

    latest_version: int
    unchanged_ids: Sequence[int]
    """The stored images whose last change is at or before the version, in ascending order."""
    changed_ids: Sequence[int]
    """The images that were written or deleted after the version."""


@dataclass(frozen=True, slots=True)
class BlobReferences:
    uploaded: set[str]
    """The hashes of images whose original is in the blob store."""
    indexed: set[str]
    """The hashes of all images, including those indexed in place."""
    pending: set[str]
    """The hashes that a job item or a lease refers to."""


def list_count_mismatches(connection: Connection) -> list[CountMismatch]:
    query = select(collections.c.name, collections.c.image_count, _ACTUAL_IMAGE_COUNT).where(
        collections.c.image_count != _ACTUAL_IMAGE_COUNT
    )
    return [CountMismatch(*row) for row in connection.execute(query)]


def recount_images(connection: Connection, collection_id: int) -> None:
    statement = update(collections).where(collections.c.id == collection_id)
    connection.execute(statement.values(image_count=_ACTUAL_IMAGE_COUNT))


def list_image_states(connection: Connection, *, after_id: int, limit: int) -> list[ImageState]:
    """Return the next `limit` images of all collections, in id order."""
    query = select(images).where(images.c.id > after_id).order_by(images.c.id).limit(limit)
    states = {row.id: ImageState(ImageRow(*row)) for row in connection.execute(query)}

    for row in connection.execute(select(terms).where(terms.c.image_id.in_(states))):
        states[row.image_id].terms[row.image_id, row.field, row.text] = row.number
    for row in connection.execute(select(descriptors).where(descriptors.c.image_id.in_(states))):
        descriptor = SerializedDescriptor(row.descriptor_id, row.page, row.data)
        states[row.image_id].descriptors.append(descriptor)
    for row in connection.execute(select(changes).where(changes.c.image_id.in_(states))):
        states[row.image_id].logged_descriptor_ids.add(row.descriptor_id)
    return list(states.values())


def list_scanned_stats(connection: Connection, image_id: int) -> set[tuple[int, int]]:
    """Return the (size, mtime_ns) that the last scan recorded for each of the image's files."""
    query = select(directory_files.c.size, directory_files.c.mtime_ns).filter_by(image_id=image_id)
    return {(size, mtime_ns) for size, mtime_ns in connection.execute(query)}


def list_logged_images(
    connection: Connection, collection: Collection, descriptor_id: str, version: int
) -> LoggedImages:
    logged = select(changes.c.image_id).filter_by(
        collection_id=collection.id, descriptor_id=descriptor_id
    )
    is_stored = exists().where(images.c.id == changes.c.image_id)
    unchanged = logged.where(changes.c.version <= version, is_stored).order_by(changes.c.image_id)
    latest_version = connection.scalar(select(collections.c.version).filter_by(id=collection.id))
    return LoggedImages(
        latest_version=latest_version or 0,
        unchanged_ids=connection.scalars(unchanged).all(),
        changed_ids=connection.scalars(logged.where(changes.c.version > version)).all(),
    )


def find_blob_references(connection: Connection, hashes: Sequence[str]) -> BlobReferences:
    def select_hashes(table: Table) -> Select[str]:
        return select(table.c.sha256).where(table.c.sha256.in_(hashes))

    indexed = select_hashes(images)
    pending = select_hashes(job_items).union(select_hashes(blob_leases))
    return BlobReferences(
        uploaded=set(connection.scalars(indexed.where(~images.c.in_place))),
        indexed=set(connection.scalars(indexed)),
        pending=set(connection.scalars(pending)),
    )
