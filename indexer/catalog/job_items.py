"""The `job_items` table: one row per file of a job, leased to a worker until it has an outcome."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any, Literal, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    bindparam,
    exists,
    func,
    insert,
    or_,
    select,
    update,
)

from indexer.catalog import blob_leases, jobs, schema
from indexer.catalog.collections import Collection
from indexer.catalog.database import MAX_BOUND_VALUES, MAX_ID
from indexer.catalog.edits import Edit
from indexer.catalog.jobs import JobKind, JobProgress, JobRow
from indexer.catalog.schema import job_items, remaining_item_count
from indexer.catalog.validation import sanitize_text

ItemState = Literal["queued", "succeeded", "skipped", "failed"]

# Each has a counter column in `jobs`.
_COMPLETED_STATES: tuple[ItemState, ...] = ("succeeded", "skipped", "failed")


class Outcome(NamedTuple):
    state: ItemState
    code: str | None = None
    detail: str | None = None
    image_id: int | None = None


_QUEUED_OUTCOME = Outcome("queued")


@dataclass
class NewItem:
    """An item to insert. Each field except `outcome` is a column."""

    file: str
    outcome: Outcome = _QUEUED_OUTCOME
    key: str | None = None
    labels: Sequence[str] | None = None
    metadata: Mapping[str, Any] | None = None
    sha256: str | None = None
    path: bytes | None = None
    size: int | None = None
    mtime_ns: int | None = None
    metadata_text: Mapping[str, str] | None = None
    add_labels: Sequence[str] | None = None
    remove_labels: Sequence[str] | None = None


@dataclass(frozen=True, slots=True)
class ItemRow:
    """All columns of `job_items`, in table order."""

    id: int
    job_id: int
    file: str
    state: ItemState
    code: str | None
    detail: str | None
    image_id: int | None
    key: str | None
    labels: list[str] | None
    metadata: dict[str, Any] | None
    sha256: str | None
    path: bytes | None
    size: int | None
    mtime_ns: int | None
    worker: str | None
    leased_until: float
    metadata_text: dict[str, str] | None
    add_labels: list[str] | None
    remove_labels: list[str] | None
    lost_leases: int

    def to_edit(self) -> Edit:
        added, removed = self.add_labels or (), self.remove_labels or ()
        return Edit(self.labels, added, removed, self.metadata, self.metadata_text)


@dataclass(frozen=True, slots=True)
class Item:
    """The user-visible outcome of one file."""

    file: str
    key: str | None
    state: ItemState
    code: str | None
    detail: str | None
    image_id: int | None


@dataclass(frozen=True, slots=True)
class ItemPage:
    items: list[Item]
    next_cursor: str | None


_UNLEASED_COLUMNS: dict[str, Any] = {"worker": None, "leased_until": 0}
_IS_QUEUED = job_items.c.state == "queued"
_IS_RETRYABLE = (job_items.c.state == "failed") | (job_items.c.code == "cancelled")
_HAS_FILE = job_items.c.sha256.is_not(None) | (
    job_items.c.key.is_not(None) & (job_items.c.size >= 0)
)
_IS_AVAILABLE = _IS_QUEUED & (job_items.c.leased_until < bindparam("now"))
# Shortest job first, so that a small upload does not wait for a large archive.
_SELECT_NEXT_INGEST_JOB = (
    jobs.SELECT_JOBS.where(
        jobs.IS_UNFINISHED,
        schema.jobs.c.kind == "ingest",
        exists().where(job_items.c.job_id == schema.jobs.c.id, _IS_AVAILABLE),
    )
    .order_by(remaining_item_count, schema.jobs.c.id)
    .limit(1)
)
_SELECT_AVAILABLE = (
    select(job_items)
    .where(job_items.c.job_id == bindparam("job_id"), _IS_AVAILABLE)
    .order_by(job_items.c.id)
    .limit(bindparam("limit"))
    .with_for_update(skip_locked=True)
)
_UPDATE_ITEM = update(job_items).where(job_items.c.id == bindparam("item_id"))


def create_job_with_items(
    connection: Connection,
    collection: Collection,
    kind: JobKind,
    new_items: Iterable[NewItem],
    *,
    directory_id: int | None = None,
) -> JobRow:
    """Queue a job. If no item is queued, the job is created as done."""
    job = jobs.create_job(connection, collection, kind, directory_id=directory_id)
    state_counts: Counter[ItemState] = Counter()
    for batch in batched(new_items, MAX_BOUND_VALUES, strict=False):
        connection.execute(insert(job_items), [_get_item_columns(job.id, item) for item in batch])
        state_counts.update(item.outcome.state for item in batch)
    _set_counters(connection, job.id, state_counts)
    if not state_counts["queued"]:
        jobs.finish_job(connection, job.id, "done")
    return jobs.get_job_row(connection, job.id)


def find_next_ingest_job(connection: Connection) -> JobRow | None:
    row = connection.execute(_SELECT_NEXT_INGEST_JOB, {"now": time.time()}).first()
    return JobRow(*row) if row else None


def list_available_items(connection: Connection, job_id: int, limit: int) -> list[ItemRow]:
    """List and lock items that are queued and not leased."""
    parameters = {"job_id": job_id, "now": time.time(), "limit": limit}
    return [ItemRow(*row) for row in connection.execute(_SELECT_AVAILABLE, parameters)]


def lease_items(connection: Connection, job_id: int, holder: str, limit: int) -> list[ItemRow]:
    """An item that has lost two workers is leased alone, so that its chunk is not blamed too."""
    items = list_available_items(connection, job_id, limit)
    if any(item.lost_leases and item.leased_until for item in items):
        items = items[:1]
    statement = update(job_items).where(job_items.c.id.in_([item.id for item in items]))
    statement = statement.values(
        worker=holder,
        leased_until=time.time() + jobs.LEASE_SECONDS,
        lost_leases=jobs.count_lost_lease(job_items),
    )
    rows: Iterable[Any] = connection.execute(statement.returning(job_items))
    return sorted((ItemRow(*row) for row in rows), key=lambda item: item.id)


def get_queued_ids(connection: Connection, ids: Sequence[int]) -> set[int]:
    query = select(job_items.c.id, job_items.c.state).where(job_items.c.id.in_(ids))
    return {row.id for row in connection.execute(query) if row.state == "queued"}


def list_queued_items(connection: Connection, job_id: int) -> list[ItemRow]:
    query = select(job_items).where(job_items.c.job_id == job_id, _IS_QUEUED)
    return [ItemRow(*row) for row in connection.execute(query.order_by(job_items.c.id))]


def list_unwritten_files(
    connection: Connection, collection_id: int, key: str | None, hashes: Sequence[str] | None
) -> list[tuple[ItemRow, int]]:
    """List the files that are queued or can be retried, with their job's version, oldest first.

    `key` omits the files that have another key. `hashes` omits those with other content.
    """
    job = schema.jobs.c
    has_unwritten_items = job.succeeded < job.total
    query = select(job_items, job.version).join(schema.jobs, job.id == job_items.c.job_id)
    query = query.where(job.collection_id == collection_id, job.kind == "ingest")
    query = query.where(has_unwritten_items, _HAS_FILE, _IS_QUEUED | _IS_RETRYABLE)
    query = query.where(job_items.c.state.in_(("queued", "skipped", "failed")))  # For the index.
    if key is not None:
        query = query.where(func.coalesce(job_items.c.key, key) == key)
    queries = [query]
    if hashes is not None:
        batches = batched(set(hashes), MAX_BOUND_VALUES, strict=False)
        queries = [query.where(job_items.c.sha256.in_(batch)) for batch in batches]
    rows = [row for query in queries for row in connection.execute(query)]
    return [(ItemRow(*row[:-1]), row.version) for row in sorted(rows, key=lambda row: row.id)]


def complete_items(
    connection: Connection, job_id: int, results: Sequence[tuple[ItemRow, Outcome]]
) -> int:
    """Record the outcomes of queued items, and return the job's remaining item count."""
    if results:
        rows = []
        for item, outcome in results:
            # A failed item keeps its upload for a retry.
            sha256 = item.sha256 if outcome.state == "failed" else None
            columns = _get_outcome_columns(outcome) | _UNLEASED_COLUMNS
            rows.append(columns | {"item_id": item.id, "sha256": sha256})
        connection.execute(_UPDATE_ITEM, rows)
        blob_leases.mark_unreferenced(
            connection, (item.sha256 for item, _ in results if item.sha256)
        )
    state_counts = Counter(outcome.state for _, outcome in results)
    counters = {state: schema.jobs.c[state] + state_counts[state] for state in _COMPLETED_STATES}
    statement = update(schema.jobs).filter_by(id=job_id).values(counters)
    return connection.execute(statement.returning(remaining_item_count)).scalar_one()


