"""Evaluates a selection on images that are not stored yet.

They are loaded into an in-memory database, so that the filter compiler is the only evaluator.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import (
    Column,
    Connection,
    Integer,
    MetaData,
    Table,
    Text,
    create_engine,
    insert,
    select,
)

from indexer.catalog.database import MAX_ID
from indexer.catalog.edits import UserFields
from indexer.catalog.filters import FilterSource, compile_filter
from indexer.catalog.images import Selection
from indexer.catalog.schema import terms
from indexer.catalog.terms import iterate_terms

_METADATA = MetaData()
_IMAGES = Table(
    "images",
    _METADATA,
    Column("position", Integer, primary_key=True),
    Column("id", Integer),
    *(Column(name, Text) for name in ("key", "name", "sha256")),
)
_TERMS = Table("terms", _METADATA, *(Column(column.name, column.type) for column in terms.columns))
_USER_COLUMNS = ("labels", "metadata")


class ProjectedImage(NamedTuple):
    id: int | None
    key: str
    name: str
    sha256: str
    fields: UserFields | None
    """None if unknown: a scanned file may turn out to be a stored image that has moved."""


def evaluate_selection(
    projections: Sequence[ProjectedImage], selection: Selection
) -> list[bool | None]:
    """Return whether each image matches, or None if that depends on an unknown attribute."""
    has_key = [selection.key in (None, image.key) for image in projections]
    if selection.filter is None or not any(has_key):
        return list(has_key)
    conditions = [
        compile_filter(
            selection.filter, 0, FilterSource(_IMAGES, _IMAGES.c.position, _TERMS, names)
        )
        for names in (_USER_COLUMNS, ())
    ]
    engine = create_engine("sqlite://")
    try:
        with engine.begin() as connection:
            _METADATA.create_all(connection)
            _insert_images(connection, dict(enumerate(projections)))
            with_fields, without_fields = (
                connection.scalars(
                    select(condition).select_from(_IMAGES).order_by(_IMAGES.c.position)
                ).all()
                for condition in conditions
            )
    finally:
        engine.dispose()
    return [
        has_key[index] and (with_fields if image.fields else without_fields)[index]
        for index, image in enumerate(projections)
    ]


def _insert_images(connection: Connection, images: dict[int, ProjectedImage]) -> None:
    # A new image will have a greater id than any that a filter can have been given.
    rows = [
        (index, image.id or MAX_ID, image.key, image.name, image.sha256 or None)
        for index, image in images.items()
    ]
    names = _IMAGES.columns.keys()
    connection.execute(insert(_IMAGES), [dict(zip(names, row, strict=True)) for row in rows])
    term_rows = [
        {"collection_id": 0, "image_id": index, **term._asdict()}
        for index, image in images.items()
        if image.fields
        for term in iterate_terms(image.fields, _USER_COLUMNS)
    ]
    if term_rows:
        connection.execute(insert(_TERMS), term_rows)
