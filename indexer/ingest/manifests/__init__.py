"""Manifests: the keys, labels and metadata of a batch's files, as CSV or JSON Lines."""

import hashlib
import io
import json
import re
from collections.abc import Iterable, Iterator

from indexer.errors import InvalidRequestError, TooLargeError
from indexer.ingest.manifests.json_lines import JsonLines
from indexer.ingest.manifests.pairing import match_files
from indexer.ingest.manifests.rows import (
    ManifestRow,
    create_line_error,
    format_value,
)
from indexer.ingest.manifests.tables import Table

__all__ = ["MAX_MANIFEST_BYTES", "Manifest", "ManifestRow", "match_files", "read_manifest"]

MAX_MANIFEST_BYTES = 100 << 20
MAX_MANIFEST_LINES = 1_000_000


class Manifest:
    """Validated rows, without exact repeats. Each iteration parses them again, to save memory."""

    def __init__(self, rows: Iterable[ManifestRow]) -> None:
        self._rows = rows
        self._row_count, self._repeated_lines = _find_repeats(rows)

    def __len__(self) -> int:
        return self._row_count

    def __iter__(self) -> Iterator[ManifestRow]:
        return (row for row in self._rows if row.line not in self._repeated_lines)


def read_manifest(content: bytes) -> Manifest:
    """Validate every row. An error names the line, the value and the remedy."""
    line_count = max(content.count(b"\n"), content.count(b"\r"))
    if len(content) > MAX_MANIFEST_BYTES or line_count > MAX_MANIFEST_LINES:
        raise TooLargeError(
            "manifest_too_large",
            f"The manifest exceeds the limit of {MAX_MANIFEST_BYTES >> 20} MB or "
            f"{MAX_MANIFEST_LINES:,} lines. Split it into several.",
        )
    is_json = re.match(r"\s*\{", _decode_text(content)) is not None

    def open_lines() -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", newline="")

    if not (manifest := Manifest(JsonLines(open_lines) if is_json else Table(open_lines))):
        raise InvalidRequestError(
            "bad_manifest", "The manifest has no rows. Add one for each image."
        )
    return manifest


def _decode_text(content: bytes) -> str:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise create_line_error(
            error.object.count(b"\n", 0, error.start) + 1,
            f"the byte 0x{error.object[error.start]:02x} is not UTF-8 text. "
            'In a spreadsheet, save it as "CSV UTF-8".',
        ) from error
    if "\0" in text:
        raise create_line_error(
            text.count("\n", 0, text.index("\0")) + 1,
            'a zero byte is not text. In a spreadsheet, save it as "CSV UTF-8".',
        )
    if re.match(r"\s*\[\s*\{", text):
        raise create_line_error(
            1, "this is one JSON array. Write JSON Lines: one object on each line."
        )
    return text


def _find_repeats(rows: Iterable[ManifestRow]) -> tuple[int, set[int]]:
    """Return the number of distinct rows, and the lines that repeat an earlier row exactly."""
    digests_by_identity: dict[str, bytes] = {}
    repeated_lines = set()
    for row in rows:
        identity = _get_identity(row)
        values = json.dumps([row.file, row.labels, row.metadata], sort_keys=True)
        typed_values = f"{values}{sorted(row.metadata_text.items())}"
        digest = hashlib.blake2b(typed_values.encode(), digest_size=12).digest()
        if identity not in digests_by_identity:
            digests_by_identity[identity] = digest
        elif digests_by_identity[identity] == digest:
            repeated_lines.add(row.line)
        else:
            first_line = next(other.line for other in rows if _get_identity(other) == identity)
            raise create_line_error(
                row.line,
                f"{format_value(row.key or row.file)} is also on line {first_line}, with other "
                "values. Keep one row for each image, with its labels joined by |.",
            )
    return len(digests_by_identity), repeated_lines


def _get_identity(row: ManifestRow) -> str:
    # A spreadsheet can save two exported keys, such as 8 and 008, as the same text.
    return f"{row.image_id or ''}:{row.key}" if row.key else f"/{row.file}"
