"""Deletes unreferenced blobs, expired jobs and obsolete tombstones."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from indexer.catalog import blob_leases, job_expiry, tombstones
from indexer.catalog.database import Catalog
from indexer.errors import UnavailableError
from indexer.maintenance.ownership import claim_blob_store
from indexer.runtime.periodic_tasks import PeriodicTasks
from indexer.storage.blob_store import BlobStore, get_original_name, get_preview_name
from indexer.storage.disk_reserve import allow_reserve_use

BLOB_COLLECTION_INTERVAL_SECONDS = 5
JOB_EXPIRY_INTERVAL_SECONDS = 3600
JOB_EXPIRY_BATCH_SIZE = 100
SECONDS_PER_DAY = 86_400


class GarbageCollector:
    """Deletes the blobs that no image, job item or lease references."""

    def __init__(self, catalog: Catalog, blob_store: BlobStore) -> None:
        self._catalog = catalog
        self._blob_store = blob_store

    @allow_reserve_use()
    def delete_blob_batch(self) -> bool:
        """Process one batch of expired leases. Returns False if there were none."""
        with self._catalog.read() as connection:
            if not blob_leases.has_expired_leases(connection):
                return False
        # This also detects an object store outage before the write lock is taken.
        claim_blob_store(self._catalog, self._blob_store)
        with self._catalog.write() as connection:
            blob_leases.collect_blobs(connection, self._delete_blobs)
        return True

    def delete_unreferenced_blobs(self) -> None:
        """Process batches until no unreferenced blob is left."""
        while self.delete_blob_batch():
            pass

    def _delete_blobs(self, original_hashes: list[str], preview_hashes: list[str]) -> None:
        names = [*map(get_original_name, original_hashes), *map(get_preview_name, preview_hashes)]
        if names:
            self._blob_store.delete_blobs(names)


@contextmanager
def suspend_blob_collection(catalog: Catalog) -> Iterator[None]:
    """Hold a lease on all blobs, so that no process deletes one during the block."""
    holder = uuid.uuid4().hex
    periodic_tasks = PeriodicTasks()

    @allow_reserve_use()
    def renew_lease() -> None:
        with catalog.write() as connection:
            blob_leases.renew_leases(connection, holder)

    with catalog.write() as connection:
        blob_leases.acquire_leases(connection, holder, [None])
    try:
        periodic_tasks.start_task(renew_lease, blob_leases.LEASE_SECONDS / 12)
        yield
    finally:
        periodic_tasks.stop_tasks()
        with suppress(UnavailableError), catalog.write() as connection:
            blob_leases.release_leases(connection, holder)


@allow_reserve_use()
def delete_expired_jobs(catalog: Catalog, keep_jobs_days: float) -> bool:
    """Delete one batch of finished jobs, and release the uploads kept for their retry.

    Returns False if no job had expired.
    """
    finished_before = time.time() - keep_jobs_days * SECONDS_PER_DAY
    with catalog.write() as connection:
        job_count = job_expiry.delete_finished_jobs(
            connection, finished_before, JOB_EXPIRY_BATCH_SIZE
        )
        tombstones.delete_obsolete_tombstones(connection)
    return job_count > 0
