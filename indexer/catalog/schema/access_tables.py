"""The tables of access control."""

from sqlalchemy import Boolean, Column, Double, Table, Text

from indexer.catalog.schema.base import (
    Name,
    define_id_table,
    define_parent_id,
    define_required,
    metadata,
)

access_keys = define_id_table(
    "access_keys",
    define_required("name", Text),
    define_required("role", Text),
    Column("collection", Text),
    define_required("digest", Name, unique=True, index=True),
    define_required("revoked", Boolean, default=False),
    define_required("created_at", Double),
)

sessions = Table(
    "sessions",
    metadata,
    Column("digest", Name, primary_key=True),
    define_parent_id("key_id", "access_keys", index=True),
    define_required("expires_at", Double),
)
