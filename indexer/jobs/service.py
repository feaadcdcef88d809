"""Lists, watches, cancels and retries jobs."""

import time
from collections.abc import Callable, Iterator, Sequence

from indexer.catalog import collections, job_items, jobs
from indexer.catalog.database import Catalog
from indexer.catalog.job_items import ItemPage, ItemState
from indexer.catalog.jobs import Job, JobState
from indexer.catalog.writer import Writer, open_writer
from indexer.errors import ConflictError
from indexer.index.manager import IndexManager
from indexer.jobs.handler import JobLifecycle
from indexer.storage.disk_reserve import allow_reserve_use

_POLL_SECONDS = 0.05


class JobService:
    """With `within`, the jobs of every other collection are reported as not found."""

    def __init__(
        self,
        catalog: Catalog,
        indexes: IndexManager,
        handlers: Sequence[JobLifecycle],
        on_job_queued: Callable[[], None],
    ) -> None:
        self._catalog = catalog
        self._indexes = indexes
        self._handlers = {handler.kind: handler for handler in handlers}
        self._on_job_queued = on_job_queued

    def get_job(self, job_id: int, *, within: str | None = None) -> Job:
        """A job is reported as done only after this process's indexes contain its writes."""
        collection = None
        with self._catalog.read() as connection:
            job = jobs.get_job_row(connection, job_id, within).to_job()
            if job.state == "done":
                collection = collections.find_collection(connection, job.collection)
        if collection:
            self._indexes.sync_loaded_indexes(collection)
        return job

    def list_jobs(
        self,
        *,
        collection: str | None = None,
        state: JobState | None = None,
        before: int | None = None,
        limit: int = 50,
    ) -> list[Job]:
        """List jobs, newest first. `before` is a job id."""
        if collection is not None:
            collections.validate_collection_name(collection)
        with self._catalog.read() as connection:
            return jobs.list_jobs(
                connection, collection=collection, state=state, before=before, limit=limit
            )

    def list_items(
        self,
        job_id: int,
        *,
        state: ItemState | None = None,
        cursor: int | None = None,
        limit: int = 100,
        within: str | None = None,
    ) -> ItemPage:
        with self._catalog.read() as connection:
            job = jobs.get_job_row(connection, job_id, within)
            return job_items.list_items(connection, job.id, state=state, after=cursor, limit=limit)

    def watch_job(self, job_id: int) -> Iterator[Job]:
        """Poll the job, and yield each state up to and including the finished one."""
        while not (job := self.get_job(job_id)).is_finished:
            yield job
            time.sleep(_POLL_SECONDS)
        yield job

    def wait_for_job(self, job_id: int) -> Job:
        return next(job for job in self.watch_job(job_id) if job.is_finished)

    @allow_reserve_use()
    def cancel_job(self, job_id: int, *, within: str | None = None) -> Job:
        """Keeps what the job has already committed. A finished job is unchanged."""
        job = self.get_job(job_id, within=within)
        if not job.is_finished:
            with open_writer(self._catalog, job.collection) as writer:
                self.cancel_in_transaction(writer, job.id)
        return self.get_job(job_id)

    def cancel_in_transaction(self, writer: Writer, job_id: int) -> None:
        if jobs.finish_job(writer.connection, job_id, "cancelled"):
            job_items.cancel_items(writer.connection, job_id)
            job = jobs.get_job_row(writer.connection, job_id)
            self._handlers[job.kind].on_cancel(writer, job)

    def retry_job(self, job_id: int, *, within: str | None = None) -> Job:
        """Queue the failed or cancelled work again. Later requests still take precedence."""
        collection_name = self.get_job(job_id, within=within).collection
        with open_writer(self._catalog, collection_name) as writer:
            job = jobs.get_job_row(writer.connection, job_id)
            if not job.is_finished or job.collection_id != writer.collection.id:
                detail = f"Job {job_id} has not finished, or its collection was deleted."
                raise ConflictError("cannot_retry", detail)
            if not self._handlers[job.kind].on_retry(writer, job):
                raise ConflictError("cannot_retry", f"Job {job_id} has nothing to retry.")
            jobs.requeue_job(writer.connection, job.id)
        self._on_job_queued()
        return self.get_job(job_id)
