"""Wire models of collections. Each registered extractor contributes one setting."""

from typing import Any, Literal, Self

from pydantic import Field, create_model

from app.schemas.base import RequestModel, ResponseModel
from app.schemas.jobs import Job
from descriptors.extractor import Extractor
from descriptors.registry import list_extractors
from indexer.catalog import jobs
from indexer.catalog.collections import Collection
from indexer.models import CollectionSettings


def _define_setting(extractor: Extractor[Any, Any]) -> Any:
    if extractor.uses_model:
        description = "A model that the server allows. Null disables it."
        return str | None, Field(None, description=description)
    preset_names: Any = Literal[*extractor.presets]
    description = f"A preset or the parameters of the `{extractor.name}` descriptor."
    return preset_names | extractor.params_type | None, Field(None, description=description)


SettingsBody: Any = create_model(
    "SettingsBody",
    __base__=RequestModel,
    **{extractor.name: _define_setting(extractor) for extractor in list_extractors()},
)


class CollectionReply(SettingsBody):
    name: str
    images: int
    pending: int
    """The number of images that are not searchable yet."""
    has_classifier: bool
    next_settings: SettingsBody | None
    """Become active when their job is done."""
    job: Job | None
    """After a change of settings, the job that applies it."""

    @classmethod
    def from_collection(cls, collection: Collection, job: jobs.Job | None = None) -> Self:
        next_settings = collection.next_settings
        return cls(
            **_format_settings(collection.settings),
            name=collection.name,
            images=collection.image_count,
            pending=collection.pending_count,
            has_classifier=collection.classifier_id is not None,
            next_settings=_format_settings(next_settings) if next_settings else None,
            job=Job.model_validate(job) if job else None,
        )


class CollectionList(ResponseModel):
    collections: list[CollectionReply]
    semantic_models: list[str]
    """The allowed values of `semantic`."""


def _format_settings(settings: CollectionSettings) -> dict[str, Any]:
    return {
        config.name: config.extractor.format_setting(config.params) for config in settings.configs
    }
