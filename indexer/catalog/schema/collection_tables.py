"""The tables of collections and their classifiers."""

from sqlalchemy import BigInteger, Column, Double, LargeBinary, Text

from indexer.catalog.schema.base import (
    Id,
    Json,
    Name,
    define_id_table,
    define_parent_id,
    define_required,
)

collections = define_id_table(
    "collections",
    define_required("name", Name, unique=True, index=True),
    # Identifies the history that index snapshots belong to. Null in a backup, so that each
    # restored copy is assigned a new one.
    Column("uuid", Text),
    define_required("version", BigInteger, default=0),
    # The last version that was acknowledged as searchable. Later ones are partial job results.
    define_required("min_read_version", BigInteger, default=0),
    define_required("image_count", BigInteger, default=0),
    define_required("settings", Text),
    Column("next_settings", Text),
    # The space-separated ids of the descriptors that every image has.
    define_required("signature", Text),
    Column("classifier_id", Id),
    # By extractor name, the version of the last request that named the setting.
    define_required("setting_versions", Json, server_default="{}"),
)

classifiers = define_id_table(
    "classifiers",
    define_parent_id("collection_id", "collections", index=True),
    define_required("job_id", Id),
    Column("model", Json),
    define_required("report", Json),
    define_required("created_at", Double),
    define_required("arrays", LargeBinary),
)

snapshot_tokens = define_id_table(
    "snapshot_tokens",
    # No foreign key: a snapshot can be saved concurrently with the deletion of its collection.
    define_required("collection_id", Id, index=True),
    define_required("token", Text),
)
