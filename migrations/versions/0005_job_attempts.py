"""Counts the leases that workers lost, and adds a version for each collection setting."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_SETTING_NAMES = ("invariants", "cmed", "semantic")


def upgrade() -> None:
    for table_name in ("jobs", "job_items"):
        column = sa.Column("lost_leases", sa.Integer, nullable=False, server_default="0")
        op.add_column(table_name, column)
    op.add_column(
        "collections", sa.Column("setting_versions", sa.JSON, nullable=False, server_default="{}")
    )
    # Which settings a job changed is unknown, so the newest one counts as having set them all.
    collections = sa.table("collections", sa.column("id"), sa.column("setting_versions", sa.JSON))
    connection = op.get_bind()
    query = "SELECT collection_id, max(version) FROM jobs WHERE kind = 'describe' GROUP BY 1"
    for collection_id, version in connection.execute(sa.text(query)).all():
        statement = collections.update().where(collections.c.id == collection_id)
        connection.execute(
            statement.values(setting_versions=dict.fromkeys(_SETTING_NAMES, version))
        )
