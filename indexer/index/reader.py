"""Keeps one index up to date with the change log, and saves and restores its snapshot."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from descriptors.extractor import DescriptorConfig
from indexer.catalog import change_log, snapshot_tokens, stored_descriptors
from indexer.catalog.change_log import LogPosition
from indexer.catalog.collections import Collection
from indexer.catalog.database import MAX_ID, Catalog
from indexer.index.base import Index
from indexer.index.deserialization import deserialize_intact
from indexer.index.factory import create_index
from indexer.index.snapshots import Snapshot, get_snapshot_path, load_snapshot, save_snapshot
from indexer.models import PageDescriptor

logger = logging.getLogger(__name__)

_REPLAY_BATCH_SIZE = 128
_SNAPSHOT_IDLE_SECONDS = 20
_MAX_SNAPSHOT_INTERVAL_SECONDS = 900
_NOT_LOADED = -1


class SnapshotContents(NamedTuple):
    version: int
    image_ids: NDArray[np.int64]
    """The images that are not deleted, sorted and unique."""


class _RestoredIndex(NamedTuple):
    version: int
    search_index: Index


def read_snapshot_contents(
    catalog: Catalog, collection: Collection, config: DescriptorConfig, path: Path
) -> SnapshotContents | None:
    """List the images in the snapshot at `path`. Returns None if a reader would discard it."""
    restored = _restore_index(catalog, collection, config, path)
    if restored is None:
        return None
    id_map = restored.search_index.id_map
    return SnapshotContents(restored.version, np.unique(id_map.image_ids[id_map.is_live]))


def _restore_index(
    catalog: Catalog, collection: Collection, config: DescriptorConfig, path: Path
) -> _RestoredIndex | None:
    """Return None if the snapshot is missing, corrupt, or from another history of the catalog."""
    snapshot = load_snapshot(path)
    if snapshot is None or snapshot.collection_uuid != collection.uuid:
        return None
    with catalog.read() as connection:
        if not snapshot_tokens.is_token_known(connection, collection.id, snapshot.token):
            return None
    index = create_index(config)
    try:
        index.restore_arrays(snapshot.arrays)
    except (KeyError, ValueError, RuntimeError) as error:
        logger.warning(
            "snapshot %s has incompatible arrays (%r); the index will be rebuilt", path.name, error
        )
        return None
    return _RestoredIndex(snapshot.version, index)


class IndexReader:
    """The index of one collection and config.

    `raise_if_stopping` is called before each batch of the change log, to abort a long replay.
    """

    def __init__(
        self,
        catalog: Catalog,
        cache_directory: Path,
        collection: Collection,
        config: DescriptorConfig,
        raise_if_stopping: Callable[[], None],
    ) -> None:
        self._catalog = catalog
        self._collection = collection
        self._config = config
        self._raise_if_stopping = raise_if_stopping
        self._snapshot_path = get_snapshot_path(cache_directory, collection, config)
        self._write_lock = threading.Lock()
        self.index = create_index(config)
        self._version = _NOT_LOADED
        self._updating_indexes: WeakSet[Index] = WeakSet()
        self._unsaved_change_count = 0
        self._changed_at = self._saved_at = time.monotonic()

    def sync_to_version(self, version: int) -> Index:
        """Return the index once it includes all changes up to at least `version`."""
        if self._version < version:
            with self._write_lock:
                if self._version == _NOT_LOADED or self._is_inconsistent:
                    self._restore_snapshot()
                if self._version < version:
                    self._version = max(version, self._replay_changes(self.index, self._version))
        return self.index

    def rebuild_index(self) -> None:
        """Fill a new index while the current one serves searches, then replace it."""
        started_at = time.monotonic()
        replacement = self.index.create_replacement(self._sample_descriptors)
        version = self._replay_changes(replacement, 0)
        with self._write_lock:
            version = self._replay_changes(replacement, version)
            self.index, self._version = replacement, max(self._version, version)
            self._unsaved_change_count += 1
        logger.info("rebuilt %s in %.1f s", self._snapshot_path.stem, time.monotonic() - started_at)

    @property
    def is_snapshot_due(self) -> bool:
        """Whether the snapshot is stale, and writes have paused or the interval has elapsed."""
        now = time.monotonic()
        is_idle = now - self._changed_at > _SNAPSHOT_IDLE_SECONDS
        is_overdue = now - self._saved_at > _MAX_SNAPSHOT_INTERVAL_SECONDS
        return self._is_snapshot_stale and (is_idle or is_overdue)

    def save_snapshot_if_stale(self) -> None:
        with self._write_lock:
            if not self._is_snapshot_stale:
                return
            version, saved_change_count = self._version, self._unsaved_change_count
            arrays = self.index.to_arrays()
            # Set before writing, so that a failed write is retried only after a delay.
            self._changed_at = self._saved_at = time.monotonic()
        with self._catalog.write() as connection:
            token = snapshot_tokens.issue_token(connection, self._collection.id)
        save_snapshot(self._snapshot_path, Snapshot(self._collection.uuid, version, token, arrays))
        with self._write_lock:
            self._unsaved_change_count -= saved_change_count

    @property
    def _is_snapshot_stale(self) -> bool:
        """Whether a restart would replay enough changes to justify rewriting the snapshot."""
        has_changes = self._unsaved_change_count > len(self.index.id_map) // 200
        return self._version > 0 and has_changes and not self._is_inconsistent

    @property
    def _is_inconsistent(self) -> bool:
        """Whether an exception, such as Ctrl-C, interrupted an update. Requires the write lock."""
        return self.index in self._updating_indexes

    def _restore_snapshot(self) -> None:
        path = self._snapshot_path
        restored = _restore_index(self._catalog, self._collection, self._config, path)
        if restored is None:
            path.unlink(missing_ok=True)
            restored = _RestoredIndex(0, create_index(self._config))
        # Searches read the version without the lock, so it must never be ahead of the index.
        self._version = _NOT_LOADED
        self.index = restored.search_index
        self._version = restored.version

    def _sample_descriptors(self, count: int) -> list[PageDescriptor]:
        with self._catalog.read() as connection:
            descriptors = stored_descriptors.sample_descriptors(
                connection, self._collection.id, self._config.descriptor_id, count
            )
        return self._select_intact(descriptors)

    def _select_intact(self, descriptors: list[PageDescriptor]) -> list[PageDescriptor]:
        return [each for each in descriptors if deserialize_intact(self._config, [each])]

    def _replay_changes(self, index: Index, after_version: int) -> int:
        """Apply all logged changes after `after_version` to `index`. Returns the last version."""
        position = LogPosition(after_version, MAX_ID)
        descriptor_id = self._config.descriptor_id
        while True:
            self._raise_if_stopping()
            with self._catalog.read() as connection:
                changes = change_log.list_changes(
                    connection, self._collection.id, descriptor_id, position, _REPLAY_BATCH_SIZE
                )
                image_ids = [change.image_id for change in changes]
                descriptors = stored_descriptors.get_image_descriptors(
                    connection, descriptor_id, image_ids
                )
            if changes:
                self._updating_indexes.add(index)
                index.apply_changes(image_ids, self._select_intact(descriptors))
                self._updating_indexes.remove(index)
                position = changes[-1]
                self._unsaved_change_count += len(changes)
                self._changed_at = time.monotonic()
            if len(changes) < _REPLAY_BATCH_SIZE:
                return position.version
