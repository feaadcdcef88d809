"""Routes that list, configure and delete collections."""

from typing import Annotated

from fastapi import APIRouter, Body

from app.api.parameters import CollectionName, EngineDependency, KeyCollection
from app.schemas.collections import CollectionList, CollectionReply, SettingsBody

router = APIRouter(prefix="/collections", tags=["Collections"])


@router.get("", summary="List the collections")
def list_collections(engine: EngineDependency, key_collection: KeyCollection) -> CollectionList:
    collections = [
        c for c in engine.collections.list_collections() if key_collection in (None, c.name)
    ]
    return CollectionList(
        collections=list(map(CollectionReply.from_collection, collections)),
        semantic_models=list(engine.settings.semantic_models),
    )


@router.put("/{name}", summary="Create a collection, or change its settings")
def configure_collection(
    engine: EngineDependency,
    name: CollectionName,
    body: Annotated[SettingsBody | None, Body(examples=[{"cmed": "tuned"}])] = None,
) -> CollectionReply:
    """Optional: the first upload to a name creates that collection with the default settings.

    Omitted settings are unchanged. If the collection has images, a job extracts them again, and
    the previous settings serve searches until it is done.
    """
    changes = {field: getattr(body, field) for field in body.model_fields_set} if body else {}
    result = engine.collections.configure_collection(name, changes)
    return CollectionReply.from_collection(result.collection, result.job)


@router.get("/{name}", summary="Get a collection's settings and size")
def get_collection(engine: EngineDependency, name: CollectionName) -> CollectionReply:
    return CollectionReply.from_collection(engine.collections.get_collection(name))


@router.delete("/{name}", status_code=204, summary="Delete a collection and all its images")
def delete_collection(engine: EngineDependency, name: CollectionName) -> None:
    """Cancels its jobs. Files of a directory that was indexed in place are not touched."""
    engine.collections.delete_collection(name)
