"""The ingest pipeline: hash, skip known content, extract, store blobs, commit, retry if stale."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from indexer.catalog import collections
from indexer.catalog.collections import Collection
from indexer.catalog.database import Catalog, Connection
from indexer.catalog.writer import Writer, WriteResult
from indexer.errors import UnavailableError, to_client_error
from indexer.extraction.features import extract_features
from indexer.models import (
    CollectionSettings,
    ExtractionRequest,
    ExtractionResult,
    ImageSource,
    Predictor,
)
from indexer.storage.blob_store import BlobStore, get_preview_name

type PredictorGetter = Callable[[Collection], Predictor | None]
type PoolRunner = Callable[..., Any]
"""Calls a function with the given arguments in a pool process."""


class IngestFile(ABC):
    """A file to ingest: a single upload, a member of a batch, or a file in a directory."""

    @abstractmethod
    def compute_hash(self) -> str: ...

    @abstractmethod
    def is_stored(self, connection: Connection, collection_id: int, sha256: str) -> bool:
        """Return whether `write_image` can reuse an image that already has this content."""

    @abstractmethod
    def open_source(self) -> AbstractContextManager[ImageSource]: ...

    def store_original(self) -> None:  # noqa: B027
        """Store the original, if it is not durable yet. Called only after it has been decoded."""

    @abstractmethod
    def write_image(
        self, writer: Writer, sha256: str, extraction: ExtractionResult | None
    ) -> WriteResult: ...


@dataclass(slots=True)
class PreparedFile[File: IngestFile]:
    """A file that is ready to commit, or the error that prevents that."""

    file: File
    sha256: str = ""
    extraction: ExtractionResult | None = None
    error: Exception | None = None

    def write_image(self, writer: Writer) -> WriteResult:
        """Raises `StaleExtractionError`, before writing, if the file must be extracted again."""
        return self.file.write_image(writer, self.sha256, self.extraction)


class IngestPipeline:
    def __init__(
        self,
        catalog: Catalog,
        blob_store: BlobStore,
        get_predictor: PredictorGetter,
        on_commit: Callable[[], None],
    ) -> None:
        self._catalog = catalog
        self._blob_store = blob_store
        self._get_predictor = get_predictor
        self._on_commit = on_commit

    def ingest_files[File: IngestFile](
        self,
        collection_name: str,
        files: Sequence[File],
        run_in_pool: PoolRunner,
        commit_files: Callable[[Sequence[PreparedFile[File]]], Sequence[File]],
    ) -> None:
        """Prepare `files` and pass them to `commit_files`, which returns those that are stale."""
        is_retry = False
        while files:
            with self._catalog.read() as connection:
                collection = collections.find_collection(connection, collection_name)
            request = self._build_request(collection)
            # A retry always extracts: the image that had this content may just have been replaced.
            reusable = None if is_retry else collection
            prepared = [self._prepare_file(file, reusable, request, run_in_pool) for file in files]
            self._store_blobs(prepared)
            files = commit_files(prepared)
            self._on_commit()
            is_retry = True

    def _build_request(self, collection: Collection | None) -> ExtractionRequest:
        if collection is None:
            return ExtractionRequest(CollectionSettings().configs)
        return ExtractionRequest(collection.configs, self._get_predictor(collection))

    def _prepare_file[File: IngestFile](
        self,
        file: File,
        collection: Collection | None,
        request: ExtractionRequest,
        run_in_pool: PoolRunner,
    ) -> PreparedFile[File]:
        """Extract the file's features, unless `collection` already has its content."""
        prepared = PreparedFile(file)
        try:
            prepared.sha256 = file.compute_hash()
            if collection is not None:
                with self._catalog.read() as connection:
                    if file.is_stored(connection, collection.id, prepared.sha256):
                        return prepared
            with file.open_source() as source:
                prepared.extraction = run_in_pool(extract_features, source, request)
        except Exception as error:
            if isinstance(to_client_error(error), UnavailableError):
                raise  # Not caused by this file.
            prepared.error = error
        return prepared

    def _store_blobs(self, prepared_files: Sequence[PreparedFile[Any]]) -> None:
        previews = {}
        for prepared in prepared_files:
            if prepared.error is None:
                prepared.file.store_original()
            if prepared.extraction and prepared.extraction.preview:
                previews[get_preview_name(prepared.sha256)] = prepared.extraction.preview
        if previews:
            self._blob_store.put_blobs(previews)
