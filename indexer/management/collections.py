"""Lists, configures and deletes collections."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from descriptors.registry import get_extractor
from indexer.catalog import collections, jobs
from indexer.catalog.collections import Collection
from indexer.catalog.database import Catalog
from indexer.catalog.jobs import Job
from indexer.catalog.writer import Writer, open_writer
from indexer.errors import InvalidRequestError
from indexer.jobs.service import JobService
from indexer.models import CollectionSettings
from indexer.storage.disk_reserve import allow_reserve_use


@dataclass(frozen=True, slots=True)
class ConfigureResult:
    collection: Collection
    job: Job | None
    """Extracts the stored images again. The previous settings serve searches until it is done."""


class CollectionService:
    def __init__(
        self,
        catalog: Catalog,
        job_service: JobService,
        allowed_models: Sequence[str],
        on_job_queued: Callable[[], None],
    ) -> None:
        self._catalog = catalog
        self._job_service = job_service
        self._allowed_models = allowed_models
        self._on_job_queued = on_job_queued

    def get_collection(self, name: str) -> Collection:
        return collections.read_collection(self._catalog, name)

    def list_collections(self) -> list[Collection]:
        with self._catalog.read() as connection:
            return collections.list_collections(connection)

    def configure_collection(
        self, name: str, changes: Mapping[str, Any] = frozendict()
    ) -> ConfigureResult:
        """Create the collection if necessary, and apply `changes`.

        `changes` maps an extractor's name to a preset name, a model name or parameters. None
        disables an optional extractor, and leaves any other unchanged.
        """
        collections.validate_collection_name(name)
        params = self._resolve_settings(changes)
        with open_writer(self._catalog, name, create=True) as writer:
            collection = writer.collection
            collections.claim_settings(writer.connection, collection, params, collection.version)
            latest_settings = collection.next_settings or collection.settings
            job = self._apply_settings(writer, latest_settings.replace_params(params))
            result = ConfigureResult(collections.get_collection(writer.connection, name), job)
        self._on_job_queued()
        return result

    def queue_descriptor_upgrades(self) -> None:
        """Queue a job for each collection whose descriptors are of an earlier extractor version."""
        for collection in self.list_collections():
            if collection.signature != collection.settings.signature:
                self.configure_collection(collection.name)

    @allow_reserve_use()
    def delete_collection(self, name: str) -> None:
        with open_writer(self._catalog, name) as writer:
            collection_id = writer.collection.id
            for job in jobs.list_unfinished_jobs(writer.connection, collection_id=collection_id):
                self._job_service.cancel_in_transaction(writer, job.id)
            collections.delete_collection(writer.connection, collection_id)

    def _resolve_settings(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        params = {}
        for name, value in changes.items():
            extractor = get_extractor(name)
            if value is not None:
                if extractor.uses_model:
                    self._require_allowed_model(value)
                params[name] = extractor.resolve_setting(value)
            elif extractor.is_optional:
                params[name] = None
        return params

    def _require_allowed_model(self, model_name: str) -> None:
        if model_name not in self._allowed_models:
            detail = (
                f"The model {model_name[:100]!r} is not allowed. PICTRACE_SEMANTIC_MODELS lists: "
                f"{', '.join(self._allowed_models)}."
            )
            raise InvalidRequestError("model_not_allowed", detail)

    def _apply_settings(self, writer: Writer, settings: CollectionSettings) -> Job | None:
        """Activate `settings`, or return the job that must extract the stored images first."""
        connection, collection = writer.connection, writer.collection
        options = settings.to_json()
        unfinished_jobs = jobs.list_unfinished_jobs(
            connection, collection_id=collection.id, kind="describe"
        )
        if unfinished_jobs and unfinished_jobs[0].options == options:
            return unfinished_jobs[0].to_job()
        for job in unfinished_jobs:
            self._job_service.cancel_in_transaction(writer, job.id)
        if collection.image_count == 0 or settings.signature == collection.signature:
            collections.activate_settings(connection, collection.id, settings)
            return None
        collections.set_next_settings(connection, collection.id, settings)
        return jobs.create_job(connection, collection, "describe", options=options).to_job()
