"""Manages access keys and browser sessions. Only a hash of each secret is stored."""

import hashlib
import secrets
import time
from typing import NamedTuple

from indexer.catalog import access_keys
from indexer.catalog.access_keys import AccessKey, Role
from indexer.catalog.collections import validate_collection_name
from indexer.catalog.database import Catalog
from indexer.catalog.validation import validate_text
from indexer.errors import NotFoundError
from indexer.storage.disk_reserve import allow_reserve_use

SESSION_SECONDS = 30 * 86_400
MAX_SESSIONS_PER_KEY = 1000


class NewKey(NamedTuple):
    key: AccessKey
    secret: str


class AccessKeyService:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    @allow_reserve_use()
    def create_key(self, name: str, role: Role, collection: str | None = None) -> NewKey:
        validate_text(name, "The name")
        if collection is not None:
            validate_collection_name(collection)
        secret = f"pictrace_{secrets.token_urlsafe(32)}"
        with self._catalog.write() as connection:
            key = access_keys.insert_key(
                connection, name=name, role=role, collection=collection, digest=_hash_secret(secret)
            )
        return NewKey(key, secret)

    def list_keys(self) -> list[AccessKey]:
        with self._catalog.read() as connection:
            return access_keys.list_keys(connection)

    @allow_reserve_use()
    def revoke_key(self, key_id: int) -> None:
        with self._catalog.write() as connection:
            if not access_keys.revoke_key(connection, key_id):
                raise NotFoundError("no_such_key", f"There is no key {key_id}.")

    def find_key(self, secret: str) -> AccessKey | None:
        with self._catalog.read() as connection:
            return access_keys.find_key(connection, _hash_secret(secret))

    @allow_reserve_use()
    def create_session(self, key_id: int) -> str:
        """Return a token that has the key's permissions for `SESSION_SECONDS`."""
        token = secrets.token_urlsafe(32)
        expires_at = time.time() + SESSION_SECONDS
        with self._catalog.write() as connection:
            access_keys.delete_oldest_sessions(connection, key_id, MAX_SESSIONS_PER_KEY - 1)
            access_keys.insert_session(connection, key_id, _hash_secret(token), expires_at)
        return token

    def find_session_key(self, token: str) -> AccessKey | None:
        with self._catalog.read() as connection:
            return access_keys.find_session_key(connection, _hash_secret(token))

    @allow_reserve_use()
    def end_session(self, token: str) -> None:
        with self._catalog.write() as connection:
            access_keys.delete_session(connection, _hash_secret(token))

    def has_any_key(self) -> bool:
        """Revoked keys count, so that revoking the last key does not disable authentication."""
        with self._catalog.read() as connection:
            return access_keys.has_any_key(connection)


def _hash_secret(secret: str) -> str:
    # A secret has 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
