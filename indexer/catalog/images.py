"""Queries on the `images` table. All writes go through `writer`."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import batched
from typing import Any, Literal

from sqlalchemy import Connection, and_, bindparam, exists, false, func, or_, select, tuple_

from indexer.catalog.collections import Collection
from indexer.catalog.database import MAX_BOUND_VALUES, MAX_ID
from indexer.catalog.filters import Condition, compile_filter
from indexer.catalog.schema import descriptors, images
from indexer.catalog.validation import validate_key
from indexer.errors import InvalidRequestError, NotFoundError

ImageOrder = Literal["oldest", "newest", "least_sure"]


@dataclass(frozen=True, slots=True)
class Image:
    """The user-visible attributes of a stored image."""

    id: int
    key: str
    name: str
    sha256: str
    media_type: str
    file_size: int
    width: int
    height: int
    pages: int
    labels: list[str]
    predicted_labels: list[str]
    confidence: float | None
    metadata: dict[str, Any]
    metadata_text: dict[str, str]
    warnings: list[str]
    updated_at: datetime


@dataclass(frozen=True, slots=True)
class ImageRow:
    """All columns of `images`, in table order."""

    id: int
    collection_id: int
    key: str
    name: str
    sha256: str
    in_place: bool
    upload_path: str | None
    media_type: str
    file_size: int
    width: int
    height: int
    pages: int
    warnings: list[str]
    labels: list[str]
    metadata: dict[str, Any]
    predicted_labels: list[str]
    confidence: float | None
    classifier_id: int | None
    content_version: int
    labels_version: int
    metadata_version: int
    updated_at: float
    metadata_text: dict[str, str]
    label_versions: dict[str, int]
    metadata_versions: dict[str, int]

    def to_image(self) -> Image:
        return Image(
            id=self.id,
            key=self.key,
            name=self.name,
            sha256=self.sha256,
            media_type=self.media_type,
            file_size=self.file_size,
            width=self.width,
            height=self.height,
            pages=self.pages,
            labels=self.labels,
            predicted_labels=self.predicted_labels,
            confidence=self.confidence,
            metadata=self.metadata,
            metadata_text=self.metadata_text,
            warnings=self.warnings,
            updated_at=datetime.fromtimestamp(self.updated_at, UTC),
        )


@dataclass(frozen=True, slots=True)
class ImagePaths:
    """The paths by which a manifest can refer to an image."""

    id: int
    key: str
    upload_path: str | None


@dataclass(frozen=True, slots=True)
class ImagePage:
    images: list[Image]
    total: int
    next_cursor: str | None


@dataclass(frozen=True, slots=True)
class Selection:
    """Selects the images that match every field that is not None."""

    id: int | None = None
    key: str | None = None
    filter: str | None = None

    @property
    def is_unrestricted(self) -> bool:
        return self == Selection()


_SELECT_BY_IDS = select(images).where(images.c.id.in_(bindparam("ids", expanding=True)))
_SELECT_BY_KEY = select(images).where(
    images.c.collection_id == bindparam("collection_id"), images.c.key == bindparam("key")
)
# Without ORDER BY or a condition on the collection, SQLite's planner must use the sha256 index.
_SELECT_BY_HASH = select(images).where(images.c.sha256 == bindparam("sha256"))


def get_image_rows(connection: Connection, ids: Sequence[int]) -> list[ImageRow]:
    """Return the rows that exist, in no particular order."""
    return [
        ImageRow(*row)
        for batch in batched(ids, MAX_BOUND_VALUES, strict=False)
        for row in connection.execute(_SELECT_BY_IDS, {"ids": batch})
    ]


def get_images(connection: Connection, ids: Sequence[int]) -> dict[int, Image]:
    return {row.id: row.to_image() for row in get_image_rows(connection, ids)}


def get_keys(connection: Connection, ids: Sequence[int]) -> dict[int, str]:
    query = select(images.c.id, images.c.key)
    return {
        row.id: row.key
        for batch in batched(ids, MAX_BOUND_VALUES, strict=False)
        for row in connection.execute(query.where(images.c.id.in_(batch)))
    }


def get_image_row(connection: Connection, collection: Collection, image_id: int) -> ImageRow:
    if 0 < image_id <= MAX_ID:
        for row in get_image_rows(connection, [image_id]):
            if row.collection_id == collection.id:
                return row
    detail = f"There is no image {image_id} in the collection {collection.name!r}."
    raise NotFoundError("no_such_image", detail)


def find_image_by_key(connection: Connection, collection_id: int, key: str) -> ImageRow | None:
    row = connection.execute(_SELECT_BY_KEY, {"collection_id": collection_id, "key": key}).first()
    return ImageRow(*row) if row else None


def list_uploaded_images(
    connection: Connection, collection_id: int, sha256: str, name: str
) -> list[ImageRow]:
    """List the uploads with this content and name, oldest first.

    In-place images are excluded, because the next scan can replace them.
    """
    matches = [
        ImageRow(*row)
        for row in connection.execute(_SELECT_BY_HASH, {"sha256": sha256})
        if row.collection_id == collection_id and row.name == name and not row.in_place
    ]
    return sorted(matches, key=lambda row: row.id)


def list_images_by_name(connection: Connection, collection_id: int, name: str) -> list[ImagePaths]:
    query = select(images.c.id, images.c.key, images.c.upload_path)
    rows = connection.execute(query.filter_by(collection_id=collection_id, name=name))
    return [ImagePaths(*row) for row in rows]


def iterate_names(connection: Connection, collection_id: int) -> Iterable[str]:
    query = select(images.c.name).filter_by(collection_id=collection_id).distinct()
    return connection.scalars(query)


def list_image_ids(
    connection: Connection, collection: Collection, selection: Selection
) -> Sequence[int]:
    return _list_ids(connection, _compile_selection(collection, selection))


def list_ids_without_prediction(connection: Connection, collection: Collection) -> Sequence[int]:
    """List the images that the collection's current classifier has not classified."""
    is_outdated = images.c.classifier_id.is_distinct_from(collection.classifier_id)
    return _list_ids(connection, images.c.collection_id == collection.id, is_outdated)