def cancel_items(connection: Connection, job_id: int) -> None:
    detail = "The job was cancelled. Retry the job to process this file."
    values = _get_outcome_columns(Outcome("skipped", "cancelled", detail)) | _UNLEASED_COLUMNS
    statement = update(job_items).where(job_items.c.job_id == job_id, _IS_QUEUED)
    if connection.execute(statement.values(values)).rowcount:
        _recount_items(connection, job_id)


def requeue_file_items(connection: Connection, job_id: int) -> int:
    """Requeue the failed and cancelled items that have an upload or a readable file."""
    return _requeue_items(connection, job_id, _HAS_FILE)


def requeue_edit_items(connection: Connection, job_id: int) -> int:
    """Requeue the failed and cancelled items that have labels or metadata to apply."""
    columns = job_items.c["labels", "add_labels", "remove_labels", "metadata"]
    has_edit = or_(*(column.is_not(None) for column in columns))
    return _requeue_items(connection, job_id, has_edit)


def list_items(
    connection: Connection, job_id: int, *, state: ItemState | None, after: int | None, limit: int
) -> ItemPage:
    query = select(job_items).where(
        job_items.c.job_id == job_id, job_items.c.id > min(after or 0, MAX_ID)
    )
    if state:
        query = query.filter_by(state=state)
    rows = connection.execute(query.order_by(job_items.c.id).limit(limit + 1)).all()
    items = [
        Item(row.file, row.key, row.state, row.code, row.detail, row.image_id)
        for row in rows[:limit]
    ]
    next_cursor = str(rows[limit - 1].id) if len(rows) > limit else None
    return ItemPage(items, next_cursor)


