"""`check_store` on intact and damaged stores, and the ownership check of the blob store."""

import copy
import os
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from sqlalchemy import delete, update

from indexer.catalog import schema
from indexer.catalog.images import Selection
from indexer.engine import Engine
from indexer.errors import ConflictError, UnavailableError
from indexer.index.snapshots import get_snapshot_path, load_snapshot, save_snapshot
from indexer.maintenance.store_check import check_store
from indexer.settings import Settings
from indexer.storage.blob_store import get_original_name, get_preview_name
from tests.support.engine import (
    add_image,
    get_images_by_key,
    list_blob_hashes,
    search_keys,
    submit_batch,
)
from tests.support.images import encode_image, generate_jpeg


@pytest.fixture
def engine(open_engine, tmp_path):
    """An engine on a store of its own with four images, and no running worker."""
    with open_engine(tmp_path / "store", processes=1) as engine:
        for seed in range(4):
            add_image(engine, "c", seed, key=str(seed), labels=[f"label {seed}"])
        yield engine


@pytest.fixture
def closed_engine(tmp_path):
    """A closed engine whose store is on SQLite and has one image."""
    with Engine(Settings(data=tmp_path / "store", processes=1)) as engine:
        add_image(engine, "c", 1)
    return engine


def run_check(engine, **options):
    """Return the (code, key, repaired) of each finding."""
    report = check_store(engine.settings, **options)
    assert report.is_healthy == all(finding.repaired for finding in report.findings)
    return {(finding.code, finding.key, finding.repaired) for finding in report.findings}


def test_intact_store_in_use_has_no_findings(engine):
    blank = encode_image(np.zeros((1, 1, 3), np.uint8), "PNG")
    job = submit_batch(engine, "c", [("blank.png", blank)])
    engine.start_worker()
    engine.jobs.wait_for_job(job.id)
    engine.indexes.sync_all_indexes()
    engine.indexes.close()
    engine.images.delete_images("c", Selection(key="0"))
    add_image(engine, "c", 7, key="1")
    submit_batch(engine, "c", [("failed.jpg", b"kept for a retry")])

    assert len(list((engine.settings.data / "cache").glob("*.npz"))) == 2
    assert run_check(engine) == set()


def test_derived_data_is_repaired(engine):
    images = get_images_by_key(engine, "c")
    with engine.catalog.write() as connection:
        connection.execute(update(schema.collections).values(image_count=99))
        connection.execute(delete(schema.terms).filter_by(image_id=images["0"].id))
        connection.execute(delete(schema.descriptors).filter_by(image_id=images["1"].id))
        connection.execute(
            update(schema.descriptors).filter_by(image_id=images["2"].id).values(data=b"12")
        )
        connection.execute(delete(schema.changes).filter_by(image_id=images["3"].id))
    engine.blob_store.delete_blobs([get_preview_name(images["0"].sha256)])
    engine.blob_store.put_blobs(
        {
            get_preview_name(images["1"].sha256): generate_jpeg(1)[:900],
            get_preview_name("a" * 64): b"unreferenced",
        }
    )
    expected = {("count_wrong", None), ("terms_wrong", "0"), ("stray_previews", None)}
    expected |= {("descriptors_wrong", key) for key in "123"}
    expected |= {("preview_unsound", key) for key in "01"}

    assert run_check(engine, repair=False) == {(*fault, False) for fault in expected}
    assert run_check(engine) == {(*fault, True) for fault in expected}
    assert run_check(engine) == set()
    assert engine.collections.get_collection("c").image_count == 4
    for key in images:
        options = {"mode": "match", "filter": f'{{"labels": "label {key}"}}'}
        assert search_keys(engine, "c", generate_jpeg(int(key)), **options) == [key]


def test_lost_original_is_reported_until_uploaded_again(engine):
    images = get_images_by_key(engine, "c")
    damaged_hash, missing_hash = images["0"].sha256, images["1"].sha256
    engine.blob_store.put_blobs({get_original_name(damaged_hash): generate_jpeg(0)[::-1]})
    engine.blob_store.delete_blobs(
        [get_original_name(missing_hash), get_preview_name(missing_hash)]
    )

    assert run_check(engine) == {
        ("original_damaged", "0", False),
        ("original_missing", "1", False),
        ("preview_unsound", "1", False),
    }
    add_image(engine, "c", 0, key="0")
    submit_batch(engine, "c", [("any name", generate_jpeg(1))])
    assert run_check(engine) == {("preview_unsound", "1", True)}
    assert get_images_by_key(engine, "c") == images


