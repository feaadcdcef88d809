"""Record the external link targets and the size limits of each indexed directory."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column(
        "directories",
        sa.Column("has_unchecked_links", sa.Boolean(), nullable=False, server_default=sa.true()),
    )
    op.add_column("directories", sa.Column("max_file_bytes", sa.BigInteger()))
    op.add_column("directories", sa.Column("max_pixels", sa.BigInteger()))
    op.create_table(
        "directory_links",
        sa.Column("id", ID, nullable=False),
        sa.Column("directory_id", ID, nullable=False),
        sa.Column("target_hash", NAME, nullable=False),
        sa.ForeignKeyConstraint(
            ["directory_id"],
            ["directories.id"],
            name="fk_directory_links_directory_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name="pk_directory_links"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "ix_directory_links_directory_id_target_hash",
        "directory_links",
        ["directory_id", "target_hash"],
        unique=True,
    )
