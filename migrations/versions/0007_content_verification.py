"""Record the content verification of duplicate groups. Existing groups start unverified."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "verified_members",
        sa.Column("image_id", _ID, nullable=False),
        sa.Column("comparison_id", _ID, nullable=False),
        sa.Column("group_id", sa.BigInteger, nullable=False),
        sa.Column("quality_rank", sa.Integer, nullable=False),
        sa.Column("quality", sa.JSON),
        sa.Column("keeper_id", sa.BigInteger, nullable=False),
        sa.Column("keeper_relation", sa.Text, nullable=False),
        sa.Column("best_id", sa.BigInteger, nullable=False),
        sa.Column("best_relation", sa.Text, nullable=False),
        sa.Column("is_unreadable", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("image_id", "comparison_id", name="pk_verified_members"),
        sa.ForeignKeyConstraint(
            ["image_id", "comparison_id"],
            ["group_members.image_id", "group_members.comparison_id"],
            name="fk_verified_members_image_id",
            ondelete="CASCADE",
        ),
    )
    op.create_index(
        "ix_verified_members_comparison_id_group_id",
        "verified_members",
        ["comparison_id", "group_id"],
    )
    op.create_index("ix_dismissals_dismissal_id", "dismissals", ["dismissal_id"])
