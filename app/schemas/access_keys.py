"""Wire models of access keys and sessions."""

from datetime import datetime

from app.schemas.base import ResponseModel
from indexer.catalog.access_keys import Role


class AccessKey(ResponseModel):
    id: int
    name: str
    role: Role
    collection: str | None
    created_at: datetime


class Session(ResponseModel):
    role: Role
    collection: str | None
    """The only collection that the key can access."""
    key_name: str | None
    """Null while the service runs without keys."""
