"""Archive members and listing limits, common to zip and tar."""

import io
import lzma
import re
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

from indexer.errors import InvalidRequestError, TooLargeError
from indexer.ingest.exclusions import split_path

READ_ERRORS = (
    EOFError,
    NotImplementedError,
    OSError,
    OverflowError,
    ValueError,
    lzma.LZMAError,
    struct.error,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)
_MAX_PATH_LENGTH = 1024
_NON_PRINTABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Member:
    """A file in an archive. `open` is valid until the iterator advances.

    `path` is only a name, never a file system path, and `size` is as declared by the archive.
    Opening or reading raises `InvalidRequestError` if the member is unreadable.
    """

    path: str
    size: int
    open: Callable[[], BinaryIO]


@dataclass(frozen=True, slots=True)
class ArchiveLimits:
    archive_name: str
    max_files: int
    max_bytes: int

    def check_entry_count(self, count: int) -> None:
        # Each file can add a directory, an AppleDouble file, and extended headers for all three.
        if count > 6 * self.max_files + 100:
            raise TooLargeError(
                "too_many_files",
                f"{self.archive_name} has too many entries for the limit of {self.max_files:,} "
                "files per batch. Split it into smaller archives.",
            )

    def check_byte_count(self, count: int) -> None:
        if count > self.max_bytes:
            raise TooLargeError(
                "batch_too_large",
                f"{self.archive_name} exceeds the limit of {self.max_bytes:,} uncompressed bytes. "
                "Split it into smaller archives.",
            )


def sanitize_path(path: str) -> str:
    return _NON_PRINTABLE.sub("\ufffd", "/".join(split_path(path[-_MAX_PATH_LENGTH:]))) or "unnamed"


def create_failing_member(path: str, code: str, detail: str) -> Member:
    def raise_error() -> BinaryIO:
        raise InvalidRequestError(code, detail)

    return Member(sanitize_path(path), 0, raise_error)


def create_special_member(path: str) -> Member:
    return create_failing_member(
        path,
        "not_a_file",
        "The member is a link, a device or a sparse file. Recreate the archive with regular files "
        "(for tar: --dereference --hard-dereference).",
    )


def create_member(
    path: str, size: int, create_reader: Callable[[], Callable[[int], bytes]]
) -> Member:
    """Create a member whose bytes come from the `read` function that `create_reader` returns."""

    def open_member() -> BinaryIO:
        with _translate_read_errors():
            return io.BufferedReader(_MemberStream(create_reader(), size))

    return Member(sanitize_path(path), size, open_member)


class _MemberStream(io.RawIOBase):
    def __init__(self, read: Callable[[int], bytes], size: int) -> None:
        self._read, self._remaining_bytes = read, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (read_size := min(len(buffer), self._remaining_bytes)):
            return 0
        with _translate_read_errors():
            if not (data := self._read(read_size)):
                raise EOFError
        buffer[: len(data)] = data
        self._remaining_bytes -= len(data)
        return len(data)


@contextmanager
def _translate_read_errors() -> Iterator[None]:
    try:
        yield
    except READ_ERRORS as error:
        raise InvalidRequestError(
            "damaged_archive",
            f"The file is damaged inside its archive ({str(error)[:200] or 'truncated'}). "
            "Copy the archive again, or recreate it.",
        ) from error
