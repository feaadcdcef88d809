"""The tables of job items."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, LargeBinary, Text

from indexer.catalog.schema.base import (
    Id,
    Json,
    Name,
    define_id_table,
    define_parent_id,
    define_required,
)

job_items = define_id_table(
    "job_items",
    define_parent_id("job_id", "jobs"),
    define_required("file", Text),
    define_required("state", Name),
    Column("code", Text),
    Column("detail", Text),
    Column("image_id", Id),
    Column("key", Text),
    Column("labels", Json),
    Column("metadata", Json),
    # Set for an upload, until it is stored or skipped.
    Column("sha256", Name, index=True),
    # Set for a file in the job's directory.
    Column("path", LargeBinary),
    Column("size", BigInteger),
    Column("mtime_ns", BigInteger),
    Column("worker", Name, index=True),
    define_required("leased_until", Double, default=0),
    Column("metadata_text", Json),
    Column("add_labels", Json),
    Column("remove_labels", Json),
    define_required("lost_leases", Integer, server_default="0"),
    Index(None, "job_id", "state", "id"),
    Index(None, "job_id", "id"),
)
