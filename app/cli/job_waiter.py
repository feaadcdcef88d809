"""Waits for a job, and does a worker's or server's follow-up work if none is running."""

import math
import time

from app.cli.exit_handling import SignalExit
from app.cli.output import print_stderr
from app.cli.process_locks import is_process_running
from app.cli.progress import show_progress_bar
lazy from indexer.catalog.jobs import Job
lazy from indexer.engine import Engine

_PROGRESS_TITLES = frozendict(
    ingest="Indexing",
    edit="Applying the manifest",
    describe="Extracting features",
    train="Training",
    duplicates="Finding duplicates",
)
_WORKER_CHECK_INTERVAL_SECONDS = 1


class JobWaiter:
    """Leaves jobs to a running worker, whose pools are warm. Without one, starts its own."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._can_start_worker = engine.settings.worker
        self._last_check_time = -math.inf

    def wait_for_job(self, job: Job, *, cancel_on_signal: bool = False) -> Job:
        """Show progress until `job` finishes, and return its final state."""
        job_service = self._engine.jobs
        try:
            with show_progress_bar(_PROGRESS_TITLES[job.kind]) as report_progress:
                for current in job_service.watch_job(job.id):
                    if not current.is_finished:
                        self._ensure_worker()
                    processed_count = current.succeeded + current.skipped + current.failed
                    note = f"{processed_count:,} of {current.total:,}" if current.total else ""
                    report_progress(current.progress, note)
        except SignalExit:
            if cancel_on_signal:
                print_stderr(f"Stopped. Job {job.id} is {job_service.cancel_job(job.id).state}.")
            else:
                print_stderr(f"Stopped. Run the command again to resume job {job.id}.")
            raise
        return current

    def _ensure_worker(self) -> None:
        now = time.monotonic()
        if self._can_start_worker and now - self._last_check_time > _WORKER_CHECK_INTERVAL_SECONDS:
            self._last_check_time = now
            if not is_process_running("worker", self._engine.settings.data):
                self._can_start_worker = False
                self._engine.start_worker()
