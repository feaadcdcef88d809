"""The `access_keys` and `sessions` tables. They store the digest of a secret, never the secret."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, get_args

from sqlalchemy import Connection, Row, bindparam, delete, exists, insert, select, update

from indexer.catalog.database import MAX_ID
from indexer.catalog.schema import access_keys, sessions

Role = Literal["search", "read", "write"]
"""Each role includes the permissions of the preceding ones."""


@dataclass(frozen=True, slots=True)
class AccessKey:
    id: int
    name: str
    role: Role
    collection: str | None
    """The only collection that the key can access, or None for all."""
    created_at: datetime

    def has_role(self, role: Role) -> bool:
        roles = get_args(Role)
        return roles.index(self.role) >= roles.index(role)


_SELECT_ACTIVE = select(access_keys).filter_by(revoked=False)
_SELECT_BY_DIGEST = _SELECT_ACTIVE.filter_by(digest=bindparam("digest"))
_SELECT_BY_SESSION = _SELECT_ACTIVE.join(sessions).where(
    sessions.c.digest == bindparam("digest"), sessions.c.expires_at > bindparam("now")
)
_SELECT_ANY_EXISTS = select(exists().select_from(access_keys))


def insert_key(
    connection: Connection, *, name: str, role: Role, collection: str | None, digest: str
) -> AccessKey:
    statement = insert(access_keys).values(
        name=name, role=role, collection=collection, digest=digest, created_at=time.time()
    )
    return _parse_row(connection.execute(statement.returning(access_keys)).one())


def list_keys(connection: Connection) -> list[AccessKey]:
    """List the keys that are not revoked."""
    return [
        _parse_row(row) for row in connection.execute(_SELECT_ACTIVE.order_by(access_keys.c.id))
    ]


def revoke_key(connection: Connection, key_id: int) -> bool:
    """Return False if the key does not exist, or is already revoked."""
    statement = update(access_keys).filter_by(id=min(key_id, MAX_ID), revoked=False)
    return connection.execute(statement.values(revoked=True)).rowcount > 0


def find_key(connection: Connection, digest: str) -> AccessKey | None:
    row = connection.execute(_SELECT_BY_DIGEST, {"digest": digest}).first()
    return _parse_row(row) if row else None


def has_any_key(connection: Connection) -> bool:
    """Return whether a key exists, including revoked ones."""
    return bool(connection.scalar(_SELECT_ANY_EXISTS))


def insert_session(connection: Connection, key_id: int, digest: str, expires_at: float) -> None:
    connection.execute(insert(sessions).values(key_id=key_id, digest=digest, expires_at=expires_at))


def find_session_key(connection: Connection, digest: str) -> AccessKey | None:
    """Return None if the session has ended or expired, or if its key is revoked."""
    row = connection.execute(_SELECT_BY_SESSION, {"digest": digest, "now": time.time()}).first()
    return _parse_row(row) if row else None


def delete_session(connection: Connection, digest: str) -> None:
    connection.execute(delete(sessions).filter_by(digest=digest))


def delete_oldest_sessions(connection: Connection, key_id: int, keep_count: int) -> None:
    """Delete all but the newest `keep_count` sessions of a key."""
    newest_first = (
        select(sessions.c.digest).filter_by(key_id=key_id).order_by(sessions.c.expires_at.desc())
    )
    connection.execute(
        delete(sessions).where(sessions.c.digest.in_(newest_first.offset(keep_count)))
    )


def _parse_row(row: Row[Any]) -> AccessKey:
    created_at = datetime.fromtimestamp(row.created_at, UTC)
    return AccessKey(row.id, row.name, row.role, row.collection, created_at)
