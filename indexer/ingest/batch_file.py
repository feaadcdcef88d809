"""An ingest job item that is a member of a batch."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

from indexer.catalog.database import Connection
from indexer.catalog.job_items import Outcome
from indexer.catalog.new_images import NewImage, has_same_content
from indexer.catalog.writer import Writer, WriteResult
from indexer.ingest.outcomes import convert_error
from indexer.ingest.queued_file import QueuedFile
from indexer.models import ExtractionResult, ImageSource
from indexer.storage.blob_store import BlobStore, get_original_name


@dataclass(frozen=True)
class BatchFile(QueuedFile):
    """An upload whose original was stored when its batch was submitted."""

    blob_store: BlobStore

    def compute_hash(self) -> str:
        assert self.item.sha256 is not None
        return self.item.sha256

    def is_stored(self, connection: Connection, collection_id: int, sha256: str) -> bool:
        return has_same_content(connection, collection_id, NewImage.from_item(self.item))

    def open_source(self) -> AbstractContextManager[ImageSource]:
        return self.blob_store.fetch_blob(get_original_name(self.compute_hash()))

    def write_image(
        self, writer: Writer, sha256: str, extraction: ExtractionResult | None
    ) -> WriteResult:
        new_image = NewImage.from_item(self.item)
        return writer.put_image(new_image, extraction, request_version=self.job.version)

    def record_failure(self, connection: Connection, error: Exception) -> Outcome:
        return convert_error(error, self.item.file)