def list_ids_without_descriptors(connection: Connection, collection: Collection) -> Sequence[int]:
    """List the images that lack a descriptor of `collection.configs`."""
    # Every image has the descriptors in the signature, so those need no check.
    descriptor_ids = {config.descriptor_id for config in collection.configs}
    descriptor_ids -= set(collection.signature.split())
    lacks_descriptor = [
        ~exists().where(
            descriptors.c.image_id == images.c.id, descriptors.c.descriptor_id == descriptor_id
        )
        for descriptor_id in descriptor_ids
    ]
    is_incomplete = or_(false(), *lacks_descriptor)
    return _list_ids(connection, images.c.collection_id == collection.id, is_incomplete)


def list_images(
    connection: Connection,
    collection: Collection,
    selection: Selection,
    *,
    order: ImageOrder,
    cursor: str | None,
    limit: int,
) -> ImagePage:
    condition = _compile_selection(collection, selection)
    sort_columns = [images.c.id]
    if order == "least_sure":
        condition &= images.c.confidence.is_not(None)
        sort_columns = [images.c.confidence, images.c.id]
    is_descending = order == "newest"
    query = select(images).where(condition).limit(limit + 1)
    query = query.order_by(images.c.id.desc()) if is_descending else query.order_by(*sort_columns)
    if cursor is not None:
        sort_key = tuple_(*sort_columns)
        cursor_key = tuple_(*_parse_cursor(cursor, len(sort_columns)))
        query = query.where(sort_key < cursor_key if is_descending else sort_key > cursor_key)
    rows = [ImageRow(*row) for row in connection.execute(query)]

    total = collection.image_count
    if not selection.is_unrestricted or order == "least_sure":
        total = connection.scalar(select(func.count()).select_from(images).where(condition)) or 0
    next_cursor = None
    if len(rows) > limit:
        last_row = rows[limit - 1]
        next_cursor = "_".join(repr(getattr(last_row, column.name)) for column in sort_columns)
    return ImagePage([row.to_image() for row in rows[:limit]], total, next_cursor)


def _compile_selection(collection: Collection, selection: Selection) -> Condition:
    conditions = [images.c.collection_id == collection.id]
    if selection.id is not None:
        conditions.append(images.c.id == min(selection.id, MAX_ID))
    if selection.key is not None:
        conditions.append(images.c.key == validate_key(selection.key))
    if selection.filter is not None:
        conditions.append(compile_filter(selection.filter, collection.id))
    return and_(*conditions)


def _list_ids(connection: Connection, *conditions: Condition) -> Sequence[int]:
    return connection.scalars(select(images.c.id).where(*conditions).order_by(images.c.id)).all()


def _parse_cursor(cursor: str, column_count: int) -> list[Any]:
    with suppress(ValueError):
        *confidence, image_id = cursor.split("_")
        if len(confidence) + 1 == column_count and 0 <= int(image_id) <= MAX_ID:
            return [*map(float, confidence), int(image_id)]
    detail = (
        f"The cursor {cursor[:80]!r} is invalid. Pass the previous page's next_cursor unchanged, "
        "with the same order."
    )
    raise InvalidRequestError("bad_cursor", detail)
