"""Spooling and hashing of uploaded streams."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

from indexer.errors import FileTooLargeError
from indexer.storage.atomic_files import create_partial_file

_MAX_IN_MEMORY_BYTES = 8 << 20
_CHUNK_BYTES = 256 << 10


class Upload(NamedTuple):
    content: bytes | Path
    sha256: str
    size: int


@dataclass(frozen=True, slots=True)
class UploadReceiver:
    scratch_directory: Path
    max_bytes: int

    @contextmanager
    def receive_upload(self, stream: BinaryIO) -> Iterator[Upload]:
        """Read and hash `stream`: into memory if it is small, or else into a scratch file."""
        digest = hashlib.sha256()
        size = 0

        def read_chunks() -> Iterator[bytes]:
            nonlocal size
            while chunk := stream.read(_CHUNK_BYTES):
                size += len(chunk)
                if size > self.max_bytes:
                    raise FileTooLargeError(self.max_bytes)
                digest.update(chunk)
                yield chunk

        chunks = read_chunks()
        buffered_chunks = []
        for chunk in chunks:
            buffered_chunks.append(chunk)
            if size > _MAX_IN_MEMORY_BYTES:
                break
        else:
            yield Upload(b"".join(buffered_chunks), digest.hexdigest(), size)
            return
        with create_partial_file(self.scratch_directory) as path:
            with path.open("wb") as output:
                output.writelines(buffered_chunks)
                output.writelines(chunks)
            buffered_chunks.clear()
            yield Upload(path, digest.hexdigest(), size)
