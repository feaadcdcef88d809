"""Hashes an image file. This runs in a pool process, since a read from a network share can hang."""

import hashlib
from pathlib import Path

from descriptors.decoding import open_image
from indexer.errors import FileTooLargeError
from indexer.runtime.child_process import parent_process


def hash_image_file(path: Path, max_bytes: int) -> str:
    """Return the SHA-256. The header is validated first, so that a video is not read in full."""
    with path.open("rb") as file, open_image(path, max_pixels=parent_process.max_pixels):
        if path.stat().st_size > max_bytes:
            raise FileTooLargeError(max_bytes)
        return hashlib.file_digest(file, "sha256").hexdigest()
