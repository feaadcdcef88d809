"""Reads a zip archive."""

import io
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

from indexer.ingest.archives.member import (
    ArchiveLimits,
    Member,
    create_failing_member,
    create_member,
    create_special_member,
)

_END_RECORD_SIGNATURE = b"PK\x05\x06"
SIGNATURES = (b"PK\x03\x04", _END_RECORD_SIGNATURE, b"PK\x07\x08", b"PK00PK")

_ENCRYPTED_FLAG, _UTF8_NAME_FLAG = 0x1, 0x800
_UNIX_SYSTEMS = (3, 19)
_UNICODE_PATH_FIELD = 0x7075
_DOCUMENT_MANIFESTS = frozenset(("META-INF/manifest.xml", "META-INF/container.xml"))
# zipfile decompresses its other methods with no bound on the memory of one read.
_SUPPORTED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_TYPICAL_ENTRY_BYTES = 100
_MAX_END_RECORD_BYTES = 22 + (1 << 16)
_ZIP64_COUNT_MARKER = 0xFFFF


class _MeteredStream:
    """Stops zipfile before it loads a central directory that far exceeds the file limit."""

    def __init__(self, stream: BinaryIO, limits: ArchiveLimits) -> None:
        self._stream = stream
        self.limits: ArchiveLimits | None = limits

    def read(self, size: int = -1) -> bytes:
        if self.limits is None:
            return self._stream.read(size)
        self.limits.check_entry_count(size // _TYPICAL_ENTRY_BYTES)
        data = self._stream.read(size)
        self.limits.check_entry_count(data.count(b"PK\x01\x02"))
        return data

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def iterate_members(stream: BinaryIO, limits: ArchiveLimits) -> Iterator[Member]:
    remaining_bytes = stream.seek(0, io.SEEK_END)
    metered = _MeteredStream(stream, limits)
    archive = zipfile.ZipFile(cast("BinaryIO", metered))
    metered.limits = None
    if _is_document(archive):
        yield create_failing_member(
            limits.archive_name,
            "not_a_picture",
            "The file is an office document or an e-book, not an image or an archive. Extract its "
            "images first.",
        )
        return
    for entry in archive.infolist():
        # Overlapping entries would decompress the same bytes repeatedly.
        if (remaining_bytes := remaining_bytes - entry.compress_size) < 0:
            raise zipfile.BadZipFile("its files overlap, or it is one part of a split archive")
        file_type = stat.S_IFMT(entry.external_attr >> 16) if _is_from_unix(entry) else 0
        if file_type != stat.S_IFDIR and not _decode_path(entry).endswith(("/", "\\")):
            yield _convert_entry(archive, entry, file_type)
    # zipfile does not detect a damaged entry whose length covers the following entries.
    if _read_declared_count(stream) not in (
        _ZIP64_COUNT_MARKER,
        len(archive.infolist()) % (1 << 16),
    ):
        raise zipfile.BadZipFile("its list of files is incomplete")


def _read_declared_count(stream: BinaryIO) -> int:
    stream.seek(max(0, stream.seek(0, io.SEEK_END) - _MAX_END_RECORD_BYTES))
    tail = stream.read()
    return int.from_bytes(tail[tail.rindex(_END_RECORD_SIGNATURE, 0, -18) + 10 :][:2], "little")


def _convert_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, file_type: int) -> Member:
    path = _decode_path(entry)
    if file_type in (stat.S_IFLNK, stat.S_IFCHR, stat.S_IFBLK):
        return create_special_member(path)
    if entry.flag_bits & _ENCRYPTED_FLAG:
        return create_failing_member(
            path,
            "encrypted_file",
            "The file is encrypted. Recreate the archive without a password.",
        )
    if entry.compress_type not in _SUPPORTED_METHODS:
        method = zipfile.compressor_names.get(entry.compress_type, entry.compress_type)  # type: ignore[attr-defined]
        return create_failing_member(
            path,
            "unsupported_compression",
            f"The file uses an unsupported compression method ({method}). Recreate the archive "
            "with Deflate, or as a tar.",
        )
    return create_member(path, entry.file_size, lambda: archive.open(entry).read)


def _is_from_unix(entry: zipfile.ZipInfo) -> bool:
    return entry.create_system in _UNIX_SYSTEMS


def _decode_path(entry: zipfile.ZipInfo) -> str:
    if path := _read_unicode_path(entry):
        return path
    # macOS writes UTF-8 without setting the flag for it, so zipfile has read code page 437.
    if _is_from_unix(entry) and not entry.flag_bits & _UTF8_NAME_FLAG:
        return entry.orig_filename.encode("cp437").decode("utf-8", "replace")
    return entry.orig_filename


def _read_unicode_path(entry: zipfile.ZipInfo) -> str | None:
    """Read Info-ZIP's Unicode Path field (APPNOTE 4.6.9), unless the entry was renamed since."""
    encoding = "utf-8" if entry.flag_bits & _UTF8_NAME_FLAG else "cp437"
    prefix = struct.pack("<BL", 1, zlib.crc32(entry.orig_filename.encode(encoding)))
    offset = 0
    while offset + 4 <= len(entry.extra):
        field_id, size = struct.unpack_from("<HH", entry.extra, offset)
        data = entry.extra[offset + 4 : offset + 4 + size]
        if field_id == _UNICODE_PATH_FIELD and data.startswith(prefix):
            return data.removeprefix(prefix).decode("utf-8", "replace")
        offset += 4 + size
    return None


def _is_document(archive: zipfile.ZipFile) -> bool:
    """Recognize the formats that use zip as a container: Office Open XML, OpenDocument, EPUB."""
    names = archive.namelist()
    if "[Content_Types].xml" in names and "_rels/.rels" in names:
        return True
    return "mimetype" in names and not _DOCUMENT_MANIFESTS.isdisjoint(names)
