"""The `jobs` table: a job's state and progress, and the lease on an exclusive job.

Workers share an ingest job by leasing its items. Every other kind is exclusive: one worker leases
the whole job.
"""

import copy
import time
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from sqlalchemy import (
    ColumnElement,
    Connection,
    Table,
    bindparam,
    case,
    exists,
    insert,
    select,
    update,
)

from indexer.catalog.collections import Collection
from indexer.catalog.database import MAX_ID
from indexer.catalog.schema import jobs, remaining_item_count
from indexer.errors import NotFoundError

JobKind = Literal["ingest", "edit", "describe", "train", "duplicates"]
JobState = Literal["queued", "running", "done", "failed", "cancelled"]

UNFINISHED_STATES: tuple[JobState, ...] = ("queued", "running")
LEASE_SECONDS = 10
MAX_LOST_LEASES = 5
"""Work that is in progress when this many workers die is presumed to be what kills them."""
LOST_WORKER_DETAIL = (
    f"The worker was killed {MAX_LOST_LEASES} times while it ran this, possibly for lack of "
    "memory. Fix the cause, then retry the job."
)


@dataclass(frozen=True, slots=True)
class Job:
    """The user-visible attributes of a job."""

    id: int
    collection: str
    kind: JobKind
    state: JobState
    total: int
    succeeded: int
    skipped: int
    failed: int
    progress: float
    detail: str | None
    created_at: datetime
    finished_at: datetime | None

    @property
    def is_finished(self) -> bool:
        return self.state not in UNFINISHED_STATES


@dataclass(frozen=True, slots=True)
class JobRow:
    """All columns of `jobs` in table order, and the computed `remaining_count`."""

    id: int
    collection_id: int | None
    collection: str
    kind: JobKind
    state: JobState
    version: int
    directory_id: int | None
    options: Any
    total: int
    succeeded: int
    skipped: int
    failed: int
    progress: float
    detail: str | None
    worker: str | None
    leased_until: float
    created_at: float
    finished_at: float | None
    lost_leases: int
    remaining_count: int

    @property
    def is_finished(self) -> bool:
        return self.state not in UNFINISHED_STATES

    def to_job(self) -> Job:
        completed_fraction = (self.total - self.remaining_count) / max(self.total, 1)
        return Job(
            id=self.id,
            collection=self.collection,
            kind=self.kind,
            state=self.state,
            total=self.total,
            succeeded=self.succeeded,
            skipped=self.skipped,
            failed=self.failed,
            progress=1.0 if self.state == "done" else self.progress or completed_fraction,
            detail=self.detail,
            created_at=datetime.fromtimestamp(self.created_at, UTC),
            finished_at=datetime.fromtimestamp(self.finished_at, UTC) if self.finished_at else None,
        )


