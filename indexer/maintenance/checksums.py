"""SHA-256 checksums of files and blobs."""

import hashlib
from pathlib import Path

from indexer.storage.blob_store import BlobStore


def compute_file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_blob_hash(blob_store: BlobStore, name: str) -> str | None:
    """Return None if the blob is missing or unreadable."""
    try:
        with blob_store.fetch_blob(name) as path:
            return compute_file_hash(path)
    except OSError:
        return None
