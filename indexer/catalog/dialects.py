"""Statements whose SQL differs between SQLite and PostgreSQL."""

from enum import IntEnum

from sqlalchemy import Connection, Table, func, select, sql
from sqlalchemy.dialects import sqlite
lazy from sqlalchemy.dialects import postgresql

from indexer.catalog.driver_errors import CatalogDamagedError
from indexer.catalog.schema import metadata

_SQLITE_SEQUENCE = sql.table("sqlite_sequence", sql.column("name"), sql.column("seq"))


class AdvisoryLock(IntEnum):
    """Store-wide locks, held until the transaction ends."""

    MIGRATION = 0x70696301
    BLOB_COLLECTION = 0x70696302
    BLOB_STORE_CLAIM = 0x70696303


def is_sqlite(connection: Connection) -> bool:
    return connection.dialect.name == "sqlite"


def acquire_advisory_lock(
    connection: Connection, lock: AdvisoryLock, *, shared: bool = False
) -> None:
    """Do nothing on SQLite, where a write transaction already excludes all other writers."""
    if not is_sqlite(connection):
        acquire_lock = func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
        connection.execute(select(acquire_lock(int(lock))))


def build_upsert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """Build an insert that supports `on_conflict_do_update` and `on_conflict_do_nothing`."""
    return sqlite.insert(table) if is_sqlite(connection) else postgresql.insert(table)


def get_last_id(connection: Connection, table: Table) -> int:
    """Return the highest id that `table` has allocated, including ids of deleted rows."""
    if is_sqlite(connection):
        query = select(_SQLITE_SEQUENCE.c.seq).filter_by(name=table.name)
    else:
        query = select(func.pg_sequence_last_value(func.pg_get_serial_sequence(table.name, "id")))
    return connection.scalar(query) or 0


def advance_sequence(connection: Connection, table: Table, last_id: int) -> None:
    """Ensure that `table` allocates only ids greater than `last_id`."""
    if last_id <= get_last_id(connection, table):
        return
    if is_sqlite(connection):
        connection.execute(_SQLITE_SEQUENCE.delete().filter_by(name=table.name))
        connection.execute(_SQLITE_SEQUENCE.insert().values(name=table.name, seq=last_id))
    else:
        sequence_name = func.pg_get_serial_sequence(table.name, "id")
        connection.execute(select(func.setval(sequence_name, last_id)))


def refresh_statistics(connection: Connection) -> None:
    """Call after a bulk load, or PostgreSQL plans for empty tables until its next vacuum."""
    if not is_sqlite(connection):
        connection.exec_driver_sql(f"ANALYZE {', '.join(metadata.tables)}")


def check_integrity(connection: Connection) -> None:
    """Run SQLite's integrity checks. For PostgreSQL, operators use pg_amcheck."""
    if not is_sqlite(connection):
        return
    result = connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar_one()
    if result != "ok":
        raise CatalogDamagedError(result.splitlines()[-1])
    if violation := connection.exec_driver_sql("PRAGMA foreign_key_check").first():
        raise CatalogDamagedError(f"rows of table {violation.table} violate a foreign key")
