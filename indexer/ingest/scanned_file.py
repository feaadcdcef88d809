"""An ingest job item that is a file in an indexed directory."""

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from descriptors.decoding import ImageError, UnsupportedFormatError
from indexer.catalog import directory_files, directory_links
from indexer.catalog.database import Connection
from indexer.catalog.directories import Directory, decode_path
from indexer.catalog.directory_writer import put_directory_file
from indexer.catalog.job_items import Outcome
from indexer.catalog.writer import Writer, WriteResult
from indexer.errors import InvalidRequestError
from indexer.extraction.hashing import hash_image_file
from indexer.ingest.directory_links import EXTERNAL_LINK_OUTCOME, is_external_target
from indexer.ingest.directory_listing import has_image_extension
from indexer.ingest.outcomes import convert_error
from indexer.ingest.pipeline import PoolRunner
from indexer.ingest.queued_file import QueuedFile
from indexer.models import ExtractionResult, ImageSource

# A timeout is not permanent: a network share may only have stalled.
_PERMANENT_ERROR_CODES = ("decoder_crashed", "file_too_large")


@dataclass(frozen=True)
class ScannedFile(QueuedFile):
    """A file in a directory that is indexed in place."""

    directory: Directory
    run_in_pool: PoolRunner
    max_bytes: int

    @cached_property
    def path(self) -> Path:
        """Resolved once, so that a link cannot change between its check and the read."""
        assert self.item.path is not None
        return Path(os.path.realpath(decode_path(self.directory.path, self.item.path)))

    def compute_hash(self) -> str:
        return self.run_in_pool(hash_image_file, self.path, self.max_bytes)

    def is_stored(self, connection: Connection, collection_id: int, sha256: str) -> bool:
        # The file may have been replaced by a link since the directory was listed.
        if is_external_target(self.directory, self.path) and not directory_links.has_target(
            connection, self.directory.id, self.path
        ):
            raise InvalidRequestError("external_link", str(EXTERNAL_LINK_OUTCOME.detail))
        source = directory_files.find_source_file(
            connection, collection_id, self.directory.id, self.item, sha256
        )
        return source is not None and not source.deleted_image_state

    def open_source(self) -> AbstractContextManager[ImageSource]:
        return nullcontext(self.path)

    def write_image(
        self, writer: Writer, sha256: str, extraction: ExtractionResult | None
    ) -> WriteResult:
        return put_directory_file(writer, self.job, self.item, sha256, extraction)

    def record_failure(self, connection: Connection, error: Exception) -> Outcome:
        """A permanent failure is stored, so that rescans skip the file until it changes."""
        outcome = convert_error(error, self.item.file)
        # Unlike a batch, a directory is expected to contain notes, videos and sidecar files.
        if isinstance(error, UnsupportedFormatError) and not has_image_extension(self.item.file):
            outcome = outcome._replace(state="skipped")
        if isinstance(error, ImageError) or outcome.code in _PERMANENT_ERROR_CODES:
            results = [(self.item, outcome)]
            directory_files.record_unindexed_files(connection, self.directory.id, results)
        return outcome
