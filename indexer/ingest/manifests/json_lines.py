"""Reads a JSON Lines manifest."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from indexer.ingest.manifests.baseline import BASELINE_FIELD, TOKEN_PREFIX
from indexer.ingest.manifests.numbers import is_spelling_of
from indexer.ingest.manifests.rows import (
    ManifestRow,
    attach_baseline,
    attach_identity,
    build_row,
    create_line_error,
    format_value,
    parse_baseline,
    parse_json,
    parse_spellings,
)

IMAGE_FIELDS = frozenset(
    ("id", "name", "sha256", "width", "height", "pages", "predicted_labels", "updated_at")
)


@dataclass(frozen=True, slots=True)
class JsonLines:
    """Parses the rows on each iteration. `open_lines` returns a new iterator over the lines."""

    open_lines: Callable[[], Iterator[str]]

    def __iter__(self) -> Iterator[ManifestRow]:
        for line, text in enumerate(self.open_lines(), 1):
            if text.strip():
                yield _parse_line(line, text)


def _parse_line(line: int, text: str) -> ManifestRow:
    try:
        fields = parse_json(text)
    except ValueError as error:
        raise create_line_error(
            line,
            f"{format_value(text.strip())} is not JSON ({error}). Write one object on each line.",
        ) from error
    if not isinstance(fields, dict):
        raise create_line_error(
            line, f'{format_value(fields)} is not an object. Write {{"file": "a.jpg"}}.'
        )
    spellings = parse_spellings(text)
    nested = (value for name, value in spellings.items() if name.strip().lower() == "metadata")
    nested_spellings = next((value for value in nested if isinstance(value, dict)), {})
    if fields.keys() >= IMAGE_FIELDS or str(fields.get(BASELINE_FIELD)).startswith(TOKEN_PREFIX):
        return _parse_image_record(line, fields, nested_spellings)
    return build_row(line, fields.items(), spellings | nested_spellings)


def _parse_image_record(
    line: int, fields: dict[str, Any], spellings: dict[str, Any]
) -> ManifestRow:
    """Parse a record from the API or an export."""
    metadata, metadata_text = fields.get("metadata"), fields.get("metadata_text")
    if isinstance(metadata, dict) and isinstance(metadata_text, dict):
        for name, text in metadata_text.items():
            # An edit of the number makes its entry in `metadata_text` obsolete.
            value = metadata.get(name)
            if str(spellings.get(name)) == repr(value) and is_spelling_of(str(text), value):
                spellings[name] = text
    values = [(name, fields.get(name)) for name in ("key", "labels", "metadata")]
    row = build_row(line, values, spellings)
    if baseline := parse_baseline(line, fields.get(BASELINE_FIELD)):
        return attach_baseline(row, baseline)
    return attach_identity(row, fields["id"], fields["sha256"])
