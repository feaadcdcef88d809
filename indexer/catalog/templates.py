"""The `templates` table."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection, bindparam, delete, insert, select

from indexer.catalog.database import MAX_ID
from indexer.catalog.schema import templates


@dataclass(frozen=True, slots=True)
class Template:
    id: int
    name: str
    sha256: str
    """Of the uploaded file."""
    created_at: datetime


_SELECT_BY_COLLECTION = (
    select(templates.c.id, templates.c.name, templates.c.sha256, templates.c.created_at)
    .filter_by(collection_id=bindparam("collection_id"))
    .order_by(templates.c.id)
)


def insert_template(
    connection: Connection, collection_id: int, name: str, sha256: str, png: bytes
) -> Template:
    created_at = time.time()
    statement = insert(templates).values(
        collection_id=collection_id, name=name, sha256=sha256, png=png, created_at=created_at
    )
    template_id = connection.execute(statement.returning(templates.c.id)).scalar_one()
    return Template(template_id, name, sha256, datetime.fromtimestamp(created_at, UTC))


def list_templates(connection: Connection, collection_id: int) -> list[Template]:
    return [
        Template(row.id, row.name, row.sha256, datetime.fromtimestamp(row.created_at, UTC))
        for row in connection.execute(_SELECT_BY_COLLECTION, {"collection_id": collection_id})
    ]


def find_png(connection: Connection, collection_id: int, template_id: int) -> bytes | None:
    statement = select(templates.c.png)
    png: bytes | None = connection.scalar(
        statement.filter_by(collection_id=collection_id, id=min(template_id, MAX_ID))
    )
    return png


def delete_templates(connection: Connection, collection_id: int, template_id: int | None) -> int:
    """Delete one template, or all if `template_id` is None. Returns the number deleted."""
    statement = delete(templates).filter_by(collection_id=collection_id)
    if template_id is not None:
        statement = statement.filter_by(id=min(template_id, MAX_ID))
    return connection.execute(statement).rowcount
