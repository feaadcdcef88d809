"""The handler of `describe` jobs, which move a collection to its next settings."""

from indexer.catalog import collections, images, jobs, stored_descriptors
from indexer.catalog.jobs import JobRow
from indexer.catalog.writer import Writer
from indexer.errors import ConflictError
from indexer.ingest.reextraction import Reextractor
from indexer.jobs.context import JobContext
from indexer.jobs.handler import JobHandler
from indexer.models import CollectionSettings


class SettingsJobHandler(JobHandler):
    kind = "describe"

    def __init__(self, reextractor: Reextractor) -> None:
        self._reextractor = reextractor

    def on_cancel(self, writer: Writer, job: JobRow) -> None:
        connection, collection_id = writer.connection, writer.collection.id
        unfinished = jobs.list_unfinished_jobs(
            connection, collection_id=collection_id, kind="describe"
        )
        remaining = [other.options for other in unfinished if other.id != job.id]
        settings = CollectionSettings.from_json(remaining[-1]) if remaining else None
        collections.set_next_settings(connection, collection_id, settings)

    def on_retry(self, writer: Writer, job: JobRow) -> bool:
        """Request the job's settings again, except those that a later request has set."""
        connection, collection = writer.connection, writer.collection
        latest = collection.next_settings or collection.settings
        requested = CollectionSettings.from_json(job.options).params
        differing = [name for name, params in requested.items() if params != latest.params[name]]
        names = collections.claim_settings(connection, collection, differing, job.version)
        settings = latest.replace_params({name: requested[name] for name in names})
        if not names and settings.signature == collection.signature:
            return False
        collections.set_next_settings(connection, collection.id, settings)
        jobs.renew_request(connection, job.id, collection.version, settings.to_json())
        return super().on_retry(writer, job)

    def run_job(self, context: JobContext) -> None:
        """Activate the next settings only after every image has their descriptors."""
        while True:
            if error := self._reextractor.update_descriptors(context):
                # Otherwise new images would require the descriptor that may be what failed.
                with context.open_writer() as writer:
                    self.on_cancel(writer, context.job)
                detail = (
                    f"The previous settings remain active. {error} Repair or delete that image, "
                    "then retry this job."
                )
                raise ConflictError("cannot_describe", detail)
            with context.open_writer() as writer:
                # Descriptors are missing here only if the settings changed again meanwhile.
                if not images.list_ids_without_descriptors(writer.connection, writer.collection):
                    _activate_next_settings(writer)
                    return


def _activate_next_settings(writer: Writer) -> None:
    connection, collection = writer.connection, writer.collection
    settings = collection.next_settings or collection.settings
    collections.activate_settings(connection, collection.id, settings)
    descriptor_ids = [config.descriptor_id for config in settings.configs]
    stored_descriptors.delete_unused_descriptors(connection, collection, descriptor_ids)
