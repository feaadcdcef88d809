"""Snapshot validation and compaction, through the engine."""

import shutil

import pytest

from indexer.catalog.database import CATALOG_FILENAME
from indexer.catalog.images import Selection
from indexer.engine import Engine
from indexer.settings import Settings
from tests.support.engine import add_image, search_keys, submit_batch
from tests.support.images import generate_jpeg

pytestmark = pytest.mark.slow


def test_snapshot_newer_than_restored_catalog_is_discarded(tmp_path):
    settings = Settings(data=tmp_path, processes=1)
    catalog_path, backup_path = tmp_path / CATALOG_FILENAME, tmp_path / "backup"
    with Engine(settings) as engine:
        add_image(engine, "c", 1, key="before-backup")
    shutil.copy(catalog_path, backup_path)
    with Engine(settings) as engine:
        engine.images.delete_images("c", Selection(key="before-backup"))
        add_image(engine, "c", 2, key="after-backup")
        assert search_keys(engine, "c", generate_jpeg(1)) == ["after-backup"]
    shutil.copy(backup_path, catalog_path)

    with Engine(settings) as engine:
        # These writes advance the catalog past the snapshot's version before an index is loaded.
        for key in "abc":
            add_image(engine, "c", 3, key=key)
        assert search_keys(engine, "c", generate_jpeg(1), mode="match") == ["before-backup"]


def test_compaction_removes_deleted_rows(open_engine, tmp_path):
    with open_engine(tmp_path) as engine:
        engine.start_worker()
        files = [(f"{n}.jpg", generate_jpeg(n % 3)) for n in range(300)]
        engine.jobs.wait_for_job(submit_batch(engine, "c", files).id)
        assert len(search_keys(engine, "c", generate_jpeg(1), mode="match", limit=1000)) == 100
        selection = Selection(filter='{"name": {"not": {"in": ["1.jpg", "2.jpg"]}}}')
        engine.images.delete_images("c", selection)

        engine.indexes.sync_all_indexes()
        engine.indexes.run_compaction()

        collection = engine.collections.get_collection("c")
        indexes = [engine.indexes.get_index(collection, config) for config in collection.configs]
        assert [len(index.id_map) for index in indexes] == [2, 2]
        assert len(search_keys(engine, "c", generate_jpeg(1), mode="match")) == 1
