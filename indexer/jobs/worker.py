"""The worker: threads that lease jobs from the catalog and pass them to their handlers."""

import logging
from collections.abc import Sequence

from indexer.catalog import jobs
from indexer.catalog.database import Catalog
from indexer.errors import ConflictError, StaleExtractionError, UnavailableError, to_client_error
from indexer.jobs.context import JobContext, LeaseLostError
from indexer.jobs.handler import ChunkHandler, JobHandler
from indexer.jobs.leases import RENEWAL_INTERVAL_SECONDS, LeaseManager
from indexer.runtime.periodic_tasks import PeriodicTasks

logger = logging.getLogger(__name__)

_MAX_EXCLUSIVE_JOBS = 3
_CHUNK_POLL_SECONDS = 0.5
_JOB_POLL_SECONDS = 1


class Worker:
    """Any number of workers, in any number of processes, can share one catalog."""

    def __init__(
        self,
        catalog: Catalog,
        tasks: PeriodicTasks,
        leases: LeaseManager,
        chunk_handler: ChunkHandler,
        job_handlers: Sequence[JobHandler],
    ) -> None:
        self._catalog = catalog
        self._tasks = tasks
        self._leases = leases
        self._chunk_handler = chunk_handler
        self._job_handlers = {handler.kind: handler for handler in job_handlers}

    def start_threads(self) -> None:
        for _ in range(self._chunk_handler.thread_count):
            self._tasks.start_task(self._chunk_handler.process_next_chunk, _CHUNK_POLL_SECONDS)
        for _ in range(_MAX_EXCLUSIVE_JOBS):
            self._tasks.start_task(self._run_next_job, _JOB_POLL_SECONDS)
        self._tasks.start_task(
            self._leases.renew_leases, RENEWAL_INTERVAL_SECONDS, is_wakeable=False
        )

    def _run_next_job(self) -> bool:
        with self._catalog.read() as connection:
            job = jobs.find_next_exclusive_job(connection)
        if job is None:
            return False
        with self._leases.create_holder() as holder:
            with self._catalog.write() as connection:
                if not jobs.lease_job(connection, job.id, holder):
                    return True
                job = jobs.get_job_row(connection, job.id)
            self._run_job(JobContext(self._catalog, job, holder, self._tasks.raise_if_stopping))
        return True

    def _run_job(self, context: JobContext) -> None:
        handler = self._job_handlers[context.job.kind]
        try:
            if context.job.lost_leases >= jobs.MAX_LOST_LEASES:
                with context.open_writer() as writer:
                    handler.on_cancel(writer, context.job)
                raise ConflictError("worker_lost", jobs.LOST_WORKER_DETAIL)
            handler.run_job(context)
        except LeaseLostError:
            return
        except Exception as error:
            client_error = to_client_error(error)
            if isinstance(client_error or error, StaleExtractionError | UnavailableError):
                raise  # The job stays unfinished, and is leased again.
            if client_error is None:
                logger.exception("job %d failed", context.job.id)
            context.finish_job("failed", str(client_error or "Internal error. See the server log."))
        else:
            context.finish_job("done")