@dataclass(frozen=True, slots=True)
class JobProgress:
    """A partial update of a job's progress columns. None leaves a column unchanged."""

    total: int | None = None
    succeeded: int | None = None
    skipped: int | None = None
    failed: int | None = None
    progress: float | None = None
    detail: str | None = None
    """An empty string clears the column."""

    def merge_progress(self, newer: JobProgress) -> JobProgress:
        return copy.replace(self, **newer._get_assigned_fields())

    def to_columns(self) -> dict[str, Any]:
        columns = self._get_assigned_fields()
        if self.detail == "":
            columns["detail"] = None
        return columns

    def _get_assigned_fields(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


_NO_PROGRESS = JobProgress()
IS_UNFINISHED = jobs.c.state.in_(UNFINISHED_STATES)
SELECT_JOBS = select(jobs, remaining_item_count)
"""Selects the fields of `JobRow`."""
_SELECT_BY_ID = SELECT_JOBS.where(jobs.c.id == bindparam("id"))


def create_job(
    connection: Connection,
    collection: Collection,
    kind: JobKind,
    *,
    options: Any = None,
    directory_id: int | None = None,
) -> JobRow:
    """Queue a job. `options` is any JSON value."""
    values = {
        "collection_id": collection.id,
        "collection": collection.name,
        "kind": kind,
        "state": "queued",
        "version": collection.version,
        "directory_id": directory_id,
        "options": options,
        "created_at": time.time(),
    }
    statement = insert(jobs).returning(*jobs.c, remaining_item_count)
    return JobRow(*connection.execute(statement, values).one())


def get_job_row(connection: Connection, job_id: int, within: str | None = None) -> JobRow:
    """Return a job. With `within`, the jobs of other collections are reported as not found."""
    row = connection.execute(_SELECT_BY_ID, {"id": min(job_id, MAX_ID)}).first()
    if row is None or within not in (None, row.collection):
        raise NotFoundError("no_such_job", f"There is no job {job_id}.")
    return JobRow(*row)


def list_jobs(
    connection: Connection,
    *,
    collection: str | None,
    state: JobState | None,
    before: int | None,
    limit: int,
) -> list[Job]:
    """List jobs, newest first. `before` is a job id."""
    query = SELECT_JOBS.order_by(jobs.c.id.desc()).limit(limit)
    if collection is not None:
        query = query.where(jobs.c.collection == collection)
    if state is not None:
        query = query.where(jobs.c.state == state)
    if before is not None:
        query = query.where(jobs.c.id < min(before, MAX_ID))
    return [JobRow(*row).to_job() for row in connection.execute(query)]


def list_unfinished_jobs(
    connection: Connection,
    *,
    collection_id: int | None = None,
    kind: JobKind | None = None,
    directory_id: int | None = None,
) -> list[JobRow]:
    """List the queued and running jobs, oldest first."""
    query = SELECT_JOBS.where(IS_UNFINISHED).order_by(jobs.c.id)
    if collection_id is not None:
        query = query.where(jobs.c.collection_id == collection_id)
    if kind is not None:
        query = query.where(jobs.c.kind == kind)
    if directory_id is not None:
        query = query.where(jobs.c.directory_id == directory_id)
    return [JobRow(*row) for row in connection.execute(query)]


def update_progress(connection: Connection, job_id: int, progress: JobProgress) -> None:
    if values := progress.to_columns():
        _update_job(connection, job_id, values)


def mark_running(connection: Connection, job_id: int) -> None:
    """Change the state to running, if it is queued."""
    _update_job(connection, job_id, {"state": "running"}, jobs.c.state == "queued")


def requeue_job(connection: Connection, job_id: int) -> None:
    values = {"state": "queued", "finished_at": None, "detail": None, "lost_leases": 0}
    _update_job(connection, job_id, values)


def renew_request(connection: Connection, job_id: int, version: int, options: Any) -> None:
    _update_job(connection, job_id, {"version": version, "options": options})


def reset_lost_leases(connection: Connection, job_id: int) -> None:
    _update_job(connection, job_id, {"lost_leases": 0})


def count_lost_lease(table: Table) -> ColumnElement[int]:
    """The new `lost_leases` of an available row. A lease that was released has no expiry time."""
    return table.c.lost_leases + case((table.c.leased_until > 0, 1), else_=0)


def finish_job(
    connection: Connection,
    job_id: int,
    state: JobState,
    *,
    holder: str | None = None,
    progress: JobProgress = _NO_PROGRESS,
) -> bool:
    """Return False if the job had already finished, or if `holder` is given and lost the lease."""
    values = {"state": state, "finished_at": time.time(), "worker": None, "leased_until": 0}
    conditions: list[ColumnElement[bool]] = [IS_UNFINISHED]
    if holder is not None:
        conditions.append(jobs.c.worker == holder)
    return _update_job(connection, job_id, progress.to_columns() | values, *conditions)


def find_next_exclusive_job(connection: Connection) -> JobRow | None:
    """Find the oldest exclusive job that is neither leased nor blocked by an earlier job."""
    earlier_jobs = jobs.alias()
    waits_for_ingest = jobs.c.kind.in_(("edit", "duplicates"))
    is_blocked = exists().where(
        earlier_jobs.c.collection_id == jobs.c.collection_id,
        earlier_jobs.c.state.in_(UNFINISHED_STATES),
        earlier_jobs.c.id < jobs.c.id,
        (earlier_jobs.c.kind == jobs.c.kind)
        | ((earlier_jobs.c.kind == "ingest") & waits_for_ingest)
        | ((earlier_jobs.c.kind == "describe") & (jobs.c.kind == "train")),
    )
    query = SELECT_JOBS.where(
        IS_UNFINISHED, jobs.c.kind != "ingest", jobs.c.leased_until < time.time(), ~is_blocked
    )
    row = connection.execute(query.order_by(jobs.c.id).limit(1)).first()
    return JobRow(*row) if row else None


def lease_job(connection: Connection, job_id: int, holder: str) -> bool:
    """Return False if the job has finished, or another holder has leased it."""
    now = time.time()
    values = {"state": "running", "worker": holder, "leased_until": now + LEASE_SECONDS}
    return _update_job(
        connection,
        job_id,
        values | {"lost_leases": count_lost_lease(jobs)},
        IS_UNFINISHED,
        jobs.c.leased_until < now,
    )


def confirm_lease(connection: Connection, job_id: int, holder: str, progress: JobProgress) -> bool:
    """Renew the lease and record `progress`. Return False if `holder` has lost the lease."""
    # Renewed here as well as periodically, because periodic renewal skips locked rows.
    values = {"state": "running", "leased_until": time.time() + LEASE_SECONDS}
    return _update_job(connection, job_id, progress.to_columns() | values, jobs.c.worker == holder)


def _update_job(
    connection: Connection, job_id: int, values: dict[str, Any], *conditions: ColumnElement[bool]
) -> bool:
    statement = update(jobs).where(jobs.c.id == job_id, *conditions).values(values)
    return connection.execute(statement).rowcount > 0
