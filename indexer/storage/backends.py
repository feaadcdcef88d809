"""Selection of the blob store implementation."""

from pathlib import Path

from indexer.errors import InvalidRequestError
from indexer.storage.blob_store import BlobStore
from indexer.storage.local import LocalBlobStore
lazy from indexer.storage.s3 import S3BlobStore


def open_blob_store(
    data_directory: Path, files_url: str | None, scratch_directory: Path
) -> BlobStore:
    """Open the bucket at `files_url`, or else the blob directory in `data_directory`."""
    if files_url is None:
        return LocalBlobStore(data_directory / "files")
    try:
        return S3BlobStore(files_url, scratch_directory)
    except ImportError:  # Raised by the lazy import.
        detail = "PICTRACE_FILES_URL needs the cluster extra: pip install 'pictrace[cluster]'."
        raise InvalidRequestError("missing_extra", detail) from None
