"""The first catalog."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
Json = sa.JSON(none_as_null=True)


def upgrade() -> None:
    op.create_table(
        "access_keys",
        sa.Column("id", Id, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("collection", sa.Text(), nullable=True),
        sa.Column("digest", Name, nullable=False),
        sa.Column("revoked", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_access_keys"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_access_keys_digest", "access_keys", ["digest"], unique=True)
    op.create_table(
        "collections",
        sa.Column("id", Id, nullable=False),
        sa.Column("name", Name, nullable=False),
        sa.Column("uuid", sa.Text(), nullable=True),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("promised", sa.BigInteger(), nullable=False),
        sa.Column("images", sa.BigInteger(), nullable=False),
        sa.Column("settings", sa.Text(), nullable=False),
        sa.Column("next_settings", sa.Text(), nullable=True),
        sa.Column("signature", sa.Text(), nullable=False),
        sa.Column("classifier_id", Id, nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_collections"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_collections_name", "collections", ["name"], unique=True)
    op.create_table(
        "holds",
        sa.Column("id", Id, nullable=False),
        sa.Column("sha256", Name, nullable=True),
        sa.Column("holder", Name, nullable=True),
        sa.Column("until", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_holds"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_holds_holder", "holds", ["holder"])
    op.create_index("ix_holds_sha256", "holds", ["sha256"])
    op.create_index("ix_holds_until", "holds", ["until"])
    op.create_table(
        "identity",
        sa.Column("uuid", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("uuid", name="pk_identity"),
    )
    op.create_table(
        "receipts",
        sa.Column("id", Id, nullable=False),
        sa.Column("collection_id", Id, nullable=False),
        sa.Column("token", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_receipts"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_receipts_collection_id", "receipts", ["collection_id"])
    op.create_table(
        "changes",
        sa.Column("image_id", Id, nullable=False),
        sa.Column("recipe", Name, nullable=False),
        sa.Column("collection_id", Id, nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["collection_id"],
            ["collections.id"],
            name="fk_changes_collection_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("image_id", "recipe", name="pk_changes"),
        sqlite_with_rowid=False,
    )
    op.create_index(
        "ix_changes_collection_id_recipe_version_image_id",
        "changes",
        ["collection_id", "recipe", "version", "image_id"],
    )
    op.create_table(
        "classifiers",
        sa.Column("id", Id, nullable=False),
        sa.Column("collection_id", Id, nullable=False),
        sa.Column("job_id", Id, nullable=False),
        sa.Column("model", Json, nullable=True),
        sa.Column("report", Json, nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("arrays", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["collection_id"],
            ["collections.id"],
            name="fk_classifiers_collection_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name="pk_classifiers"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_classifiers_collection_id", "classifiers", ["collection_id"])
    op.create_table(
        "comparisons",
        sa.Column("id", Id, nullable=False),
        sa.Column("collection_id", Id, nullable=False),
        sa.Column("against_id", Id, nullable=False),
        sa.Column("next_label", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["against_id"], ["collections.id"], name="fk_comparisons_against_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["collection_id"],
            ["collections.id"],
            name="fk_comparisons_collection_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name="pk_comparisons"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_comparisons_against_id", "comparisons", ["against_id"])
    op.create_index(
        "ix_comparisons_collection_id_against_id",
        "comparisons",
        ["collection_id", "against_id"],
        unique=True,
    )
    op.create_table(
        "images",
        sa.Column("id", Id, nullable=False),
        sa.Column("collection_id", Id, nullable=False),
        sa.Column("key", Name, nullable=False),
        sa.Column("name", Name, nullable=False),
        sa.Column("sha256", Name, nullable=False),
        sa.Column("in_place", sa.Boolean(), nullable=False),
        sa.Column("sent_as", sa.Text(), nullable=True),
        sa.Column("media_type", sa.Text(), nullable=False),
        sa.Column("file_size", sa.BigInteger(), nullable=False),
        sa.Column("width", sa.Integer(), nullable=False),
        sa.Column("height", sa.Integer(), nullable=False),
        sa.Column("pages", sa.Integer(), nullable=False),
        sa.Column("warnings", Json, nullable=False),
        sa.Column("labels", Json, nullable=False),
        sa.Column("metadata", Json, nullable=False),
        sa.Column("predicted_labels", Json, nullable=False),
        sa.Column("confidence", sa.Double(), nullable=True),
        sa.Column("classifier_id", Id, nullable=True),
        sa.Column("picture_version", sa.BigInteger(), nullable=False),
        sa.Column("labels_version", sa.BigInteger(), nullable=False),
        sa.Column("metadata_version", sa.BigInteger(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["collection_id"],
            ["collections.id"],
            name="fk_images_collection_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name="pk_images"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "ix_images_collection_id_confidence_id", "images", ["collection_id", "confidence", "id"]
    )
    op.create_index("ix_images_collection_id_id", "images", ["collection_id", "id"])
    op.create_index("ix_images_collection_id_key", "images", ["collection_id", "key"], unique=True)
    op.create_index("ix_images_collection_id_name", "images", ["collection_id", "name"])
    op.create_index("ix_images_sha256", "images", ["sha256"])
    op.create_table(
        "roots",
        sa.Column("id", Id, nullable=False),
        sa.Column("collection_id", Id, nullable=False),
        sa.Column("name", Name, nullable=False),
        sa.Column("path", sa.LargeBinary(), nullable=False),
        sa.Column("exclude", Json, nullable=False),
        sa.Column("mounts", Json, nullable=False),
        sa.ForeignKeyConstraint(
            ["collection_id"], ["collections.id"], name="fk_roots_collection_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_roots"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_roots_collection_id_name", "roots", ["collection_id", "name"], unique=True)
    op.create_table(
        "tombstones",
        sa.Column("collection_id", Id, nullable=False),
        sa.Column("key", Name, nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["collection_id"],
            ["collections.id"],
            name="fk_tombstones_collection_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("collection_id", "key", name="pk_tombstones"),
    )
    op.create_table(
        "copies",
        sa.Column("image_id", Id, nullable=False),
        sa.Column("comparison_id", Id, nullable=False),
        sa.Column("group_id", sa.BigInteger(), nullable=False),
        sa.Column("kin", sa.BigInteger(), nullable=False),
        sa.Column("place", sa.LargeBinary(), nullable=False),
        sa.Column("probability", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["comparison_id"],
            ["comparisons.id"],
            name="fk_copies_comparison_id",
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["image_id"], ["images.id"], name="fk_copies_image_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("image_id", "comparison_id", name="pk_copies"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_copies_comparison_id_group_id", "copies", ["comparison_id", "group_id"])
    op.create_table(
        "descriptors",
        sa.Column("image_id", Id, nullable=False),
        sa.Column("recipe", Name, nullable=False),
        sa.Column("page", sa.Integer(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["image_id"], ["images.id"], name="fk_descriptors_image_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("image_id", "recipe", "page", name="pk_descriptors"),
    )
    op.create_table(
        "dismissals",
        sa.Column("image_id", Id, nullable=False),
        sa.Column("dismissal", Name, nullable=False),
        sa.ForeignKeyConstraint(
            ["image_id"], ["images.id"], name="fk_dismissals_image_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("image_id", "dismissal", name="pk_dismissals"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "examined",
        sa.Column("image_id", Id, nullable=False),
        sa.Column("comparison_id", Id, nullable=False),
        sa.ForeignKeyConstraint(
            ["comparison_id"],
            ["comparisons.id"],
            name="fk_examined_comparison_id",
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["image_id"], ["images.id"], name="fk_examined_image_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("image_id", "comparison_id", name="pk_examined"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_examined_comparison_id", "examined", ["comparison_id"])
    op.create_table(
        "folder_files",
        sa.Column("id", Id, nullable=False),
        sa.Column("root_id", Id, nullable=False),
        sa.Column("path", sa.LargeBinary(), nullable=True),
        sa.Column("former_path", sa.LargeBinary(), nullable=True),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("mtime_ns", sa.BigInteger(), nullable=False),
        sa.Column("sha256", Name, nullable=True),
        sa.Column("image_id", Id, nullable=True),
        sa.Column("remains", Json, nullable=True),
        sa.Column("failure", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["image_id"], ["images.id"], name="fk_folder_files_image_id", ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(
            ["root_id"], ["roots.id"], name="fk_folder_files_root_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_folder_files"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_folder_files_image_id", "folder_files", ["image_id"])
    op.create_index(
        "ix_folder_files_root_id_path", "folder_files", ["root_id", "path"], unique=True
    )
    op.create_index("ix_folder_files_sha256", "folder_files", ["sha256"])
    op.create_table(
        "jobs",
        sa.Column("id", Id, nullable=False),
        sa.Column("collection_id", Id, nullable=True),
        sa.Column("collection", Name, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("state", Name, nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("root_id", Id, nullable=True),
        sa.Column("options", Json, nullable=True),
        sa.Column("total", sa.BigInteger(), nullable=False),
        sa.Column("succeeded", sa.BigInteger(), nullable=False),
        sa.Column("skipped", sa.BigInteger(), nullable=False),
        sa.Column("failed", sa.BigInteger(), nullable=False),
        sa.Column("progress", sa.Double(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=True),
        sa.Column("worker", Name, nullable=True),
        sa.Column("leased_until", sa.Double(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("finished_at", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(
            ["collection_id"], ["collections.id"], name="fk_jobs_collection_id", ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(
            ["root_id"], ["roots.id"], name="fk_jobs_root_id", ondelete="SET NULL"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_jobs"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_jobs_collection_id_state", "jobs", ["collection_id", "state"])
    op.create_index("ix_jobs_state", "jobs", ["state"])
    op.create_index("ix_jobs_worker", "jobs", ["worker"])
    op.create_table(
        "pairs",
        sa.Column("id", Id, nullable=False),
        sa.Column("comparison_id", Id, nullable=False),
        sa.Column("a", Id, nullable=False),
        sa.Column("b", Id, nullable=False),
        sa.Column("relation", sa.Text(), nullable=False),
        sa.Column("probability", sa.Double(), nullable=False),
        sa.Column("cover", sa.Double(), nullable=False),
        sa.Column("evidence", sa.Double(), nullable=False),
        sa.Column("affine", sa.LargeBinary(), nullable=False),
        sa.Column("waiting", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["a"], ["images.id"], name="fk_pairs_a", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["b"], ["images.id"], name="fk_pairs_b", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["comparison_id"], ["comparisons.id"], name="fk_pairs_comparison_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_pairs"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_pairs_a_comparison_id_b", "pairs", ["a", "comparison_id", "b"], unique=True)
    op.create_index("ix_pairs_b", "pairs", ["b"])
    op.create_index(
        "ix_pairs_comparison_id_waiting_cover", "pairs", ["comparison_id", "waiting", "cover"]
    )
    op.create_table(
        "terms",
        sa.Column("image_id", Id, nullable=False),
        sa.Column("field", Name, nullable=False),
        sa.Column("text", Name, nullable=False),
        sa.Column("number", sa.Double(), nullable=True),
        sa.Column("collection_id", Id, nullable=False),
        sa.ForeignKeyConstraint(
            ["image_id"], ["images.id"], name="fk_terms_image_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("image_id", "field", "text", name="pk_terms"),
        sqlite_with_rowid=False,
    )
    op.create_index(
        "ix_terms_collection_id_field_number", "terms", ["collection_id", "field", "number"]
    )
    op.create_index(
        "ix_terms_collection_id_field_text", "terms", ["collection_id", "field", "text"]
    )
    op.create_table(
        "items",
        sa.Column("id", Id, nullable=False),
        sa.Column("job_id", Id, nullable=False),
        sa.Column("file", sa.Text(), nullable=False),
        sa.Column("state", Name, nullable=False),
        sa.Column("code", sa.Text(), nullable=True),
        sa.Column("detail", sa.Text(), nullable=True),
        sa.Column("image_id", Id, nullable=True),
        sa.Column("key", sa.Text(), nullable=True),
        sa.Column("labels", Json, nullable=True),
        sa.Column("metadata", Json, nullable=True),
        sa.Column("sha256", Name, nullable=True),
        sa.Column("path", sa.LargeBinary(), nullable=True),
        sa.Column("size", sa.BigInteger(), nullable=True),
        sa.Column("mtime_ns", sa.BigInteger(), nullable=True),
        sa.Column("worker", Name, nullable=True),
        sa.Column("leased_until", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["job_id"], ["jobs.id"], name="fk_items_job_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_items"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_items_job_id_id", "items", ["job_id", "id"])
    op.create_index("ix_items_job_id_state_id", "items", ["job_id", "state", "id"])
    op.create_index("ix_items_sha256", "items", ["sha256"])
    op.create_index("ix_items_worker", "items", ["worker"])
