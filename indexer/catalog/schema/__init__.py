"""The catalog's tables, identical on SQLite and PostgreSQL. Times are seconds since the epoch."""

from indexer.catalog.schema.access_tables import access_keys, sessions
from indexer.catalog.schema.base import metadata
from indexer.catalog.schema.collection_tables import classifiers, collections, snapshot_tokens
from indexer.catalog.schema.directory_tables import directories, directory_files, directory_links
from indexer.catalog.schema.duplicate_tables import (
    compared_images,
    comparisons,
    dismissals,
    duplicate_pairs,
    group_members,
    verified_members,
)
from indexer.catalog.schema.image_tables import (
    changes,
    deferred_edits,
    descriptors,
    images,
    terms,
    tombstones,
)
from indexer.catalog.schema.job_item_tables import job_items
from indexer.catalog.schema.job_tables import jobs, remaining_item_count
from indexer.catalog.schema.store_tables import blob_leases, store_identity
from indexer.catalog.schema.template_tables import templates

__all__ = [
    "access_keys",
    "blob_leases",
    "changes",
    "classifiers",
    "collections",
    "compared_images",
    "comparisons",
    "deferred_edits",
    "descriptors",
    "directories",
    "directory_files",
    "directory_links",
    "dismissals",
    "duplicate_pairs",
    "group_members",
    "images",
    "job_items",
    "jobs",
    "metadata",
    "remaining_item_count",
    "sessions",
    "snapshot_tokens",
    "store_identity",
    "templates",
    "terms",
    "tombstones",
    "verified_members",
]
