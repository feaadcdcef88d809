"""The runner for the Alembic revisions in the `migrations` package.

All pending revisions are applied in the caller's transaction, so a failure or a crash leaves the
previous schema intact. A SQLite catalog is also backed up until that transaction has committed.
"""

import logging
import shutil
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from importlib.resources import files
from pathlib import Path

from sqlalchemy import Connection, inspect, select, sql
lazy from alembic import command
lazy from alembic.config import Config

from indexer.catalog.dialects import AdvisoryLock, acquire_advisory_lock
from indexer.errors import ConflictError, UnavailableError
from indexer.storage.atomic_files import sync_path

logger = logging.getLogger(__name__)

_VERSION_TABLE = sql.table("alembic_version", sql.column("version_num"))
_BACKUP_PREFIX = "catalog.pre-migration-"
_BACKUP_STEP_PAGES = 4096
_PROGRESS_INTERVAL_SECONDS = 2
# Free space beyond the backup itself, for the WAL and rebuilt indexes. Descriptors, which no
# revision rewrites, are most of a catalog.
_WORKING_SPACE_FRACTION = 0.25
_MIN_WORKING_SPACE_BYTES = 2_000_000


def list_revisions() -> list[str]:
    """Return all revision ids in order, parsed from file names to avoid importing Alembic."""
    file_names = [path.name for path in (files("migrations") / "versions").iterdir()]
    return sorted(
        name.partition("_")[0] for name in file_names if name[0].isdigit() and name.endswith(".py")
    )


def get_revision(connection: Connection) -> str | None:
    """Return the catalog's schema revision, or None for an empty database."""
    if not inspect(connection).has_table(_VERSION_TABLE.name):
        return None
    return connection.scalar(select(_VERSION_TABLE.c.version_num))


def list_pending_revisions(current_revision: str | None) -> list[str]:
    revisions = list_revisions()
    if current_revision is None:
        return revisions
    if current_revision not in revisions:
        detail = (
            f"The store has schema revision {current_revision}, but this release supports up to "
            f"{revisions[-1]}. It was written by a newer Pictrace: upgrade Pictrace to open it."
        )
        raise ConflictError("newer_store", detail)
    return revisions[revisions.index(current_revision) + 1 :]


def upgrade_schema(connection: Connection, sqlite_path: Path | None) -> None:
    """Apply the pending revisions in the write transaction that is open on `connection`.

    `sqlite_path` is None for PostgreSQL, whose free space is not visible to a client.
    """
    acquire_advisory_lock(connection, AdvisoryLock.MIGRATION)
    # Read under the lock, because another process may have migrated the catalog in the meantime.
    current_revision = get_revision(connection)
    pending_revisions = list_pending_revisions(current_revision)
    if not pending_revisions:
        return
    if current_revision is None:
        apply_revision(connection, pending_revisions[-1])
        return

    # Progress is logged at the warning level, which the command line shows by default.
    logger.warning(
        "migrating the catalog from revision %s to %s", current_revision, pending_revisions[-1]
    )
    if sqlite_path:
        backup_path = _get_backup_path(sqlite_path, current_revision)
        _delete_backups(sqlite_path.parent)  # From an attempt that was rolled back.
        _check_free_space(connection, sqlite_path.parent)
        _create_backup(sqlite_path, backup_path)
    for step, revision in enumerate(pending_revisions, start=1):
        logger.warning("applying revision %s (%d of %d)", revision, step, len(pending_revisions))
        apply_revision(connection, revision)
    logger.warning("committing the migration")


def apply_revision(connection: Connection, revision: str) -> None:
    """Upgrade the schema to `revision`, without a backup or a check of free space."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(files("migrations")).replace("%", "%%"))
    command.upgrade(config, revision)


def delete_obsolete_backups(sqlite_path: Path) -> None:
    """Delete the backups of committed migrations. The catalog must be at the latest revision."""
    # A backup of the latest revision belongs to a newer release, whose migration is not committed.
    for revision in list_revisions()[:-1]:
        backup_path = _get_backup_path(sqlite_path, revision)
        if backup_path.exists():
            backup_path.unlink(missing_ok=True)


def _get_backup_path(sqlite_path: Path, revision: str) -> Path:
    return sqlite_path.with_name(f"{_BACKUP_PREFIX}{revision}.sqlite")


def _delete_backups(data_directory: Path) -> None:
    for path in data_directory.glob(f"{_BACKUP_PREFIX}*"):
        path.unlink(missing_ok=True)


def _check_free_space(connection: Connection, data_directory: Path) -> None:
    # Unlike the file's size, this includes the pages that are only in the WAL.
    page_count = connection.exec_driver_sql("PRAGMA page_count").scalar_one()
    catalog_bytes = page_count * connection.exec_driver_sql("PRAGMA page_size").scalar_one()
    working_bytes = max(_MIN_WORKING_SPACE_BYTES, catalog_bytes * _WORKING_SPACE_FRACTION)
    required_bytes = catalog_bytes + working_bytes
    free_bytes = shutil.disk_usage(data_directory).free
    if free_bytes < required_bytes:
        detail = (
            f"Migrating the catalog requires {required_bytes / 1e6:,.1f} MB of free space in "
            f"{data_directory}, but {free_bytes / 1e6:,.1f} MB is available. The store is "
            "unchanged. Free disk space and run the command again."
        )
        raise UnavailableError("disk_full", detail)


def _create_backup(sqlite_path: Path, backup_path: Path) -> None:
    logger.warning("backing up the catalog to %s until the migration succeeds", backup_path)
    partial_path = backup_path.with_suffix(".part")
    try:
        partial_path.touch(mode=0o600, exist_ok=False)
        # A second connection is the source, because SQLite cannot back up one that is writing.
        with (
            closing(sqlite3.connect(sqlite_path)) as source,
            closing(sqlite3.connect(partial_path)) as target,
        ):
            target.execute("PRAGMA journal_mode=OFF")
            source.backup(target, pages=_BACKUP_STEP_PAGES, progress=_create_progress_logger())
        sync_path(partial_path)
        partial_path.replace(backup_path)
        sync_path(backup_path.parent)
    except sqlite3.Error as error:
        code = (
            "disk_full" if error.sqlite_errorcode == sqlite3.SQLITE_FULL else "catalog_unavailable"
        )
        detail = f"Could not back up the catalog to {backup_path}: {error}. The store is unchanged."
        raise UnavailableError(code, detail) from error
    finally:
        partial_path.unlink(missing_ok=True)


def _create_progress_logger() -> Callable[[int, int, int], None]:
    last_log_time = time.monotonic()

    def log_progress(_status: int, remaining_pages: int, total_pages: int) -> None:
        nonlocal last_log_time
        if not remaining_pages or time.monotonic() - last_log_time >= _PROGRESS_INTERVAL_SECONDS:
            last_log_time = time.monotonic()
            percentage = 100 * (total_pages - remaining_pages) // total_pages
            logger.warning("backing up the catalog: %d%%", percentage)

    return log_progress
