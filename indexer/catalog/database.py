"""Connections to the catalog, and its read and write transactions."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import Connection as Connection  # Re-exported for the layers above the catalog.
from sqlalchemy import exc

from indexer.catalog import migration
from indexer.catalog.connection_pools import create_postgres_engine, create_sqlite_engine
from indexer.catalog.driver_errors import CatalogBusyError, translate_driver_error
from indexer.storage.disk_reserve import DiskReserve, allow_reserve_use
from indexer.storage.permissions import PRIVATE_FILE_MODE, create_private_file

CATALOG_FILENAME = "catalog.sqlite"
MAX_ID = 2**63 - 1
MAX_BOUND_VALUES = 1000
"""The batch size for `IN` lists. Both databases limit the number of parameters in a statement."""

_LOCK_TIMEOUT_SECONDS = 60
_LOCK_TIMEOUT_REASON = f"timed out after {_LOCK_TIMEOUT_SECONDS} s waiting for the write lock"
_POSTGRES_BEGIN_SNAPSHOT = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
# READ COMMITTED overrides the server's default: after waiting for a lock, a writer must see what
# the previous holder committed. The idle timeout releases a hung or partitioned writer's locks.
_POSTGRES_BEGIN_WRITE = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '{lock_timeout}s'; "
    "SET LOCAL idle_in_transaction_session_timeout = '{idle_timeout}s'"
)


class Catalog:
    """The database: PostgreSQL at `url`, or else SQLite in `data_directory`.

    The constructor migrates the schema to the latest revision.
    """

    def __init__(self, data_directory: Path, url: str | None = None) -> None:
        self._sqlite_path: Path | None = None
        if url:
            self._engine = create_postgres_engine(url)
        else:
            self._sqlite_path = data_directory / CATALOG_FILENAME
            self._engine = create_sqlite_engine(self._sqlite_path, _LOCK_TIMEOUT_SECONDS)
            create_private_file(self._sqlite_path)  # SQLite gives the WAL the same mode.
            self._disk_reserve = DiskReserve(self._sqlite_path)
        # SQLite before 3.51.3 can corrupt its WAL when writers in two processes race.
        self._process_lock = FileLock(
            data_directory / "catalog.lock", mode=PRIVATE_FILE_MODE, thread_local=False
        )
        self._thread_lock = threading.Lock()
        try:
            self._migrate_schema()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Open a connection on which each statement sees the latest commit."""
        try:
            with self._engine.connect() as connection:
                yield connection
        except exc.TimeoutError as error:
            raise CatalogBusyError("timed out waiting for a pooled connection") from error
        except exc.DBAPIError as error:
            if client_error := translate_driver_error(error):
                raise client_error from error
            raise

    @contextmanager
    def open_snapshot(self) -> Iterator[Connection]:
        """Open a read transaction in which every statement sees the same commit."""
        begin_statement = "BEGIN" if self._sqlite_path else _POSTGRES_BEGIN_SNAPSHOT
        with self._begin_transaction(begin_statement) as connection:
            yield connection

    @contextmanager
    def write(self, *, may_idle: bool = False) -> Iterator[Connection]:
        """Open a write transaction, which is durable when the block ends.

        `may_idle` disables PostgreSQL's timeout for idle transactions.
        """
        if self._sqlite_path:
            with (
                self._acquire_write_lock(),
                self._disk_reserve.guard_write(),
                self._begin_transaction("BEGIN IMMEDIATE") as connection,
            ):
                yield connection
        else:
            begin_statement = _POSTGRES_BEGIN_WRITE.format(
                lock_timeout=_LOCK_TIMEOUT_SECONDS,
                idle_timeout=0 if may_idle else _LOCK_TIMEOUT_SECONDS,
            )
            with self._begin_transaction(begin_statement) as connection:
                yield connection

    @contextmanager
    def _begin_transaction(self, begin_statement: str) -> Iterator[Connection]:
        with self.read() as connection, connection.begin():
            connection.exec_driver_sql(begin_statement)
            yield connection

    @contextmanager
    def _acquire_write_lock(self) -> Iterator[None]:
        if not self._thread_lock.acquire(timeout=_LOCK_TIMEOUT_SECONDS):
            raise CatalogBusyError(_LOCK_TIMEOUT_REASON)
        try:
            with self._process_lock.acquire(_LOCK_TIMEOUT_SECONDS, poll_interval=0.002):
                yield
        except Timeout:
            raise CatalogBusyError(_LOCK_TIMEOUT_REASON) from None
        finally:
            self._thread_lock.release()

    @allow_reserve_use()  # A migration checks the free space itself.
    def _migrate_schema(self) -> None:
        if not self._is_schema_current():
            with self.write() as connection:
                migration.upgrade_schema(connection, self._sqlite_path)
        if self._sqlite_path:
            migration.delete_obsolete_backups(self._sqlite_path)

    def _is_schema_current(self) -> bool:
        path = self._sqlite_path
        if path and not (path.exists() and path.stat().st_size):
            # The first connection switches a new file to WAL mode, which fails if another process
            # does so concurrently. It must therefore be opened under the write lock.
            return False
        with self.read() as connection:
            return not migration.list_pending_revisions(migration.get_revision(connection))
