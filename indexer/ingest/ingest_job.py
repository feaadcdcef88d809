"""The handler of `ingest` jobs, which commits one chunk of items per transaction."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from indexer.catalog import blob_leases, collections, directories, job_items, jobs
from indexer.catalog.database import Catalog
from indexer.catalog.job_items import ItemRow, Outcome
from indexer.catalog.jobs import JobRow
from indexer.catalog.writer import Writer, open_writer
from indexer.errors import ConflictError, InvalidRequestError, NotFoundError, StaleExtractionError
from indexer.ingest.batch_file import BatchFile
from indexer.ingest.directories import finish_scan
from indexer.ingest.outcomes import convert_write_result
from indexer.ingest.pipeline import IngestPipeline, PreparedFile
from indexer.ingest.queued_file import QueuedFile
from indexer.ingest.scanned_file import ScannedFile
from indexer.jobs.handler import ChunkHandler
from indexer.jobs.leases import LeaseManager
from indexer.runtime.process_pool import ProcessLostError, ProcessPool
from indexer.storage.blob_store import BlobStore

_MAX_CHUNK_SIZE = 16


class IngestJobHandler(ChunkHandler):
    kind = "ingest"

    def __init__(
        self,
        catalog: Catalog,
        blob_store: BlobStore,
        pipeline: IngestPipeline,
        job_pool: ProcessPool,
        leases: LeaseManager,
        max_file_bytes: int,
    ) -> None:
        self._catalog = catalog
        self._blob_store = blob_store
        self._pipeline = pipeline
        self._job_pool = job_pool
        self._leases = leases
        self._max_file_bytes = max_file_bytes
        # The extra thread keeps the processes busy while another thread waits for the disk.
        self.thread_count = job_pool.size + 1

    def on_retry(self, writer: Writer, job: JobRow) -> bool:
        return job_items.requeue_file_items(writer.connection, job.id) > 0

    def process_next_chunk(self) -> bool:
        with self._catalog.read() as connection:
            job = job_items.find_next_ingest_job(connection)
        if job is None:
            return False
        chunk_size = max(1, min(_MAX_CHUNK_SIZE, job.remaining_count // (2 * self.thread_count)))
        # NotFoundError means that the collection was deleted, which also cancelled the job.
        with self._leases.create_holder() as holder, suppress(NotFoundError):
            with self._catalog.write() as connection:
                jobs.mark_running(connection, job.id)
                items = job_items.lease_items(connection, job.id, holder, chunk_size)
            files = self._create_files(job, items)
            if any(item.lost_leases >= jobs.MAX_LOST_LEASES for item in items):
                error = ConflictError("worker_lost", jobs.LOST_WORKER_DETAIL)
                self._commit_chunk(job, [PreparedFile(file, error=error) for file in files])
                return True
            self._pipeline.ingest_files(
                job.collection,
                files,
                self._run_in_pool,
                partial(self._commit_chunk, job),
            )
        return True

    def _create_files(self, job: JobRow, items: Sequence[ItemRow]) -> list[QueuedFile]:
        if job.directory_id is None:
            return [BatchFile(job, item, self._blob_store) for item in items]
        with self._catalog.read() as connection:
            directory = directories.find_directory(connection, job.directory_id)
        if directory is None:
            return []  # Deleted with its collection.
        return [
            ScannedFile(job, item, directory, self._run_in_pool, self._max_file_bytes)
            for item in items
        ]

    def _run_in_pool(self, function: Callable[..., Any], *args: object) -> Any:
        try:
            return self._job_pool.run_function(function, *args)
        except ProcessLostError:
            # The process may have been killed externally. Only a second loss fails the file.
            return self._job_pool.run_function(function, *args)

    def _commit_chunk(
        self, job: JobRow, chunk: Sequence[PreparedFile[QueuedFile]]
    ) -> list[QueuedFile]:
        """Commit the images together with their items' outcomes. Return the stale files."""
        results: list[tuple[ItemRow, Outcome]] = []
        stale_files = []
        with open_writer(self._catalog, job.collection, raise_min_read_version=False) as writer:
            connection = writer.connection
            item_ids = [prepared.file.item.id for prepared in chunk]
            queued_ids = job_items.get_queued_ids(connection, item_ids)
            for prepared in chunk:
                if prepared.file.item.id in queued_ids:
                    try:
                        results.append((prepared.file.item, _write_file(writer, prepared)))
                    except StaleExtractionError:
                        stale_files.append(prepared.file)
            succeeded_ids = {item.id for item, outcome in results if outcome.state == "succeeded"}
            unused_previews = [
                prepared.sha256
                for prepared in chunk
                if prepared.extraction and prepared.file.item.id not in succeeded_ids
            ]
            blob_leases.mark_unreferenced(connection, unused_previews)
            if results and job_items.complete_items(connection, job.id, results) == 0:
                _finish_job(writer, job)
        return stale_files


def _write_file(writer: Writer, prepared: PreparedFile[QueuedFile]) -> Outcome:
    if prepared.error:
        return prepared.file.record_failure(writer.connection, prepared.error)
    try:
        return convert_write_result(prepared.write_image(writer))
    except InvalidRequestError as error:
        return prepared.file.record_failure(writer.connection, error)


def _finish_job(writer: Writer, job: JobRow) -> None:
    collection = writer.collection
    jobs.finish_job(writer.connection, job.id, "done")
    collections.set_min_read_version(writer.connection, collection.id, collection.version)
    if job.directory_id is not None:
        finish_scan(writer, job.id, job.directory_id)
