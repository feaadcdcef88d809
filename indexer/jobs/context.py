"""The interface through which a handler reads and updates the job that it runs."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from indexer.catalog import collections, jobs
from indexer.catalog.collections import Collection
from indexer.catalog.database import Catalog, Connection
from indexer.catalog.jobs import JobProgress, JobRow, JobState
from indexer.catalog.writer import Writer, open_writer

_REPORT_INTERVAL_SECONDS = 0.5


class LeaseLostError(Exception):
    """The job was cancelled, or another worker has leased it."""


class JobContext:
    def __init__(
        self, catalog: Catalog, job: JobRow, holder: str, raise_if_stopping: Callable[[], None]
    ) -> None:
        self.job = job
        self._catalog = catalog
        self._holder = holder
        self._raise_if_stopping = raise_if_stopping
        self._unsaved_progress = JobProgress()
        self._last_report_time = 0.0

    def read_collection(self) -> Collection:
        return collections.read_collection(self._catalog, self.job.collection)

    def report_progress(self, progress: JobProgress) -> None:
        """Call this often: it raises when the job is cancelled or the worker stops."""
        self._raise_if_stopping()
        self._unsaved_progress = self._unsaved_progress.merge_progress(progress)
        if time.monotonic() - self._last_report_time > _REPORT_INTERVAL_SECONDS:
            with self._catalog.write() as connection:
                self._confirm_lease(connection)

    @contextmanager
    def open_writer(self) -> Iterator[Writer]:
        """Open a transaction that commits only while this worker holds the job's lease."""
        self._raise_if_stopping()
        with open_writer(self._catalog, self.job.collection) as writer:
            self._confirm_lease(writer.connection)
            if self.job.lost_leases:
                jobs.reset_lost_leases(writer.connection, self.job.id)
            yield writer

    def finish_job(self, state: JobState, detail: str | None = None) -> None:
        progress = self._unsaved_progress.merge_progress(JobProgress(detail=detail))
        with self._catalog.write() as connection:
            jobs.finish_job(connection, self.job.id, state, holder=self._holder, progress=progress)

    def _confirm_lease(self, connection: Connection) -> None:
        if not jobs.confirm_lease(connection, self.job.id, self._holder, self._unsaved_progress):
            raise LeaseLostError
        self._unsaved_progress = JobProgress()
        self._last_report_time = time.monotonic()
