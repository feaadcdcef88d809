"""Reads a tar archive in one pass, uncompressed or compressed with gzip, bzip2 or xz.

tarfile parses each header, but `TarFile` cannot do the iteration: it treats a damaged header as
the end of the archive, and has no limit on extended headers, their records or sparse maps.
"""

import bz2
import gzip
import io
import itertools
import lzma
import tarfile
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from indexer.ingest.archives.member import (
    READ_ERRORS,
    ArchiveLimits,
    Member,
    create_member,
    create_special_member,
)

BLOCK_SIZE = tarfile.BLOCKSIZE

_ReadFunction = Callable[[int], bytes]
_ZERO_BLOCK = bytes(BLOCK_SIZE)
_CHUNK_BYTES = 1 << 20
_MAX_EXTENDED_HEADER = 16 << 20
_MAX_PAX_RECORDS = 100
_MAX_XZ_MEMORY = 256 << 20  # xz -9 needs 65 MB.
_REGULAR_TYPES = (tarfile.REGTYPE, tarfile.AREGTYPE, tarfile.CONTTYPE)
_PAX_TYPES = (tarfile.XHDTYPE, tarfile.SOLARIS_XHDTYPE)
# A global header, a link's long target, and GNU's volume label and directory listing.
_IGNORED_TYPES = (tarfile.XGLTYPE, tarfile.GNUTYPE_LONGLINK, b"V", b"D")


class _BoundedXzReader(io.RawIOBase):
    """Like `LZMAFile`, but with a limit on the dictionary size that a file can request."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._decompressor = lzma.LZMADecompressor(memlimit=_MAX_XZ_MEMORY)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data:
            compressed = b""
            if self._decompressor.eof:
                compressed = (
                    self._decompressor.unused_data + self._stream.read(BLOCK_SIZE)
                ).lstrip(b"\0")
                if not compressed:
                    return 0
                self._decompressor = lzma.LZMADecompressor(memlimit=_MAX_XZ_MEMORY)
            elif self._decompressor.needs_input and not (compressed := self._stream.read(1 << 16)):
                raise EOFError("unexpected end of data")
            data = self._decompressor.decompress(compressed, len(buffer))
        buffer[: len(data)] = data
        return len(data)


_DECOMPRESSORS: dict[bytes, Callable[[BinaryIO], _ReadFunction]] = {
    b"\x1f\x8b\x08": lambda stream: gzip.GzipFile(fileobj=stream, mode="rb").read,
    b"BZh": lambda stream: bz2.BZ2File(stream).read,
    b"\xfd7zXZ\0": lambda stream: io.BufferedReader(_BoundedXzReader(stream)).read,
}


class _SequentialReader:
    """Reads decompressed bytes. After an error the stream is unusable, so every read raises."""

    def __init__(self, header: bytes, stream: BinaryIO) -> None:
        self._read: _ReadFunction = stream.read
        for signature, create_reader in _DECOMPRESSORS.items():
            if header.startswith(signature):
                self._read = create_reader(stream)
        self._error: Exception | None = None
        self.position = 0

    def read(self, size: int) -> bytes:
        if self._error:
            raise self._error
        try:
            data = self._read(size)
        except READ_ERRORS as error:
            self._error = error
            raise
        self.position += len(data)
        return data

    def skip_to(self, position: int) -> None:
        while self.position < position:
            if not self.read(min(position - self.position, _CHUNK_BYTES)):
                raise EOFError("unexpected end of data")


def is_tar(header: bytes, stream: BinaryIO) -> bool:
    """Rewinds `stream`. A compressed file whose first block is damaged counts as a tar."""
    if header.startswith(tuple(_DECOMPRESSORS)):
        try:
            header = _SequentialReader(header, stream).read(BLOCK_SIZE)
        except READ_ERRORS:
            return True
        finally:
            stream.seek(0)
    return header[257:262] == b"ustar"


def iterate_members(header: bytes, stream: BinaryIO, limits: ArchiveLimits) -> Iterator[Member]:
    reader = _SequentialReader(header, stream)
    extended_fields: dict[str, str] = {}
    is_terminated, total_bytes = False, 0
    # Reading past the end marker finds concatenated archives, and verifies the final checksum.
    for entry_count in itertools.count():
        limits.check_entry_count(entry_count)
        if not (block := reader.read(BLOCK_SIZE)):
            break
        if is_terminated := _ZERO_BLOCK.startswith(block):
            continue
        entry = tarfile.TarInfo.frombuf(block, "utf-8", "replace")
        is_header = entry.type in (*_PAX_TYPES, tarfile.GNUTYPE_LONGNAME, *_IGNORED_TYPES)
        size = entry.size if is_header else int(extended_fields.get("size", entry.size))
        if entry.isdir() or entry.islnk() or entry.issym() or entry.isdev():
            size = 0
        if size < 0 or (is_header and size > _MAX_EXTENDED_HEADER):
            raise ValueError("a header gives an impossible size")
        limits.check_byte_count(total_bytes := total_bytes + size)
        end = reader.position + size + -size % BLOCK_SIZE

        if entry.type in _PAX_TYPES:
            extended_fields = dict(
                itertools.islice(_parse_pax_records(reader.read(size)), _MAX_PAX_RECORDS)
            )
        elif entry.type == tarfile.GNUTYPE_LONGNAME:
            extended_fields["path"] = reader.read(size).rstrip(b"\0").decode("utf-8", "replace")
        elif not is_header:
            path = extended_fields.get("GNU.sparse.name") or extended_fields.get("path", entry.name)
            is_sparse = any(field.startswith("GNU.sparse.") for field in extended_fields)
            extended_fields = {}
            if entry.type in _REGULAR_TYPES and not is_sparse:
                yield create_member(path, size, lambda: reader.read)
            elif not entry.isdir():
                yield create_special_member(path)
        reader.skip_to(end)
    if not is_terminated:
        raise EOFError("unexpected end of data")


def _parse_pax_records(data: bytes) -> Iterator[tuple[str, str]]:
    """Each record is `<record length> <field>=<value>` and a line feed."""
    start = 0
    while start < len(data) and data[start]:
        space = data.index(b" ", start, start + 20)
        end = start + int(data[start:space])
        if end <= space:
            raise ValueError("an extended header is malformed")
        field, _, value = data[space + 1 : end - 1].decode("utf-8", "replace").partition("=")
        yield field, value
        start = end
