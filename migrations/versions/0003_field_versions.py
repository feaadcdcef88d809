"""Adds a version for each label and metadata name, typed spellings, and deferred edits.

The existing `labels_version` and `metadata_version` remain the version of every stored entry.
"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

Id = sa.BigInteger().with_variant(sa.Integer, "sqlite")
Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    for name in ("metadata_text", "label_versions", "metadata_versions"):
        op.add_column("images", sa.Column(name, sa.JSON, nullable=False, server_default="{}"))
    for name in ("metadata_text", "add_labels", "remove_labels"):
        op.add_column("job_items", sa.Column(name, sa.JSON))
    op.create_table(
        "deferred_edits",
        sa.Column("collection_id", Id, nullable=False),
        sa.Column("key", Name, nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("edit", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("collection_id", "key", "version", name="pk_deferred_edits"),
        sa.ForeignKeyConstraint(
            ["collection_id"],
            ["collections.id"],
            name="fk_deferred_edits_collection_id",
            ondelete="CASCADE",
        ),
    )
