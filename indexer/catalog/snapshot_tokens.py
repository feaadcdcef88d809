"""Random tokens stored in both an index snapshot and the catalog.

A snapshot whose token is missing is discarded. Comparing versions is insufficient: after an older
catalog is restored, different writes produce the same version numbers.
"""

import uuid

from sqlalchemy import Connection, delete, insert, select

from indexer.catalog.schema import snapshot_tokens

# Large enough for the snapshots of many servers.
_MAX_TOKENS_PER_COLLECTION = 1000


def issue_token(connection: Connection, collection_id: int) -> str:
    token = uuid.uuid4().hex
    connection.execute(insert(snapshot_tokens), {"collection_id": collection_id, "token": token})
    expired_ids = (
        select(snapshot_tokens.c.id)
        .filter_by(collection_id=collection_id)
        .order_by(snapshot_tokens.c.id.desc())
        .offset(_MAX_TOKENS_PER_COLLECTION)
    )
    connection.execute(delete(snapshot_tokens).where(snapshot_tokens.c.id.in_(expired_ids)))
    return token


def is_token_known(connection: Connection, collection_id: int, token: str) -> bool:
    query = select(snapshot_tokens.c.id).filter_by(collection_id=collection_id, token=token)
    return connection.execute(query).first() is not None
