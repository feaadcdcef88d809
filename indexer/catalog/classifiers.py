"""Queries on stored classifiers."""

import time
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, delete, insert, select

from indexer.catalog import collections
from indexer.catalog.schema import classifiers

RETAINED_VERSION_COUNT = 2
"""The previous classifier is retained for the requests that started before it was replaced."""


@dataclass(frozen=True, slots=True)
class ClassifierRow:
    """A classifier without its arrays, which can take 100 MB."""

    id: int
    job_id: int
    report: dict[str, Any]
    created_at: float


@dataclass(frozen=True, slots=True)
class SerializedClassifier:
    arrays: bytes
    model: dict[str, Any] | None
    """The identity of the embedding model that it was trained with, if any."""


def activate_classifier(
    connection: Connection,
    collection_id: int,
    job_id: int,
    classifier: SerializedClassifier,
    report: dict[str, Any],
) -> None:
    """Store `classifier`, make it the collection's current one, and delete obsolete versions."""
    values = {
        "collection_id": collection_id,
        "job_id": job_id,
        "model": classifier.model,
        "report": report,
        "arrays": classifier.arrays,
        "created_at": time.time(),
    }
    statement = insert(classifiers).returning(classifiers.c.id)
    classifier_id = connection.execute(statement, values).scalar_one()
    collections.set_classifier(connection, collection_id, classifier_id)

    query = select(classifiers.c.id).filter_by(collection_id=collection_id)
    query = query.order_by(classifiers.c.id.desc()).offset(RETAINED_VERSION_COUNT)
    obsolete_ids = connection.scalars(query).all()
    connection.execute(delete(classifiers).where(classifiers.c.id.in_(obsolete_ids)))


def find_current_classifier(
    connection: Connection, collection: collections.Collection
) -> ClassifierRow | None:
    query = select(*classifiers.c["id", "job_id", "report", "created_at"])
    row = connection.execute(query.filter_by(id=collection.classifier_id)).first()
    return ClassifierRow(*row) if row else None


def find_serialized_classifier(
    connection: Connection, classifier_id: int
) -> SerializedClassifier | None:
    query = select(*classifiers.c["arrays", "model"]).filter_by(id=classifier_id)
    row = connection.execute(query).first()
    return SerializedClassifier(*row) if row else None
