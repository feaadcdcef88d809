"""The tables of jobs."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, Text

from indexer.catalog.schema.base import (
    Json,
    Name,
    define_id_table,
    define_optional_id,
    define_required,
)

jobs = define_id_table(
    "jobs",
    define_optional_id("collection_id", "collections"),
    define_required("collection", Name),
    define_required("kind", Text),
    define_required("state", Name, index=True),
    define_required("version", BigInteger),
    define_optional_id("directory_id", "directories"),
    Column("options", Json),
    define_required("total", BigInteger, default=0),
    define_required("succeeded", BigInteger, default=0),
    define_required("skipped", BigInteger, default=0),
    define_required("failed", BigInteger, default=0),
    define_required("progress", Double, default=0),
    Column("detail", Text),
    Column("worker", Name, index=True),
    define_required("leased_until", Double, default=0),
    define_required("created_at", Double),
    Column("finished_at", Double),
    # How often a lease expired, as when its worker was killed, since the job last committed.
    define_required("lost_leases", Integer, server_default="0"),
    Index(None, "collection_id", "state"),
)

# A computed column of `jobs`: the number of items without an outcome.
remaining_item_count = jobs.c.total - jobs.c.succeeded - jobs.c.skipped - jobs.c.failed
