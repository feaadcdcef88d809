"""Prints the outcome of a job and of its items."""

from collections import Counter
from collections.abc import Iterator

from typer import Exit

from app.cli.exit_handling import ExitCode
from app.cli.job_waiter import JobWaiter
from app.cli.output import format_count, print_json, print_stderr, print_stdout
lazy from app.schemas import jobs as schemas
lazy from indexer.catalog.job_items import Item, ItemState
lazy from indexer.catalog.jobs import Job
lazy from indexer.engine import Engine

_ITEM_BATCH_SIZE = 1000
_ITEM_NOUNS = frozendict(ingest="file", edit="row")


def is_successful(job: Job) -> bool:
    return job.state not in ("failed", "cancelled") and not job.failed


def iterate_items(engine: Engine, job_id: int, state: ItemState | None) -> Iterator[Item]:
    cursor = None
    while True:
        page = engine.jobs.list_items(job_id, state=state, cursor=cursor, limit=_ITEM_BATCH_SIZE)
        yield from page.items
        if page.next_cursor is None:
            return
        cursor = int(page.next_cursor)


def print_job_report(engine: Engine, job: Job, *, as_json: bool) -> None:
    """Print the reason for each failed item to stderr, and the job's outcome to stdout."""
    if job.failed:
        for item in iterate_items(engine, job.id, "failed"):
            print_stderr(f"Failed: {item.file}: {item.detail}")
    if as_json:
        print_json(schemas.Job.model_validate(job))
        return
    if not job.is_finished:
        print_stdout(f"Job {job.id} is {job.state}. Follow it with `pictrace jobs wait {job.id}`.")
        return
    total = format_count(job.total, _ITEM_NOUNS.get(job.kind, "image"))
    counts = f"{job.succeeded:,} succeeded, {job.skipped:,} skipped, {job.failed:,} failed"
    outcome = f" Of {total}, {counts}." if job.total else ""
    print_stdout(f"Job {job.id}: {job.state}.{outcome} {job.detail or ''}".rstrip())
    if job.skipped:
        _print_skipped_items(engine, job)


def complete_job_or_exit(engine: Engine, job: Job, *, no_wait: bool, as_json: bool) -> Job:
    """Return `job` in the state `done`. In any other state, print its report and exit."""
    if not no_wait:
        job = JobWaiter(engine).wait_for_job(job, cancel_on_signal=True)
    if job.state != "done":
        print_job_report(engine, job, as_json=as_json)
        raise Exit(ExitCode.INCOMPLETE if job.is_finished else ExitCode.SUCCESS)
    return job


def _print_skipped_items(engine: Engine, job: Job) -> None:
    reason_counts: Counter[str] = Counter()
    example_files: dict[str, str] = {}
    for item in iterate_items(engine, job.id, "skipped"):
        reason = str(item.code).replace("_", " ")
        reason_counts[reason] += 1
        example_files.setdefault(reason, item.file)
    for reason, count in reason_counts.most_common():
        separator = ", such as" if count > 1 else ":"
        print_stdout(f"  Skipped {count:,} ({reason}){separator} {example_files[reason]}")
    if reason_counts:
        print_stdout(f"  `pictrace jobs items {job.id} --state skipped` lists each reason.")
