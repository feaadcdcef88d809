"""The `directory_links` table: the files outside a directory that its symlinks may expose."""

import hashlib
import os
from collections.abc import Set
from itertools import batched
from pathlib import Path

from sqlalchemy import Connection, delete, insert, select

from indexer.catalog.database import MAX_BOUND_VALUES
from indexer.catalog.schema import directory_links


def hash_target(target: Path) -> str:
    """A path can exceed PostgreSQL's limit for an index entry, so its hash is stored."""
    return hashlib.sha256(os.fsencode(target)).hexdigest()


def list_target_hashes(connection: Connection, directory_id: int) -> set[str]:
    query = select(directory_links.c.target_hash).filter_by(directory_id=directory_id)
    return set(connection.scalars(query))


def has_target(connection: Connection, directory_id: int, target: Path) -> bool:
    query = select(directory_links.c.id)
    query = query.filter_by(directory_id=directory_id, target_hash=hash_target(target))
    return connection.scalar(query) is not None


def set_target_hashes(connection: Connection, directory_id: int, hashes: Set[str]) -> None:
    stored = list_target_hashes(connection, directory_id)
    for batch in batched(stored - hashes, MAX_BOUND_VALUES, strict=False):
        statement = delete(directory_links).filter_by(directory_id=directory_id)
        connection.execute(statement.where(directory_links.c.target_hash.in_(batch)))
    if rows := [{"directory_id": directory_id, "target_hash": added} for added in hashes - stored]:
        connection.execute(insert(directory_links), rows)
