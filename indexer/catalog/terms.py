"""The `terms` table: the inverted index of labels and metadata that filters query."""

import hashlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import Any, NamedTuple, Protocol

from sqlalchemy import Connection, delete, func, insert, select

from indexer.catalog.database import MAX_BOUND_VALUES
from indexer.catalog.schema import terms
from indexer.catalog.validation import Scalar, flatten_value

INDEXED_COLUMNS = ("labels", "predicted_labels", "metadata")
# PostgreSQL cannot index long values, so the remainder of a longer one is replaced by a hash.
MAX_TEXT_LENGTH = 256


class Term(NamedTuple):
    field: str
    text: str
    number: float | None


class IndexedImage(Protocol):
    """An image row. It also has an attribute for each of `INDEXED_COLUMNS`."""

    @property
    def id(self) -> int: ...

    @property
    def collection_id(self) -> int: ...


def to_term_text(value: Scalar) -> str:
    """Return the text that equality filters compare. 1999, 1999.0 and "1999" have the same."""
    if isinstance(value, bool):
        return str(value).lower()
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if len(text) > MAX_TEXT_LENGTH:
        return text[:MAX_TEXT_LENGTH] + hashlib.sha256(text.encode()).hexdigest()
    return text


def to_term_number(value: object) -> float | None:
    """Return the number that range filters compare, or None if `value` is not a finite number."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if abs(value) <= sys.float_info.max else None


def iterate_terms(image: Any, columns: Sequence[str] = INDEXED_COLUMNS) -> Iterator[Term]:
    """`image` has `columns` and `metadata_text`. A number's text is its typed spelling."""
    spellings = {f"metadata.{name}": text for name, text in image.metadata_text.items()}
    for column in columns:
        for field, value in flatten_value(column, getattr(image, column)):
            if value is not None:
                number = to_term_number(value)
                spelling = None if number is None else spellings.get(field)
                yield Term(field, to_term_text(spelling or value), number)


def compute_terms(images: Iterable[IndexedImage]) -> dict[tuple[int, str, str], float | None]:
    """Map each term's (image_id, field, text) to its number."""
    return {
        (image.id, term.field, term.text): term.number
        for image in images
        for term in iterate_terms(image)
    }


def insert_terms(connection: Connection, images: Iterable[IndexedImage]) -> None:
    rows = [
        {
            "collection_id": image.collection_id,
            "image_id": image_id,
            "field": field,
            "text": text,
            "number": number,
        }
        for image in images
        for (image_id, field, text), number in compute_terms([image]).items()
    ]
    if rows:
        connection.execute(insert(terms), rows)


def replace_terms(connection: Connection, images: Sequence[IndexedImage]) -> None:
    for batch in batched(images, MAX_BOUND_VALUES, strict=False):
        image_ids = [image.id for image in batch]
        connection.execute(delete(terms).where(terms.c.image_id.in_(image_ids)))
        insert_terms(connection, batch)


def count_values(
    connection: Connection, collection_id: int, field: str, limit: int
) -> dict[str, int]:
    """Map the `limit` most frequent values of `field` to image counts, in descending order."""
    rows = connection.execute(
        select(terms.c.text, func.count())
        .where(terms.c.collection_id == collection_id, terms.c.field == field)
        .group_by(terms.c.text)
        .order_by(func.count().desc(), terms.c.text)
        .limit(limit)
    )
    return dict(rows.all())
