"""The tables of images, their filter terms and their descriptors."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, Table, Text

from indexer.catalog.schema.base import (
    Id,
    Json,
    Name,
    define_id_table,
    define_parent_id,
    define_required,
    metadata,
)

images = define_id_table(
    "images",
    define_parent_id("collection_id", "collections"),
    define_required("key", Name),
    define_required("name", Name),
    define_required("sha256", Name, index=True),
    define_required("in_place", Boolean),
    # The path within the uploaded batch. A later manifest can refer to the image by it.
    Column("upload_path", Text),
    define_required("media_type", Text),
    define_required("file_size", BigInteger),
    define_required("width", Integer),
    define_required("height", Integer),
    define_required("pages", Integer),
    define_required("warnings", Json),
    define_required("labels", Json),
    define_required("metadata", Json),
    define_required("predicted_labels", Json),
    Column("confidence", Double),
    Column("classifier_id", Id),
    # The collection version of the last request that wrote each part. The later request wins.
    define_required("content_version", BigInteger),
    define_required("labels_version", BigInteger),
    define_required("metadata_version", BigInteger),
    define_required("updated_at", Double),
    define_required("metadata_text", Json, server_default="{}"),
    # The versions of single labels and metadata names. See `edits.UserFields`.
    define_required("label_versions", Json, server_default="{}"),
    define_required("metadata_versions", Json, server_default="{}"),
    Index(None, "collection_id", "key", unique=True),
    Index(None, "collection_id", "id"),
    Index(None, "collection_id", "name"),
    Index(None, "collection_id", "confidence", "id"),
)

# The inverted index of labels and metadata that filters query: one row per value.
terms = Table(
    "terms",
    metadata,
    define_parent_id("image_id", "images", primary_key=True),
    Column("field", Name, primary_key=True),
    Column("text", Name, primary_key=True),
    Column("number", Double),
    define_required("collection_id", Id),
    Index(None, "collection_id", "field", "text"),
    Index(None, "collection_id", "field", "number"),
    sqlite_with_rowid=False,
)

descriptors = Table(
    "descriptors",
    metadata,
    define_parent_id("image_id", "images", primary_key=True),
    Column("descriptor_id", Name, primary_key=True),
    Column("page", Integer, primary_key=True),
    define_required("data", LargeBinary),
)

# The change log, compacted to the last change per image and descriptor id. Rows outlive images.
changes = Table(
    "changes",
    metadata,
    Column("image_id", Id, primary_key=True),
    Column("descriptor_id", Name, primary_key=True),
    define_parent_id("collection_id", "collections"),
    define_required("version", BigInteger),
    Index(None, "collection_id", "descriptor_id", "version", "image_id"),
    sqlite_with_rowid=False,
)

# Deleted keys, retained while an older job could still write them.
tombstones = Table(
    "tombstones",
    metadata,
    define_parent_id("collection_id", "collections", primary_key=True),
    Column("key", Name, primary_key=True),
    define_required("version", BigInteger),
)

# Edits of keys that were only queued, retained like tombstones.
deferred_edits = Table(
    "deferred_edits",
    metadata,
    define_parent_id("collection_id", "collections", primary_key=True),
    Column("key", Name, primary_key=True),
    Column("version", BigInteger, primary_key=True),
    define_required("edit", Json),
)
