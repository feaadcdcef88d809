"""Rename tables and columns, and the constraints, indexes and sequences that are named after them.

No table is copied. Alembic's batch mode would recreate the tables, which fires ON DELETE cascades
and drops AUTOINCREMENT.
"""

import sqlite3
from collections.abc import Sequence

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

TABLE_NAMES = {
    "copies": "group_members",
    "examined": "compared_images",
    "folder_files": "directory_files",
    "holds": "blob_leases",
    "identity": "store_identity",
    "items": "job_items",
    "pairs": "duplicate_pairs",
    "receipts": "snapshot_tokens",
    "roots": "directories",
}
# Keyed by the old table name.
COLUMN_NAMES = {
    "changes": {"recipe": "descriptor_id"},
    "collections": {"promised": "min_read_version", "images": "image_count"},
    "comparisons": {"next_label": "next_group_id"},
    "copies": {"kin": "copy_set_id", "place": "transform"},
    "descriptors": {"recipe": "descriptor_id"},
    "dismissals": {"dismissal": "dismissal_id"},
    "folder_files": {"root_id": "directory_id", "remains": "deleted_image_state"},
    "holds": {"until": "expires_at"},
    "images": {"sent_as": "upload_path", "picture_version": "content_version"},
    "jobs": {"root_id": "directory_id"},
    "pairs": {"a": "query_id", "b": "candidate_id", "cover": "coverage", "waiting": "is_pending"},
    "roots": {"exclude": "exclusion_patterns", "mounts": "mount_points"},
}


def upgrade() -> None:
    for old_table in sorted(TABLE_NAMES | COLUMN_NAMES):
        new_table = TABLE_NAMES.get(old_table, old_table)
        column_names = COLUMN_NAMES.get(old_table, {})
        inspector = sa.inspect(op.get_bind())
        indexes = inspector.get_indexes(old_table)
        key_columns = [
            key["constrained_columns"][0] for key in inspector.get_foreign_keys(old_table)
        ]

        _rename_constraint(old_table, f"pk_{old_table}", f"pk_{new_table}")
        for column in key_columns:
            new_column = column_names.get(column, column)
            _rename_constraint(
                old_table, f"fk_{old_table}_{column}", f"fk_{new_table}_{new_column}"
            )
        if not _is_sqlite():
            _rename_implicit_objects(old_table, new_table, column_names)

        for old_column, new_column in column_names.items():
            op.execute(f'ALTER TABLE "{old_table}" RENAME COLUMN "{old_column}" TO {new_column}')
        if new_table != old_table:
            op.rename_table(old_table, new_table)

        for index in indexes:
            old_columns = [str(column) for column in index["column_names"]]
            old_name = _format_index_name(old_table, old_columns)
            if index["name"] == old_name:  # An index that an operator added keeps its name.
                new_columns = [column_names.get(column, column) for column in old_columns]
                _rename_index(old_name, new_table, new_columns, is_unique=bool(index["unique"]))


def _is_sqlite() -> bool:
    return op.get_bind().dialect.name == "sqlite"


def _format_index_name(table: str, columns: Sequence[str]) -> str:
    return "_".join(["ix", table, *columns])


def _rename_index(old_name: str, table: str, columns: Sequence[str], *, is_unique: bool) -> None:
    new_name = _format_index_name(table, columns)
    if new_name == old_name:
        return
    if _is_sqlite():  # SQLite has no ALTER INDEX.
        op.drop_index(old_name)
        op.create_index(new_name, table, columns, unique=is_unique)
    else:
        op.execute(f"ALTER INDEX {old_name} RENAME TO {new_name}")


def _rename_constraint(table: str, old_name: str, new_name: str) -> None:
    if new_name == old_name:
        return
    if _is_sqlite():
        _rename_sqlite_constraint(table, old_name, new_name)
    else:
        op.execute(f'ALTER TABLE "{table}" RENAME CONSTRAINT {old_name} TO {new_name}')


def _rename_sqlite_constraint(table: str, old_name: str, new_name: str) -> None:
    """Edit the table's stored SQL, which is the only occurrence of a constraint's name.

    SQLite has no RENAME CONSTRAINT, and documents this method for changes that do not affect the
    stored rows: https://sqlite.org/lang_altertable.html#otheralter. The ALTER TABLE that follows
    validates the edited schema and increments `schema_version`.
    """
    connection = op.get_bind()
    driver_connection = connection.connection.driver_connection
    assert isinstance(driver_connection, sqlite3.Connection)
    # Some builds enable defensive mode by default, which disables `writable_schema`.
    was_defensive = driver_connection.getconfig(sqlite3.SQLITE_DBCONFIG_DEFENSIVE)
    driver_connection.setconfig(sqlite3.SQLITE_DBCONFIG_DEFENSIVE, False)
    connection.exec_driver_sql("PRAGMA writable_schema=ON")
    try:
        connection.exec_driver_sql(
            "UPDATE sqlite_master SET sql = replace(sql, ?, ?) WHERE type = 'table' AND name = ?",
            (f"CONSTRAINT {old_name} ", f"CONSTRAINT {new_name} ", table),
        )
    finally:
        connection.exec_driver_sql("PRAGMA writable_schema=RESET")
        driver_connection.setconfig(sqlite3.SQLITE_DBCONFIG_DEFENSIVE, was_defensive)


def _rename_implicit_objects(old_table: str, new_table: str, column_names: dict[str, str]) -> None:
    """Rename the id sequence and, from PostgreSQL 18 on, the NOT NULL constraints."""
    if new_table != old_table:
        op.execute(f"ALTER SEQUENCE IF EXISTS {old_table}_id_seq RENAME TO {new_table}_id_seq")
    query = sa.text(
        "SELECT conname, attname FROM pg_constraint "
        "JOIN pg_attribute ON attrelid = conrelid AND attnum = conkey[1] "
        "WHERE conrelid = CAST(:table AS regclass) AND contype = 'n'"
    )
    for old_name, column in op.get_bind().execute(query, {"table": old_table}).all():
        new_column = column_names.get(column, column)
        _rename_constraint(old_table, old_name, f"{new_table}_{new_column}_not_null")
