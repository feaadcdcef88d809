"""Owns this process's indexes: loads them on demand, syncs them, and runs their compaction."""

import logging
import threading
from pathlib import Path

from descriptors.extractor import DescriptorConfig
from indexer.catalog import collections
from indexer.catalog.collections import Collection
from indexer.catalog.database import Catalog
from indexer.errors import UnavailableError
from indexer.index.base import Index
from indexer.index.keypoints import KeypointIndex
from indexer.index.reader import IndexReader
from indexer.index.snapshots import get_snapshot_path
from indexer.index.vectors import VectorIndex
from indexer.runtime.periodic_tasks import PeriodicTasks
from indexer.storage.atomic_files import delete_stale_partial_files

logger = logging.getLogger(__name__)

_SYNC_INTERVAL_SECONDS = 0.25
_COMPACTION_INTERVAL_SECONDS = 3


class IndexManager:
    """An index is loaded on first use, and brought up to date in the thread that requests it."""

    def __init__(self, catalog: Catalog, cache_directory: Path) -> None:
        self._catalog = catalog
        self._cache_directory = cache_directory
        self._readers: dict[tuple[str, DescriptorConfig], IndexReader] = {}
        self._lock = threading.Lock()
        self._tasks = PeriodicTasks()

    def get_index(self, collection: Collection, config: DescriptorConfig) -> Index:
        """Return the index of `config`, with all writes up to at least `collection.version`."""
        return self._get_reader(collection, config).sync_to_version(collection.version)

    def get_keypoint_index(self, collection: Collection, config: DescriptorConfig) -> KeypointIndex:
        index = self.get_index(collection, config)
        assert isinstance(index, KeypointIndex)
        return index

    def get_vector_index(self, collection: Collection, config: DescriptorConfig) -> VectorIndex:
        index = self.get_index(collection, config)
        assert isinstance(index, VectorIndex)
        return index

    def sync_loaded_indexes(self, collection: Collection) -> None:
        """Bring the collection's indexes up to date, except those that are not loaded."""
        for config in collection.settings.configs:
            if reader := self._readers.get((collection.uuid, config)):
                reader.sync_to_version(collection.version)

    def start_background_sync(self) -> None:
        """Keep every index loaded and up to date, so that searches rarely replay the log."""
        self._tasks.start_task(self.sync_all_indexes, _SYNC_INTERVAL_SECONDS)
        self._tasks.start_task(self.run_compaction, _COMPACTION_INTERVAL_SECONDS, is_wakeable=False)

    def wake_sync(self) -> None:
        self._tasks.wake_tasks()

    def sync_all_indexes(self) -> None:
        """Load and update every collection's indexes, and drop those that are no longer used."""
        unused_keys = set(self._readers)
        for collection in self._list_collections():
            for config in collection.configs:
                self.get_index(collection, config)
                unused_keys.discard((collection.uuid, config))
        with self._lock:
            for key in unused_keys:
                self._readers.pop(key, None)

    def run_compaction(self) -> None:
        """Rebuild and snapshot the indexes that are due, and delete unused snapshots."""
        for reader in list(self._readers.values()):
            if reader.index.needs_rebuild:
                reader.rebuild_index()
            if reader.is_snapshot_due:
                reader.save_snapshot_if_stale()
        unused_paths = set(self._cache_directory.glob("*.npz"))
        for collection in self._list_collections():
            for config in collection.configs:
                unused_paths.discard(get_snapshot_path(self._cache_directory, collection, config))
        for path in unused_paths:
            path.unlink(missing_ok=True)
        delete_stale_partial_files(self._cache_directory)

    def close(self) -> None:
        self._tasks.stop_tasks()
        for reader in list(self._readers.values()):
            try:
                reader.save_snapshot_if_stale()
            except (UnavailableError, OSError) as error:
                logger.warning(
                    "cannot save an index snapshot (%s); the next start replays the change log",
                    error,
                )

    def _list_collections(self) -> list[Collection]:
        with self._catalog.read() as connection:
            return collections.list_collections(connection)

    def _get_reader(self, collection: Collection, config: DescriptorConfig) -> IndexReader:
        key = collection.uuid, config
        with self._lock:
            if key not in self._readers:
                self._readers[key] = IndexReader(
                    self._catalog,
                    self._cache_directory,
                    collection,
                    config,
                    self._tasks.raise_if_stopping,
                )
            return self._readers[key]
