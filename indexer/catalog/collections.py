"""The `collections` table: each collection's version, settings and counters."""

import re
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, func, select, update

from descriptors.extractor import DescriptorConfig
from indexer.catalog import blob_leases
from indexer.catalog.database import Catalog
from indexer.catalog.dialects import build_upsert
from indexer.catalog.schema import collections, images, jobs, remaining_item_count, snapshot_tokens
from indexer.errors import InvalidRequestError, NotFoundError
from indexer.models import CollectionSettings

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"


@dataclass(frozen=True, slots=True)
class Collection:
    """The state of a collection, as read by a single statement."""

    id: int
    name: str
    uuid: str
    version: int
    min_read_version: int
    """The version that an index must have reached to serve a search."""
    image_count: int
    settings: CollectionSettings
    next_settings: CollectionSettings | None
    """Settings that are activated when every image has their descriptors."""
    signature: str
    classifier_id: int | None
    pending_count: int
    """The number of queued files, and of images that an upgrade has yet to extract again."""

    @property
    def configs(self) -> tuple[DescriptorConfig, ...]:
        """The descriptors that a new image requires: those of `settings` and `next_settings`."""
        next_configs = self.next_settings.configs if self.next_settings else ()
        return tuple(dict.fromkeys(self.settings.configs + next_configs))


class CollectionNotFoundError(NotFoundError):
    def __init__(self, name: str) -> None:
        detail = f"There is no collection named {name!r}. Add an image to create it."
        super().__init__("no_such_collection", detail)


_PENDING_COUNT = (
    select(func.coalesce(func.sum(remaining_item_count), 0))
    .where(
        jobs.c.collection_id == collections.c.id,
        (jobs.c.state == "queued") | (jobs.c.state == "running"),
        jobs.c.kind == "ingest",
    )
    .scalar_subquery()
)
_SELECT_ALL = select(collections, _PENDING_COUNT.label("pending_count")).order_by(
    collections.c.name
)
_SELECT_BY_NAME = _SELECT_ALL.where(collections.c.name == bindparam("name"))
_INCREMENT_VERSION = (
    update(collections)
    .where(collections.c.name == bindparam("collection_name"))
    .values(version=collections.c.version + 1)
)
_INCREMENT_BOTH_VERSIONS = _INCREMENT_VERSION.values(min_read_version=collections.c.version + 1)


def validate_collection_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        detail = (
            f"{name[:80]!r} is not a valid collection name. Use up to 64 letters, digits, dots, "
            "dashes and underscores, starting with a letter or a digit."
        )
        raise InvalidRequestError("bad_collection_name", detail)
    return name


def find_collection(connection: Connection, name: str) -> Collection | None:
    row = connection.execute(_SELECT_BY_NAME, {"name": validate_collection_name(name)}).first()
    return _parse_row(connection, row) if row else None


def get_collection(connection: Connection, name: str) -> Collection:
    if collection := find_collection(connection, name):
        return collection
    raise CollectionNotFoundError(name)


def read_collection(catalog: Catalog, name: str) -> Collection:
    """Like `get_collection`, for a caller that has no open connection."""
    with catalog.read() as connection:
        return get_collection(connection, name)


def list_collections(connection: Connection) -> list[Collection]:
    return [_parse_row(connection, row) for row in connection.execute(_SELECT_ALL).all()]


def lock_collection(
    connection: Connection, name: str, *, create: bool, raise_min_read_version: bool
) -> Collection:
    """Increment the version. The update locks the row, so versions are committed in order."""
    statement = _INCREMENT_BOTH_VERSIONS if raise_min_read_version else _INCREMENT_VERSION
    parameters = {"collection_name": validate_collection_name(name)}
    while not connection.execute(statement, parameters).rowcount:
        if not create:
            raise CollectionNotFoundError(name)
        settings = CollectionSettings()
        connection.execute(
            build_upsert(connection, collections).on_conflict_do_nothing(),
            {
                "name": name,
                "uuid": uuid.uuid4().hex,
                "settings": settings.to_json(),
                "signature": settings.signature,
            },
        )
    return get_collection(connection, name)


