"""Routes that list, cancel and retry jobs."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from app.api.authorization import require_collection_access
from app.api.parameters import EngineDependency, KeyCollection, Omitted, RequestKey, RowId
from app.schemas.base import RequestModel
from app.schemas.jobs import ItemPage, Job, JobPage
from indexer.catalog import job_items, jobs

router = APIRouter(prefix="/jobs", tags=["Jobs"])


class PageQuery(RequestModel):
    cursor: int | Omitted = Field(None, ge=0, description="The last page's `next_cursor`.")
    limit: int = Field(100, ge=1, le=1000)


class JobQuery(PageQuery):
    collection: str | Omitted = None
    state: jobs.JobState | Omitted = None


class ItemQuery(PageQuery):
    state: job_items.ItemState | Omitted = None


@router.get("", summary="List jobs, newest first")
def list_jobs(
    engine: EngineDependency,
    key: RequestKey,
    key_collection: KeyCollection,
    query: Annotated[JobQuery, Query()],
) -> JobPage:
    if query.collection is not None:
        require_collection_access(key, query.collection)
    newest_jobs = engine.jobs.list_jobs(
        collection=key_collection or query.collection,
        state=query.state,
        before=query.cursor,
        limit=query.limit + 1,
    )
    page = newest_jobs[: query.limit]
    next_cursor = str(page[-1].id) if len(newest_jobs) > len(page) else None
    return JobPage.model_validate({"jobs": page, "next_cursor": next_cursor})


@router.get("/{id}", summary="Get a job's progress")
def get_job(engine: EngineDependency, key_collection: KeyCollection, id: RowId) -> Job:
    """`done` means searchable. Some files may still have failed: see `failed`, and the items."""
    return Job.model_validate(engine.jobs.get_job(id, within=key_collection))


@router.get("/{id}/items", summary="List each file's outcome")
def list_items(
    engine: EngineDependency,
    key_collection: KeyCollection,
    id: RowId,
    query: Annotated[ItemQuery, Query()],
) -> ItemPage:
    page = engine.jobs.list_items(
        id, state=query.state, cursor=query.cursor, limit=query.limit, within=key_collection
    )
    return ItemPage.model_validate(page)


@router.post("/{id}/cancel", summary="Cancel a job")
def cancel_job(engine: EngineDependency, key_collection: KeyCollection, id: RowId) -> Job:
    """Work that is already committed is kept."""
    return Job.model_validate(engine.jobs.cancel_job(id, within=key_collection))


@router.post("/{id}/retry", status_code=202, summary="Retry failed or cancelled work")
def retry_job(engine: EngineDependency, key_collection: KeyCollection, id: RowId) -> Job:
    return Job.model_validate(engine.jobs.retry_job(id, within=key_collection))
