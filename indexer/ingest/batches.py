"""Receives a batch: stores every file, then queues one job for all of them."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import BinaryIO

from indexer.catalog import collections, job_items
from indexer.catalog.collections import validate_collection_name
from indexer.catalog.database import Catalog
from indexer.catalog.job_items import NewItem, Outcome
from indexer.catalog.jobs import Job, JobKind
from indexer.catalog.validation import (
    sanitize_text,
    validate_key,
    validate_labels,
    validate_metadata,
)
from indexer.catalog.writer import open_writer
from indexer.errors import BatchTooLargeError, FileTooLargeError, InvalidRequestError, TooLargeError
from indexer.ingest.archives import iterate_members
from indexer.ingest.compressed_items import CompressedItems
from indexer.ingest.exclusions import get_exclusion_reason, split_path
from indexer.ingest.manifests import (
    MAX_MANIFEST_BYTES,
    Manifest,
    ManifestRow,
    match_files,
    read_manifest,
)
from indexer.ingest.manifests.exported_rows import resolve_exported_rows
from indexer.ingest.staging import StagedOriginals
from indexer.storage.blob_store import BlobStore
from indexer.storage.uploads import Upload, UploadReceiver

_MAX_BUFFERED_FILES = 128
_MAX_BUFFERED_BYTES = 32 << 20


@dataclass(frozen=True, slots=True)
class BatchService:
    catalog: Catalog
    blob_store: BlobStore
    upload_receiver: UploadReceiver
    max_files: int
    max_bytes: int
    on_job_queued: Callable[[], None]

    @contextmanager
    def open_batch(
        self, collection_name: str, exclusion_patterns: Sequence[str] = ()
    ) -> Iterator[Batch]:
        validate_collection_name(collection_name)
        with StagedOriginals(self.catalog, self.blob_store) as staged, ExitStack() as spool_files:
            yield Batch(self, collection_name, exclusion_patterns, staged, spool_files)


class Batch:
    """Call `add_file` and `read_manifest` in any order, then `submit_job`."""

    def __init__(
        self,
        service: BatchService,
        collection_name: str,
        exclusion_patterns: Sequence[str],
        staged: StagedOriginals,
        spool_files: ExitStack,
    ) -> None:
        self._service = service
        self._collection_name = collection_name
        self._exclusion_patterns = exclusion_patterns
        self._staged = staged
        self._spool_files = spool_files
        self._items: list[NewItem] = []
        self._manifest: Manifest | None = None
        self._buffered_uploads: list[Upload] = []
        self._total_bytes = 0

    def add_file(self, name: str, stream: BinaryIO) -> None:
        """Add an image, or every member of a zip or tar archive. `stream` must be seekable."""
        size = stream.seek(0, io.SEEK_END)
        stream.seek(0)
        members = None
        if not get_exclusion_reason(name, self._exclusion_patterns):
            members = iterate_members(
                name, stream, max_files=self._service.max_files, max_bytes=self._service.max_bytes
            )
        if members is None:
            self._add_image(name, size, lambda: nullcontext(stream))
            return
        previous_count = len(self._items)
        for member in members:
            self._add_image(member.path, member.size, member.open)
        if len(self._items) == previous_count:
            outcome = Outcome("skipped", "empty_archive", "The archive contains no files.")
            self._append_item(NewItem(name, outcome))

    def read_manifest(self, stream: BinaryIO) -> None:
        if self._manifest is not None:
            raise InvalidRequestError("bad_manifest", "A batch accepts only one manifest.")
        self._manifest = read_manifest(stream.read(MAX_MANIFEST_BYTES + 1))

    def submit_job(
        self, add_labels: Sequence[str] = (), *, label_by_directory: bool = False
    ) -> Job:
        """Queue the job. The batch is durable on return.

        Every file gets `add_labels` and, with `label_by_directory`, its directory's name.
        """
        manifest = self._manifest
        if not self._items and not manifest:
            detail = "The batch is empty. Send images or archives as `files`, or a `manifest`."
            raise InvalidRequestError("empty_batch", detail)
        self._flush_uploads()
        kind: JobKind = "ingest" if self._items else "edit"
        items: Iterable[NewItem] = self._items
        if manifest and kind == "edit":
            items = CompressedItems(map(_create_edit_item, self._resolve_rows(manifest)))
        elif manifest:
            self._apply_manifest(manifest)
        if add_labels or label_by_directory:
            self._add_labels(validate_labels(add_labels), label_by_directory=label_by_directory)
        with open_writer(
            self._service.catalog,
            self._collection_name,
            create=kind == "ingest",
            raise_min_read_version=False,
        ) as writer:
            connection = writer.connection
            job = job_items.create_job_with_items(connection, writer.collection, kind, items)
            self._staged.release_leases(connection)
        self._service.on_job_queued()
        return job.to_job()

    def _add_image(
        self,
        path: str,
        declared_size: int,
        open_stream: Callable[[], AbstractContextManager[BinaryIO]],
    ) -> None:
        item = self._append_item(NewItem(path))
        # Counting the declared size first rejects an archive bomb before it is decompressed.
        self._count_bytes(declared_size)
        if reason := get_exclusion_reason(path, self._exclusion_patterns):
            item.outcome = Outcome("skipped", "excluded", reason)
            return
        receiver = self._service.upload_receiver
        try:
            if declared_size > receiver.max_bytes:
                raise FileTooLargeError(receiver.max_bytes)
            with open_stream() as stream:
                upload = self._spool_files.enter_context(receiver.receive_upload(stream))
        except (InvalidRequestError, TooLargeError) as error:
            item.outcome = Outcome("failed", error.code, error.detail)
            return
        self._count_bytes(max(0, upload.size - declared_size))
        item.sha256 = upload.sha256
        self._buffered_uploads.append(upload)
        if (
            len(self._buffered_uploads) >= _MAX_BUFFERED_FILES
            or sum(buffered.size for buffered in self._buffered_uploads) >= _MAX_BUFFERED_BYTES
        ):
            self._flush_uploads()

    def _add_labels(self, labels: Sequence[str], *, label_by_directory: bool) -> None:
        if not self._items:
            detail = "`add_labels` and `label_by_folder` apply to files, and the batch has none."
            raise InvalidRequestError("bad_request", detail)
        for item in self._items:
            directory_names = split_path(item.file)[-2:-1] if label_by_directory else []
            # The writer validates them, so that a long directory name fails only its files.
            item.add_labels = [
                *(item.add_labels or ()),
                *labels,
                *map(sanitize_text, directory_names),
            ]

    def _flush_uploads(self) -> None:
        self._staged.store_uploads(self._buffered_uploads)
        self._buffered_uploads.clear()
        self._spool_files.close()

    def _append_item(self, item: NewItem) -> NewItem:
        self._check_item_count(len(self._items) + 1)
        self._items.append(item)
        return item

    def _check_item_count(self, count: int) -> None:
        if count > self._service.max_files:
            detail = (
                f"The batch exceeds the limit of {self._service.max_files:,} files. Split it, or "
                "raise PICTRACE_MAX_BATCH_FILES."
            )
            raise TooLargeError("batch_too_large", detail)

    def _count_bytes(self, size: int) -> None:
        self._total_bytes += size
        if self._total_bytes > self._service.max_bytes:
            raise BatchTooLargeError(self._service.max_bytes)

    def _resolve_rows(self, manifest: Manifest) -> Iterator[ManifestRow]:
        with self._service.catalog.read() as connection:
            if collection := collections.find_collection(connection, self._collection_name):
                yield from resolve_exported_rows(connection, collection, manifest)
            else:
                yield from manifest

    def _apply_manifest(self, manifest: Manifest) -> None:
        # Each row becomes an item, whether or not it matches a file.
        self._check_item_count(len(manifest))
        rows = list(self._resolve_rows(manifest))
        items = [item for item in self._items if item.outcome.state != "skipped"]
        row_indexes = match_files(rows, [item.file for item in items])
        for item, row_index in zip(items, row_indexes, strict=True):
            if row_index is not None and item.outcome.state == "queued":
                _apply_row(item, rows[row_index])
        for row_index in sorted(set(range(len(rows))).difference(row_indexes)):
            row = rows[row_index]
            detail = (
                f"Line {row.line} of the manifest matches no file in this batch. To update stored "
                "images, send the manifest alone."
            )
            outcome = Outcome("failed", "file_missing", detail)
            self._append_item(NewItem(row.file or row.key or "", outcome))


def _create_edit_item(row: ManifestRow) -> NewItem:
    item = NewItem(row.file or row.key or "")
    _apply_row(item, row)
    return item


def _apply_row(item: NewItem, row: ManifestRow) -> None:
    try:
        if row.error:
            raise InvalidRequestError("no_such_image", row.error)
        item.key = None if row.key is None else validate_key(row.key)
        item.labels = None if row.labels is None else validate_labels(row.labels)
        item.metadata = None if row.metadata is None else validate_metadata(row.metadata)
        added, removed = validate_labels(row.add_labels), validate_labels(row.remove_labels)
        item.add_labels, item.remove_labels = added or None, removed or None
        item.metadata_text = row.metadata_text or None
    except InvalidRequestError as error:
        item.outcome = Outcome("failed", error.code, f"Line {row.line} of the manifest: {error}")
        # The request itself is invalid, so nothing is kept for a retry.
        item.key = item.sha256 = item.labels = item.metadata = None
