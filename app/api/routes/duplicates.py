"""Routes that find, list and dismiss duplicates."""

from typing import Annotated

from fastapi import APIRouter, Body, Query
from pydantic import Field

from app.api.authorization import require_collection_access
from app.api.parameters import (
    CollectionName,
    EngineDependency,
    KeyCollection,
    Omitted,
    RequestKey,
)
from app.schemas.base import RequestModel
from app.schemas.duplicates import DismissalPage, GroupPage
from app.schemas.jobs import Job
from indexer.catalog.verified_members import DuplicateLevel
from indexer.duplicates.service import DEFAULT_LEVEL, MAX_DISMISSED_IMAGES, MAX_GROUPS
from indexer.errors import InvalidRequestError

router = APIRouter(prefix="/collections/{name}/duplicates", tags=["Duplicates"])


class Against(RequestModel):
    against: str | None = Field(
        None, description="Another collection to compare with, such as a training set."
    )


class GroupQuery(Against):
    level: DuplicateLevel = DEFAULT_LEVEL
    """`exact`: equal bytes. `same_content`: also copies, crops and plain borders with no
    differences. `variants`: also edited images, caption bars and bursts."""
    cursor: str | Omitted = Field(None, description="The last page's `next_cursor`.")
    limit: int = Field(50, ge=1, le=MAX_GROUPS)


class DismissalQuery(RequestModel):
    cursor: str | Omitted = Field(None, description="The last page's `next_cursor`.")
    limit: int = Field(100, ge=1, le=MAX_GROUPS)


class DismissalSelection(RequestModel):
    image_id: list[int] = Field(default_factory=list)
    """Undo only the dismissals that contain all of these images. Repeatable."""


class Dismissal(RequestModel):
    image_ids: list[int] = Field(min_length=2, max_length=MAX_DISMISSED_IMAGES, examples=[[1, 2]])


@router.post("", status_code=202, summary="Look for copies")
def find_duplicates(
    engine: EngineDependency,
    key: RequestKey,
    name: CollectionName,
    query: Annotated[Against, Query()],
    body: Annotated[Against | None, Body(examples=[{}])] = None,
) -> Job:
    """Compares only images that are new since the last run, and deletes nothing."""
    against_names = {source.against for source in (query, body) if source and source.against}
    if len(against_names) > 1:
        raise InvalidRequestError(
            "bad_against", "Give `against` in the body or in the query, not in both."
        )
    against = against_names.pop() if against_names else name
    require_collection_access(key, against)
    return Job.model_validate(engine.duplicates.submit_job(name, against))


@router.get("", summary="List the groups of copies")
def list_duplicates(
    engine: EngineDependency,
    key: RequestKey,
    name: CollectionName,
    query: Annotated[GroupQuery, Query()],
) -> GroupPage:
    """Each group's image to keep comes first, and `pairs` says what each other one is to it."""
    require_collection_access(key, query.against or name)
    page = engine.duplicates.list_groups(
        name, query.against, level=query.level, cursor=query.cursor, limit=query.limit
    )
    return GroupPage.model_validate(page)


@router.post("/dismiss", status_code=204, summary="Say that images are not duplicates")
def dismiss_duplicates(
    engine: EngineDependency, key_collection: KeyCollection, name: CollectionName, body: Dismissal
) -> None:
    """No two of them will share a group again, until this is undone or a file is replaced."""
    engine.duplicates.dismiss_images(name, body.image_ids, within=key_collection)


@router.get("/dismissals", summary="List the dismissals")
def list_dismissals(
    engine: EngineDependency,
    key_collection: KeyCollection,
    name: CollectionName,
    query: Annotated[DismissalQuery, Query()],
) -> DismissalPage:
    page = engine.duplicates.list_dismissals(
        name, cursor=query.cursor, limit=query.limit, within=key_collection
    )
    return DismissalPage.model_validate(page)


@router.delete("/dismissals", status_code=204, summary="Undo dismissals")
def undo_dismissals(
    engine: EngineDependency,
    key_collection: KeyCollection,
    name: CollectionName,
    query: Annotated[DismissalSelection, Query()],
    body: Annotated[Dismissal | None, Body()] = None,
) -> None:
    """Select by `image_id`, or by the body that made the dismissal. Otherwise all are undone."""
    image_ids = query.image_id + (body.image_ids if body else [])
    engine.duplicates.undo_dismissals(name, image_ids=image_ids, within=key_collection)


@router.delete("/dismissals/{dismissal_id}", status_code=204, summary="Undo one dismissal")
def undo_dismissal(
    engine: EngineDependency, key_collection: KeyCollection, name: CollectionName, dismissal_id: str
) -> None:
    engine.duplicates.undo_dismissals(name, dismissal_id=dismissal_id, within=key_collection)
