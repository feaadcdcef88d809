"""The tables of directories that are indexed in place."""

from sqlalchemy import BigInteger, Boolean, Column, Index, LargeBinary, Text, true

from indexer.catalog.schema.base import (
    Json,
    Name,
    define_id_table,
    define_optional_id,
    define_parent_id,
    define_required,
)

# Directories that are indexed in place.
directories = define_id_table(
    "directories",
    define_parent_id("collection_id", "collections"),
    define_required("name", Name),
    # Paths are bytes, because a file name need not be valid UTF-8.
    define_required("path", LargeBinary),
    define_required("exclusion_patterns", Json),
    # Subdirectories where a scan found another file system mounted.
    define_required("mount_points", Json),
    # True if its images may come from external links that are not in `directory_links`.
    Column("has_unchecked_links", Boolean, nullable=False, server_default=true()),
    # The limits during the last scan.
    Column("max_file_bytes", BigInteger),
    Column("max_pixels", BigInteger),
    Index(None, "collection_id", "name", unique=True),
)

# The files outside a directory that may be read through its symlinks.
directory_links = define_id_table(
    "directory_links",
    define_parent_id("directory_id", "directories"),
    define_required("target_hash", Name),
    Index(None, "directory_id", "target_hash", unique=True),
)

# The result of the last scan. A row with `sha256`, but with neither `image_id` nor
# `deleted_image_state`, is a file whose image the user deleted from the collection.
directory_files = define_id_table(
    "directory_files",
    define_parent_id("directory_id", "directories"),
    # Null if the file is missing: deleted, or moved to a path that is not yet processed.
    Column("path", LargeBinary),
    Column("former_path", LargeBinary),
    define_required("size", BigInteger),
    define_required("mtime_ns", BigInteger),
    Column("sha256", Name, index=True),
    define_optional_id("image_id", "images", index=True),
    # The id, labels, metadata and dismissals of a missing file's image, restored if it reappears.
    Column("deleted_image_state", Json),
    # The error message, if the file could not be indexed.
    Column("failure", Text),
    Index(None, "directory_id", "path", unique=True),
)
