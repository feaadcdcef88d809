"""The table of templates."""

from sqlalchemy import Double, LargeBinary, Text

from indexer.catalog.schema.base import define_id_table, define_parent_id, define_required

templates = define_id_table(
    "templates",
    define_parent_id("collection_id", "collections", index=True),
    define_required("name", Text),
    define_required("sha256", Text),
    # Pixels, not keypoints, which depend on the collection's settings.
    define_required("png", LargeBinary),
    define_required("created_at", Double),
)
