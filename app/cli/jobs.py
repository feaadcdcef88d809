"""`pictrace jobs`: lists, waits for, cancels and retries jobs."""

from typing import Annotated, Literal

from typer import Argument, Exit, Option

from app.cli.exit_handling import ExitCode
from app.cli.groups import create_command_group
from app.cli.housekeeping import save_index_snapshots
from app.cli.job_reports import is_successful, iterate_items, print_job_report
from app.cli.job_waiter import JobWaiter
from app.cli.opening import open_engine
from app.cli.options import DataOption, JsonOption, NoWaitOption
from app.cli.output import format_local_time, format_percent, print_json, print_stderr, print_table
lazy from app.schemas import jobs as schemas
lazy from indexer.catalog.jobs import Job
lazy from indexer.engine import Engine

JobState = Literal["queued", "running", "done", "failed", "cancelled"]
ItemState = Literal["queued", "succeeded", "skipped", "failed"]
JobIdArgument = Annotated[
    int, Argument(metavar="ID", min=1, help="A job id, as listed by `pictrace jobs`.")
]
JobCollectionOption = Annotated[
    str | None, Option("--collection", "-c", metavar="NAME", help="Only this collection's jobs.")
]

cli = create_command_group("List, follow, cancel and retry jobs.", default="list")


@cli.command("list")
def list_jobs(
    state: Annotated[JobState | None, Option(help="Only jobs in this state.")] = None,
    limit: Annotated[
        int, Option("--limit", "-n", metavar="N", min=1, max=100_000, help="Jobs to show.")
    ] = 20,
    cursor: Annotated[
        int | None, Option(metavar="ID", min=0, help="Only jobs with a lower id.")
    ] = None,
    collection: JobCollectionOption = None,
    data_directory: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """List jobs, newest first. This is the default."""
    with open_engine(data_directory) as engine:
        jobs = engine.jobs.list_jobs(
            collection=collection, state=state, before=cursor, limit=limit + 1
        )
    next_cursor = str(jobs[limit - 1].id) if len(jobs) > limit else None
    jobs = jobs[:limit]
    if as_json:
        print_json(schemas.JobPage.model_validate({"jobs": jobs, "next_cursor": next_cursor}))
    elif jobs:
        header = "Id", "Queued at", "Collection", "Kind", "State", "Progress"
        print_table((*header, "Succeeded", "Skipped", "Failed", "Detail"), map(_format_row, jobs))
    else:
        print_stderr("There are no jobs to show.")


@cli.command("items")
def list_items(
    job_id: JobIdArgument,
    state: Annotated[ItemState | None, Option(help="Only files in this state.")] = None,
    collection: JobCollectionOption = None,
    data_directory: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the outcome of each file of a job."""
    with open_engine(data_directory) as engine:
        job = engine.jobs.get_job(job_id, within=collection)
        items = list(iterate_items(engine, job.id, state))
    if as_json:
        print_json(schemas.ItemPage.model_validate({"items": items, "next_cursor": None}))
    elif items:
        rows = ((item.state, item.file, item.detail or item.code) for item in items)
        print_table(("State", "File", "Outcome"), rows)
    else:
        print_stderr("There are no files to show.")


@cli.command("wait")
def wait_for_job(
    job_id: JobIdArgument,
    collection: JobCollectionOption = None,
    data_directory: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Wait for a job to finish, and run it if no worker is running."""
    with open_engine(data_directory) as engine:
        _wait_and_report(engine, engine.jobs.get_job(job_id, within=collection), as_json=as_json)


@cli.command("cancel")
def cancel_job(
    job_id: JobIdArgument,
    collection: JobCollectionOption = None,
    data_directory: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Cancel a job. What it has already stored is kept."""
    with open_engine(data_directory) as engine:
        print_job_report(engine, engine.jobs.cancel_job(job_id, within=collection), as_json=as_json)


@cli.command("retry")
def retry_job(
    job_id: JobIdArgument,
    no_wait: NoWaitOption = False,
    collection: JobCollectionOption = None,
    data_directory: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Queue a job's failed or cancelled work again."""
    with open_engine(data_directory) as engine:
        job = engine.jobs.retry_job(job_id, within=collection)
        if no_wait:
            print_job_report(engine, job, as_json=as_json)
        else:
            _wait_and_report(engine, job, as_json=as_json)


def _wait_and_report(engine: Engine, job: Job, *, as_json: bool) -> None:
    was_finished = job.is_finished
    job = JobWaiter(engine).wait_for_job(job)
    print_job_report(engine, job, as_json=as_json)
    if not was_finished and job.state == "done" and job.kind in ("ingest", "describe"):
        save_index_snapshots(engine, job.collection)
    if not is_successful(job):
        raise Exit(ExitCode.INCOMPLETE)


def _format_row(job: Job) -> tuple[object, ...]:
    return (
        job.id,
        format_local_time(job.created_at),
        job.collection,
        job.kind,
        job.state,
        format_percent(job.progress),
        job.succeeded,
        job.skipped,
        job.failed,
        job.detail,
    )
