import logging
import shutil
import signal
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest
import sqlalchemy as sa
from alembic.script import ScriptDirectory
from filelock import FileLock

import migrations
from indexer.catalog import dialects, migration, schema
from indexer.catalog.database import CATALOG_FILENAME, Catalog
from indexer.errors import ConflictError, UnavailableError

BACKUP_FILENAME = "catalog.pre-migration-0001.sqlite"
# Runs after most other statements of revision 0002.
LATE_STATEMENT = "ALTER TABLE roots RENAME TO"
REVISION_0001_ROWS = [
    "INSERT INTO collections (name, version, promised, images, settings, signature) "
    "VALUES ('photos', 7, 6, 0, '{}', '')",
    "INSERT INTO roots (collection_id, name, path, exclude, mounts) "
    "VALUES (1, 'trip', '/trip', '[\"*.tmp\"]', '[]')",
    "INSERT INTO folder_files (root_id, size, mtime_ns, remains) VALUES (1, 2, 3, '{\"id\": 4}')",
    "INSERT INTO holds (until) VALUES (1), (2), (3)",
    "DELETE FROM holds WHERE id > 1",
]


class Database:
    """A catalog's database, accessed without the migration that `Catalog` runs on opening."""

    def __init__(self, data_directory, url=None):
        data_directory.mkdir(exist_ok=True)
        self.data_directory = data_directory
        self.url = url

    @contextmanager
    def connect(self):
        url = self.url or f"sqlite:///{self.data_directory / CATALOG_FILENAME}"
        url = url.replace("postgresql:", "postgresql+psycopg:")
        with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
            yield connection

    def open_catalog(self):
        return closing(Catalog(self.data_directory, self.url))

    def migrate_schema(self):
        with self.open_catalog():
            pass

    def create_revision_0001(self):
        with self.connect() as connection:
            if self.url is None:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            migration.apply_revision(connection, "0001")
            for statement in REVISION_0001_ROWS:
                connection.exec_driver_sql(statement)
        return self

    def dump_schema(self):
        with self.connect() as connection:
            inspector = sa.inspect(connection)
            table_names = set(inspector.get_table_names()) - {"alembic_version"}
            tables = {name: describe_table(inspector, name) for name in table_names}
            return tables, describe_dialect_objects(connection)

    def dump_rows(self):
        with self.connect() as connection:
            return {
                name: connection.exec_driver_sql(f'SELECT * FROM "{name}"').all()
                for name in sa.inspect(connection).get_table_names()
            }

    def list_backups(self):
        return [path.name for path in self.data_directory.glob("catalog.pre-migration-*")]


def describe_table(inspector, name):
    return (
        [column | {"type": repr(column["type"])} for column in inspector.get_columns(name)],
        inspector.get_pk_constraint(name),
        sorted(inspector.get_foreign_keys(name), key=lambda key: key["name"]),
        sorted(inspector.get_indexes(name), key=lambda index: index["name"]),
    )


def describe_dialect_objects(connection):
    """Return what the inspector omits: table options, sequences and NOT NULL constraints."""
    if dialects.is_sqlite(connection):
        query = (
            "SELECT name, instr(sql, 'AUTOINCREMENT') > 0, instr(sql, 'WITHOUT ROWID') > 0 "
            "FROM sqlite_master"
        )
    else:
        query = (
            "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace UNION ALL "
            "SELECT conname FROM pg_constraint WHERE connamespace = 'public'::regnamespace"
        )
    return sorted(row for row in connection.exec_driver_sql(query) if "alembic" not in row[0])


@contextmanager
def intercept_statement(prefix, callback):
    def call_on_match(_connection, _cursor, statement, *_):
        if statement.startswith(prefix):
            callback()

    sa.event.listen(sa.Engine, "before_cursor_execute", call_on_match)
    try:
        yield
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", call_on_match)


def run_python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *arguments], timeout=50).returncode


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def create_database(request, tmp_path):
    if request.param == "sqlite":
        return lambda name: Database(tmp_path / name)
    postgres = request.getfixturevalue("postgres")
    return lambda name: Database(tmp_path / name, postgres.create_database())


@pytest.fixture
def old_database(create_database):
    return create_database("old").create_revision_0001()


def test_revision_file_names_match_alembic_history():
    scripts = ScriptDirectory(migrations.__path__[0]).walk_revisions()

    assert migration.list_revisions() == [script.revision for script in scripts][::-1]


@pytest.mark.slow
def test_new_and_migrated_schemas_equal_metadata(create_database, old_database):
    expected, new_database = create_database("expected"), create_database("new")
    with expected.connect() as connection:
        schema.metadata.create_all(connection)

    old_database.migrate_schema()
    new_database.migrate_schema()

    assert old_database.dump_schema() == expected.dump_schema()
    assert new_database.dump_schema() == expected.dump_schema()


