"""Ingests a single upload while the client waits."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

from indexer.catalog import images, validation
from indexer.catalog.database import Catalog, Connection
from indexer.catalog.edits import Edit
from indexer.catalog.images import Image
from indexer.catalog.new_images import NewImage, has_same_content
from indexer.catalog.writer import Writer, WriteResult, open_writer
from indexer.errors import StaleExtractionError
from indexer.ingest.pipeline import IngestFile, IngestPipeline, PreparedFile
from indexer.ingest.staging import StagedOriginals
from indexer.models import ExtractionResult, ImageSource
from indexer.runtime.process_pool import ProcessPool
from indexer.storage.blob_store import BlobStore
from indexer.storage.uploads import Upload, UploadReceiver


class UploadResult(NamedTuple):
    image: Image
    is_new: bool


@dataclass(frozen=True)
class _UploadedFile(IngestFile):
    upload: Upload
    new_image: NewImage
    staged: StagedOriginals

    def compute_hash(self) -> str:
        return self.upload.sha256

    def is_stored(self, connection: Connection, collection_id: int, sha256: str) -> bool:
        return has_same_content(connection, collection_id, self.new_image)

    def open_source(self) -> AbstractContextManager[ImageSource]:
        return nullcontext(self.upload.content)

    def store_original(self) -> None:
        self.staged.store_uploads([self.upload])

    def write_image(
        self, writer: Writer, sha256: str, extraction: ExtractionResult | None
    ) -> WriteResult:
        result = writer.put_image(self.new_image, extraction)
        self.staged.release_leases(writer.connection)
        return result


class UploadService:
    def __init__(
        self,
        catalog: Catalog,
        blob_store: BlobStore,
        upload_receiver: UploadReceiver,
        pipeline: IngestPipeline,
        pool: ProcessPool,
    ) -> None:
        self._catalog = catalog
        self._blob_store = blob_store
        self._upload_receiver = upload_receiver
        self._pipeline = pipeline
        self._pool = pool

    def add_image(
        self,
        collection_name: str,
        stream: BinaryIO,
        file_name: str,
        *,
        key: str | None = None,
        labels: Sequence[str] | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> UploadResult:
        """Store an image, or replace the one with `key`. It is durable on return."""
        key = None if key is None else validation.validate_key(key)
        labels = None if labels is None else validation.validate_labels(labels)
        metadata = None if metadata is None else validation.validate_metadata(metadata)
        name = validation.get_file_name(file_name)
        results: list[UploadResult] = []

        def commit_files(files: Sequence[PreparedFile[_UploadedFile]]) -> list[_UploadedFile]:
            (prepared,) = files
            try:
                results.append(self._commit_upload(collection_name, prepared))
            except StaleExtractionError:
                return [prepared.file]
            return []

        with (
            self._upload_receiver.receive_upload(stream) as upload,
            StagedOriginals(self._catalog, self._blob_store) as staged,
        ):
            edit = Edit(labels, metadata=metadata, replaces_metadata=True)
            new_image = NewImage(upload.sha256, name, key, edit)
            files = [_UploadedFile(upload, new_image, staged)]
            self._pipeline.ingest_files(
                collection_name, files, self._pool.run_function, commit_files
            )
        return results[0]

    def _commit_upload(
        self, collection_name: str, prepared: PreparedFile[_UploadedFile]
    ) -> UploadResult:
        if prepared.error:
            raise prepared.error
        with open_writer(self._catalog, collection_name, create=True) as writer:
            effect, image_id = prepared.write_image(writer)
            assert image_id is not None  # Only a queued request can be skipped.
            image = images.get_image_row(writer.connection, writer.collection, image_id)
        return UploadResult(image.to_image(), is_new=effect == "created")
