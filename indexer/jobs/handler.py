"""The protocols that a feature implements for each kind of job. The engine registers them."""

from typing import Protocol

from indexer.catalog.jobs import JobKind, JobRow
from indexer.catalog.writer import Writer
from indexer.jobs.context import JobContext


class JobLifecycle(Protocol):
    """Hooks that run inside the transaction that changes a job's state. Subclass for defaults."""

    kind: JobKind

    def on_cancel(self, writer: Writer, job: JobRow) -> None:
        return None

    def on_retry(self, writer: Writer, job: JobRow) -> bool:
        """Prepare another attempt at a finished job. Return False if nothing can be retried."""
        return job.state != "done" or job.failed > 0


class JobHandler(JobLifecycle, Protocol):
    """Runs an exclusive job, which one worker leases as a whole."""

    def run_job(self, context: JobContext) -> None:
        """Run the job to completion. It may be a second attempt, after a crash or a retry."""


class ChunkHandler(JobLifecycle, Protocol):
    """Runs a shared job, of which any number of threads and workers lease a chunk at a time."""

    thread_count: int

    def process_next_chunk(self) -> bool:
        """Return False if no item is available."""