def _requeue_items(connection: Connection, job_id: int, is_retryable: ColumnElement[bool]) -> int:
    statement = update(job_items).where(
        job_items.c.job_id == job_id,
        _IS_RETRYABLE,
        is_retryable,
    )
    values = _get_outcome_columns(_QUEUED_OUTCOME) | {"lost_leases": 0}
    result = connection.execute(statement.values(values))
    _recount_items(connection, job_id)
    return result.rowcount


def _get_item_columns(job_id: int, item: NewItem) -> dict[str, Any]:
    columns = vars(item) | _get_outcome_columns(item.outcome)
    del columns["outcome"]
    return columns | {"job_id": job_id, "file": sanitize_text(item.file)}


def _get_outcome_columns(outcome: Outcome) -> dict[str, Any]:
    return outcome._asdict() | {"detail": outcome.detail and sanitize_text(outcome.detail)}


def _recount_items(connection: Connection, job_id: int) -> None:
    query = select(job_items.c.state, func.count()).filter_by(job_id=job_id)
    rows = connection.execute(query.group_by(job_items.c.state)).all()
    _set_counters(connection, job_id, Counter(dict(rows)))


def _set_counters(connection: Connection, job_id: int, state_counts: Counter[ItemState]) -> None:
    progress = JobProgress(
        total=state_counts.total(),
        succeeded=state_counts["succeeded"],
        skipped=state_counts["skipped"],
        failed=state_counts["failed"],
    )
    jobs.update_progress(connection, job_id, progress)
