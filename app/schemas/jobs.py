"""Wire models of jobs and their items."""

from datetime import datetime

from app.schemas.base import ResponseModel
from indexer.catalog.job_items import ItemState
from indexer.catalog.jobs import JobKind, JobState


class Job(ResponseModel):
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


class JobPage(ResponseModel):
    jobs: list[Job]
    next_cursor: str | None


class Item(ResponseModel):
    """The outcome of one file."""

    file: str
    key: str | None
    state: ItemState
    code: str | None
    detail: str | None
    image_id: int | None


class ItemPage(ResponseModel):
    items: list[Item]
    next_cursor: str | None
