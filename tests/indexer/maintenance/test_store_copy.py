"""Backups: completeness, concurrent writes, interruption and verification."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from indexer.catalog.images import Selection
from indexer.engine import Engine
from indexer.errors import ConflictError, NotFoundError
from indexer.maintenance.store_check import check_store
from indexer.maintenance.store_copy import backup_store, move_store
from indexer.settings import Settings
from indexer.storage.blob_store import get_original_name
from tests.support.engine import (
    add_image,
    get_images_by_key,
    get_item_outcomes,
    list_blob_hashes,
    search_keys,
    submit_batch,
)
from tests.support.images import generate_jpeg


class SimulatedInterruptError(Exception):
    pass


@pytest.fixture
def source(open_engine, tmp_path):
    with open_engine(tmp_path / "source", processes=1) as engine:
        add_image(engine, "c", 1, key="one", labels=["cat"], metadata={"b": -0.0, "a": [1, "é"]})
        add_image(engine, "c", 2, key="two")
        yield engine


@pytest.fixture
def backup_directory(tmp_path):
    return tmp_path / "backup"


def open_local_engine(directory):
    return Engine(Settings(data=directory, processes=1))


def list_original_hashes(engine):
    original_hashes, _ = list_blob_hashes(engine)
    return original_hashes


def interrupt_backup(settings, directory, at_fraction):
    def on_progress(fraction):
        if fraction >= at_fraction:
            raise SimulatedInterruptError

    with pytest.raises(SimulatedInterruptError):
        backup_store(settings, directory, on_progress)


def test_backup_contains_every_acknowledged_write(source, backup_directory):
    deleted = add_image(source, "c", 3, key="deleted")
    source.images.delete_images("c", Selection(id=deleted.id))
    manifest = [{"file": "4.jpg", "key": "queued"}]
    queued_job = submit_batch(source, "c", [("4.jpg", generate_jpeg(4))], manifest)
    secret = source.access_keys.create_key("reader", "read").secret

    report = backup_store(source.settings, backup_directory)

    assert (report.images, report.findings) == (2, [])
    with open_local_engine(backup_directory) as restored:
        assert get_images_by_key(restored, "c") == get_images_by_key(source, "c")
        keys = search_keys(
            restored, "c", generate_jpeg(1), mode="match", filter='{"labels": "cat"}'
        )
        assert keys == ["one"]
        assert restored.access_keys.find_key(secret).name == "reader"
        assert deleted.sha256 not in list_original_hashes(restored)
        restored.start_worker()
        assert get_item_outcomes(restored, queued_job) == {"4.jpg": ("succeeded", "created")}
        assert get_images_by_key(restored, "c")["queued"].id > deleted.id
    assert check_store(restored.settings).findings == []


def test_concurrent_writes_are_backed_up_atomically(source, backup_directory):
    deleted = get_images_by_key(source, "c")["two"]
    call_count = 0

    def write_concurrently(_):
        nonlocal call_count
        call_count += 1
        if call_count == 1:  # After the first blob pass, before the catalog snapshot.
            add_image(source, "c", 3, key="three")
            source.images.delete_images("c", Selection(key="two"))
        elif call_count == 2:  # During the catalog snapshot.
            source.images.delete_images("c", Selection(key="three"))
            assert len(list_original_hashes(source)) == 3

    backup_store(source.settings, backup_directory, write_concurrently)

    assert len(list_original_hashes(source)) == 1
    with open_local_engine(backup_directory) as restored:
        assert set(get_images_by_key(restored, "c")) == {"one", "three"}
        assert deleted.sha256 not in list_original_hashes(restored)
    assert check_store(restored.settings).findings == []


def test_each_restore_of_checked_backup_gets_new_uuid(source, backup_directory, tmp_path):
    backup_store(source.settings, backup_directory)
    assert check_store(Settings(data=backup_directory)).is_healthy

    uuids = {source.collections.get_collection("c").uuid}
    for name in ("first", "second"):
        with open_local_engine(shutil.copytree(backup_directory, tmp_path / name)) as restored:
            uuids.add(restored.collections.get_collection("c").uuid)

    assert len(uuids - {None}) == 3


@pytest.mark.parametrize("fraction", [0.1, 1.0], ids=["blobs", "tables"])
def test_interrupted_backup_is_rejected_until_resumed(source, backup_directory, fraction):
    interrupt_backup(source.settings, backup_directory, at_fraction=fraction)

    with pytest.raises(ConflictError, match="has not finished"):
        open_local_engine(backup_directory)
    with pytest.raises(ConflictError, match="has not finished"):
        check_store(Settings(data=backup_directory), adopt_files=True)
    assert backup_store(source.settings, backup_directory).images == 2
    assert check_store(Settings(data=backup_directory)).findings == []


def test_backup_rejects_nonempty_target(source, backup_directory, tmp_path):
    backup_store(source.settings, backup_directory)
    (tmp_path / "unrelated").mkdir()
    (tmp_path / "unrelated" / "notes.txt").write_text("text")
    shutil.copytree(backup_directory / "files", tmp_path / "blobs_only" / "files")
    (tmp_path / "blobs_only" / "files" / "owner").unlink()

    for name in ("backup", "unrelated", "blobs_only", "source"):
        with pytest.raises(ConflictError) as raised:
            backup_store(source.settings, tmp_path / name)
        assert raised.value.code == "target_not_empty"
    assert [path.name for path in (tmp_path / "unrelated").iterdir()] == ["notes.txt"]
    assert check_store(Settings(data=backup_directory)).images == 2


def test_backup_reports_damaged_originals_and_continues(source, backup_directory):
    images = get_images_by_key(source, "c").values()
    damaged_name, missing_name = (get_original_name(image.sha256) for image in images)
    source.blob_store.put_blobs({damaged_name: b"corrupt"})
    source.blob_store.delete_blobs([missing_name])

    report = backup_store(source.settings, backup_directory)

    assert not report.is_healthy
    assert {finding.key for finding in report.findings} == {"one", "two"}
    assert (backup_directory / "files" / damaged_name).read_bytes() == b"corrupt"


def test_backup_stays_incomplete_if_target_corrupts_row(source, backup_directory):
    interrupt_backup(source.settings, backup_directory, at_fraction=0)
    with closing(sqlite3.connect(backup_directory / "catalog.sqlite")) as connection:
        connection.execute(
            "CREATE TRIGGER corrupt AFTER INSERT ON images BEGIN UPDATE images SET width=1; END"
        )

    with pytest.raises(ConflictError, match="images did not read back"):
        backup_store(source.settings, backup_directory)
    with pytest.raises(ConflictError, match="has not finished"):
        open_local_engine(backup_directory)


def test_nonexistent_source_is_rejected(tmp_path):
    with pytest.raises(NotFoundError):
        backup_store(Settings(data=tmp_path / "typo"), tmp_path / "backup")
    with pytest.raises(NotFoundError):
        move_store(tmp_path / "typo", Settings(data=tmp_path / "target"))
    assert list(tmp_path.iterdir()) == []
