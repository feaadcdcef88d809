"""The tables of store identity and blob leases."""

from sqlalchemy import Column, Double, Table, Text

from indexer.catalog.schema.base import Name, define_id_table, define_required, metadata

# A single row. The blob store holds the same uuid.
store_identity = Table(
    "store_identity",
    metadata,
    Column("uuid", Text, primary_key=True),
    define_required("state", Text),
)

# Blobs whose first reference is not yet committed, or whose last one may have been deleted.
# A null `sha256` leases every blob.
blob_leases = define_id_table(
    "blob_leases",
    Column("sha256", Name, index=True),
    Column("holder", Name, index=True),
    define_required("expires_at", Double, index=True),
)
