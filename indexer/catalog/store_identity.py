"""The single row that ties a catalog to its blob store."""

import uuid
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection, insert, select, update

from indexer.catalog.dialects import AdvisoryLock, acquire_advisory_lock
from indexer.catalog.schema import store_identity

type StoreState = Literal["new", "filling", "whole"]
"""`new` until the owner marker is written, `filling` while a copy is incomplete, then `whole`."""


@dataclass(frozen=True, slots=True)
class StoreIdentity:
    uuid: str
    state: StoreState


def find_identity(connection: Connection) -> StoreIdentity | None:
    row = connection.execute(select(store_identity)).first()
    return StoreIdentity(row.uuid, row.state) if row else None


def get_or_create_identity(connection: Connection, initial_state: StoreState) -> StoreIdentity:
    # Several processes may open a new store concurrently.
    acquire_advisory_lock(connection, AdvisoryLock.BLOB_STORE_CLAIM)
    if identity := find_identity(connection):
        return identity
    identity = StoreIdentity(uuid.uuid4().hex, initial_state)
    connection.execute(insert(store_identity).values(uuid=identity.uuid, state=identity.state))
    return identity


def set_state(
    connection: Connection, state: StoreState, *, expected_state: StoreState | None = None
) -> None:
    """Set the store's state, unless `expected_state` is given and is not the current one."""
    statement = update(store_identity).values(state=state)
    if expected_state is not None:
        statement = statement.where(store_identity.c.state == expected_state)
    connection.execute(statement)