def activate_settings(
    connection: Connection, collection_id: int, settings: CollectionSettings
) -> None:
    """Replace the settings and clear `next_settings`. Every image must have their descriptors."""
    _update_collection(
        connection,
        collection_id,
        settings=settings.to_json(),
        signature=settings.signature,
        next_settings=None,
    )


def set_next_settings(
    connection: Connection, collection_id: int, settings: CollectionSettings | None
) -> None:
    settings_json = settings.to_json() if settings else None
    _update_collection(connection, collection_id, next_settings=settings_json)


def claim_settings(
    connection: Connection, collection: Collection, names: Iterable[str], request_version: int
) -> list[str]:
    """Return the `names` that no later request has set, and mark them as set now."""
    query = select(collections.c.setting_versions).filter_by(id=collection.id)
    versions = connection.execute(query).scalar_one()
    claimed = [name for name in names if versions.get(name, 0) <= request_version]
    versions |= dict.fromkeys(claimed, collection.version)
    _update_collection(connection, collection.id, setting_versions=versions)
    return claimed


def set_classifier(connection: Connection, collection_id: int, classifier_id: int) -> None:
    _update_collection(connection, collection_id, classifier_id=classifier_id)


def set_min_read_version(connection: Connection, collection_id: int, version: int) -> None:
    _update_collection(connection, collection_id, min_read_version=version)


def set_image_count(connection: Connection, collection_id: int, image_count: int) -> None:
    _update_collection(connection, collection_id, image_count=image_count)


def adjust_image_count(connection: Connection, collection_id: int, delta: int) -> None:
    _update_collection(connection, collection_id, image_count=collections.c.image_count + delta)


def assign_missing_uuids(connection: Connection) -> None:
    """Assign a new uuid to each collection that was restored from a backup."""
    lacks_uuid = collections.c.uuid.is_(None)
    for collection_id in connection.scalars(select(collections.c.id).where(lacks_uuid)).all():
        # The condition is repeated because another process may already use a uuid that it assigned.
        statement = update(collections).where(collections.c.id == collection_id, lacks_uuid)
        connection.execute(statement.values(uuid=uuid.uuid4().hex))


def delete_collection(connection: Connection, collection_id: int) -> None:
    """Delete a collection with its images, and dereference its blobs. Cancel its jobs first."""
    job_ids = select(jobs.c.id).filter_by(collection_id=collection_id)
    blob_leases.dereference_job_uploads(connection, job_ids)
    image_hashes = select(images.c.sha256).filter_by(collection_id=collection_id)
    blob_leases.mark_selected_unreferenced(connection, image_hashes)
    connection.execute(delete(snapshot_tokens).filter_by(collection_id=collection_id))
    connection.execute(delete(collections).filter_by(id=collection_id))


def _update_collection(connection: Connection, collection_id: int, **values: Any) -> None:
    connection.execute(update(collections).filter_by(id=collection_id).values(values))


def _count_outdated_images(connection: Connection, row: Row[Any]) -> int:
    """Count from the latest job's progress, because a scan would slow down every search."""
    query = select(jobs.c.state, jobs.c.total, jobs.c.succeeded)
    query = query.filter_by(collection_id=row.id, kind="describe").order_by(jobs.c.id.desc())
    job = connection.execute(query.limit(1)).first()
    has_progress = job is not None and job.state != "done" and job.total > 0
    return int(
        min(job.total - job.succeeded, row.image_count) if job and has_progress else row.image_count
    )


def _parse_row(connection: Connection, row: Row[Any]) -> Collection:
    settings = CollectionSettings.from_json(row.settings)
    pending_count = int(row.pending_count)
    if settings.signature != row.signature:
        pending_count += _count_outdated_images(connection, row)
    return Collection(
        id=row.id,
        name=row.name,
        uuid=row.uuid,
        version=row.version,
        min_read_version=row.min_read_version if row.pending_count else row.version,
        image_count=row.image_count,
        settings=settings,
        next_settings=CollectionSettings.from_json(row.next_settings)
        if row.next_settings
        else None,
        signature=row.signature,
        classifier_id=row.classifier_id,
        pending_count=pending_count,
    )
