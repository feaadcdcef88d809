"""The blob store protocol, and the content-addressed names of blobs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol


def get_original_name(sha256: str) -> str:
    return f"originals/{sha256[:2]}/{sha256}"


def get_preview_name(sha256: str) -> str:
    return f"previews/{sha256[:2]}/{sha256}.jpg"


def parse_blob_hash(name: str) -> str | None:
    """Return the SHA-256 in the name of an original or a preview, or None for any other name."""
    match = re.search("[0-9a-f]{64}", name)
    if match and name in (get_original_name(match[0]), get_preview_name(match[0])):
        return match[0]
    return None


class BlobStore(Protocol):
    location: str
    """The directory or URL, for messages."""

    def put_blobs(self, contents: Mapping[str, bytes | Path]) -> None:
        """Store each content under its name. On return, all are complete and durable.

        An existing blob is overwritten, so storing a damaged blob again repairs it.
        """

    def fetch_blob(self, name: str) -> AbstractContextManager[Path]:
        """Provide the blob as a local file during the block, or raise FileNotFoundError."""

    def delete_blobs(self, names: Sequence[str]) -> None:
        """Delete blobs, ignoring names that do not exist."""

    def list_blobs(self) -> Iterator[str]:
        """Yield the name of every original and preview."""