def test_in_place_files_are_verified_and_not_repaired(open_engine, tmp_path):
    directory = tmp_path / "images"
    directory.mkdir()
    for seed, name in enumerate(("intact", "deleted", "edited", "corrupted")):
        (directory / name).write_bytes(generate_jpeg(seed))
    with open_engine(tmp_path / "store", processes=1) as engine:
        engine.start_worker()
        engine.jobs.wait_for_job(engine.directories.scan_directory("c", directory).id)
        (directory / "deleted").unlink()
        (directory / "edited").write_bytes(generate_jpeg(9))
        stat = (directory / "corrupted").stat()
        (directory / "corrupted").write_bytes(generate_jpeg(3)[::-1])
        os.utime(directory / "corrupted", ns=(stat.st_atime_ns, stat.st_mtime_ns))

        assert run_check(engine) == {
            ("file_missing", "images/deleted", False),
            ("file_changed", "images/edited", False),
            ("file_damaged", "images/corrupted", False),
        }
        assert len(get_images_by_key(engine, "c")) == 4


def test_damaged_or_inconsistent_snapshot_is_deleted(engine):
    engine.indexes.sync_all_indexes()
    collection = engine.collections.get_collection("c")
    engine.indexes.close()
    add_image(engine, "c", 5)
    truncated_path, incomplete_path = (
        get_snapshot_path(engine.settings.data / "cache", collection, config)
        for config in collection.configs
    )
    truncated_path.write_bytes(truncated_path.read_bytes()[:-30])
    snapshot = load_snapshot(incomplete_path)
    save_snapshot(incomplete_path, copy.replace(snapshot, version=collection.version + 1))

    assert run_check(engine) == {("snapshot_wrong", None, True)}
    assert not truncated_path.exists()
    assert not incomplete_path.exists()


def test_unreferenced_originals_are_deleted_only_with_free_strays(engine):
    expected_hashes = list_blob_hashes(engine)
    engine.blob_store.put_blobs({get_original_name("b" * 64): b"newer", "other/a/b": b"unrelated"})

    assert run_check(engine) == {("stray_originals", None, False)}
    original_hashes, _ = list_blob_hashes(engine)
    assert "b" * 64 in original_hashes

    assert run_check(engine, delete_unreferenced_originals=True) == {
        ("stray_originals", None, True)
    }
    assert list_blob_hashes(engine) == expected_hashes
    assert "other/a/b" in engine.blob_store.list_blobs()


@pytest.mark.slow
def test_foreign_catalog_cannot_open_or_delete_blobs(closed_engine, tmp_path):
    settings = closed_engine.settings
    expected_names = set(closed_engine.blob_store.list_blobs())
    Engine(Settings(data=tmp_path / "other")).close()
    shutil.copy(tmp_path / "other" / "catalog.sqlite", settings.data)

    with pytest.raises(ConflictError, match="belong to another catalog"):
        Engine(settings)
    with pytest.raises(ConflictError, match="belong to another catalog"):
        check_store(settings, delete_unreferenced_originals=True)
    (settings.data / "catalog.sqlite").unlink()
    with pytest.raises(ConflictError, match="belong to another catalog"):
        Engine(settings)
    assert run_check(closed_engine, adopt_files=True) == {("stray_originals", None, False)}
    assert set(closed_engine.blob_store.list_blobs()) == expected_names


def test_garbage_collection_stops_when_owner_marker_changes(engine):
    expected_names = set(engine.blob_store.list_blobs())
    engine.images.delete_images("c", Selection(key="0"))
    engine.blob_store.put_blobs({"owner": b"another catalog"})

    with pytest.raises(ConflictError, match="belong to another catalog"):
        engine.collect_garbage()
    assert set(engine.blob_store.list_blobs()) == expected_names


@pytest.mark.slow
def test_catalog_without_blobs_is_rejected_until_adopt_files(closed_engine):
    shutil.rmtree(closed_engine.settings.data / "files")

    with pytest.raises(ConflictError, match="files are not in"):
        Engine(closed_engine.settings)
    assert "original_missing" in {code for code, *_ in run_check(closed_engine, adopt_files=True)}
    Engine(closed_engine.settings).close()


def test_damaged_database_is_reported_and_not_modified(closed_engine):
    catalog_path = closed_engine.settings.data / "catalog.sqlite"
    with closing(sqlite3.connect(catalog_path)) as connection:
        query = "SELECT rootpage FROM sqlite_master WHERE name = 'ix_images_sha256'"
        [(page_number,)] = connection.execute(query)
        [(page_size,)] = connection.execute("PRAGMA page_size")
    with catalog_path.open("r+b") as file:
        file.seek((page_number - 1) * page_size)
        file.write(bytes(page_size))
    expected_content = catalog_path.read_bytes()

    with pytest.raises(UnavailableError) as raised:
        check_store(closed_engine.settings, delete_unreferenced_originals=True)

    assert raised.value.code == "catalog_damaged"
    assert catalog_path.read_bytes() == expected_content
    assert len(list(closed_engine.blob_store.list_blobs())) == 2