def test_migration_preserves_rows_sequences_and_cascades(old_database):
    with old_database.open_catalog() as catalog, catalog.write() as connection:
        dialects.check_integrity(connection)
        collection = connection.execute(schema.collections.select()).one()
        directory = connection.execute(schema.directories.select()).one()
        file = connection.execute(schema.directory_files.select()).one()
        assert (collection.version, collection.min_read_version) == (7, 6)
        assert directory.exclusion_patterns == ["*.tmp"]
        assert (file.directory_id, file.deleted_image_state) == (directory.id, {"id": 4})

        assert dialects.get_last_id(connection, schema.blob_leases) == 3
        result = connection.execute(schema.blob_leases.insert().values(expires_at=0))
        assert result.inserted_primary_key.id == 4

        connection.execute(schema.collections.delete())
        assert connection.execute(schema.directory_files.select()).all() == []


def test_failed_migration_is_rolled_back_and_can_be_retried(old_database):
    expected = old_database.dump_schema(), old_database.dump_rows()

    def raise_error():
        raise RuntimeError("injected failure")

    with intercept_statement(LATE_STATEMENT, raise_error), pytest.raises(RuntimeError):
        old_database.migrate_schema()

    assert (old_database.dump_schema(), old_database.dump_rows()) == expected
    assert old_database.list_backups() == ([] if old_database.url else [BACKUP_FILENAME])
    old_database.migrate_schema()
    assert len(old_database.dump_rows()["directory_files"]) == 1
    assert old_database.list_backups() == []


@pytest.mark.slow
def test_sigkill_during_migration_leaves_old_schema(old_database):
    expected = old_database.dump_schema(), old_database.dump_rows()
    code = f"""
import os, pathlib, signal, sys
import sqlalchemy as sa
from indexer.catalog.database import Catalog

@sa.event.listens_for(sa.Engine, "before_cursor_execute")
def kill_process(_connection, _cursor, statement, *_):
    if statement.startswith({LATE_STATEMENT!r}):
        os.kill(os.getpid(), signal.SIGKILL)

Catalog(pathlib.Path(sys.argv[1]), sys.argv[2])
"""

    assert run_python(code, old_database.data_directory, old_database.url or "") == -signal.SIGKILL
    assert (old_database.dump_schema(), old_database.dump_rows()) == expected
    old_database.migrate_schema()
    assert old_database.list_backups() == []


def test_sqlite_backup_is_private_complete_and_deleted_after_commit(tmp_path):
    database = Database(tmp_path / "store").create_revision_0001()
    restored = Database(tmp_path / "restored")
    backup_path = database.data_directory / BACKUP_FILENAME

    def restore_backup():
        assert stat.S_IMODE(backup_path.stat().st_mode) == 0o600
        shutil.copy(backup_path, restored.data_directory / CATALOG_FILENAME)

    # While this connection is open, its commit is only in the WAL.
    with closing(sqlite3.connect(database.data_directory / CATALOG_FILENAME)) as connection:
        connection.execute("UPDATE collections SET name = 'renamed'")
        connection.commit()
        expected_rows = database.dump_rows()
        with intercept_statement(LATE_STATEMENT, restore_backup):
            database.migrate_schema()

    assert restored.dump_rows() == expected_rows
    assert database.list_backups() == []


def test_insufficient_disk_space_is_reported_before_any_change(small_disk):
    database = Database(small_disk).create_revision_0001()
    expected_rows = database.dump_rows()
    filler_path = small_disk / "filler"
    filler_path.write_bytes(bytes(shutil.disk_usage(small_disk).free - 500_000))

    with pytest.raises(UnavailableError, match=r"requires 2\.\d MB of free space") as raised:
        database.migrate_schema()

    assert raised.value.code == "disk_full"
    assert database.dump_rows() == expected_rows
    assert database.list_backups() == []
    filler_path.unlink()
    database.migrate_schema()


def test_newer_store_is_rejected(old_database):
    with old_database.connect() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")

    with pytest.raises(ConflictError, match="revision 9999") as raised:
        old_database.migrate_schema()

    assert raised.value.code == "newer_store"
    assert old_database.list_backups() == []


@pytest.mark.slow
def test_progress_is_logged_only_when_existing_store_is_migrated(tmp_path, caplog):
    old_database = Database(tmp_path / "old").create_revision_0001()
    with caplog.at_level(logging.WARNING):
        Database(tmp_path / "new").migrate_schema()
        assert caplog.messages == []

        old_database.migrate_schema()
        assert "backing up the catalog: 100%" in caplog.messages
        assert any(message.startswith("applying revision 0002") for message in caplog.messages)

        caplog.clear()
        old_database.migrate_schema()
        assert caplog.messages == []


@pytest.mark.slow
def test_opening_current_store_needs_neither_alembic_nor_write_lock(tmp_path):
    Database(tmp_path).migrate_schema()
    code = """
import pathlib, sys
from indexer.catalog.database import Catalog

Catalog(pathlib.Path(sys.argv[1]))
assert "alembic" not in sys.modules
"""

    with FileLock(tmp_path / "catalog.lock"):
        assert run_python(code, tmp_path) == 0
