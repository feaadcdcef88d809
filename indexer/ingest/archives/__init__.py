"""Reads the members of a zip or tar archive in order, without extracting them to disk."""

from collections.abc import Iterator
from typing import BinaryIO

from indexer.ingest.archives import tar, zip
from indexer.ingest.archives.member import READ_ERRORS, ArchiveLimits, Member, create_failing_member

__all__ = ["Member", "iterate_members"]


def iterate_members(
    name: str, stream: BinaryIO, *, max_files: int = 100_000, max_bytes: int = 20 << 30
) -> Iterator[Member] | None:
    """Iterate over the files. Return None, with `stream` rewound, if it is not an archive.

    A part that cannot be listed is yielded as a final member, named `name`, that fails to open.
    The caller enforces the batch limits on the members. Here they bound the work on entries that
    are not yielded, such as directories: far beyond a limit, iteration raises `TooLargeError`.
    """
    limits = ArchiveLimits(name, max_files, max_bytes)
    header = stream.read(tar.BLOCK_SIZE)
    stream.seek(0)
    if header.startswith(zip.SIGNATURES):
        return _report_damage(name, zip.iterate_members(stream, limits))
    if tar.is_tar(header, stream):
        return _report_damage(name, tar.iterate_members(header, stream, limits))
    return None


def _report_damage(name: str, members_iterator: Iterator[Member]) -> Iterator[Member]:
    try:
        yield from members_iterator
    except READ_ERRORS as error:
        yield create_failing_member(
            name,
            "damaged_archive",
            f"The archive is damaged or truncated ({error}), so files in it may be missing or "
            "corrupt. Copy it again, or recreate it.",
        )
