"""Parses the text of a CSV cell. The export writes cells by the same rules."""

import re
from contextlib import suppress
from typing import Any

from indexer.ingest.manifests.rows import parse_json

READ_ONLY_SUFFIX = " (read-only)"
"""Marks a column that is not metadata."""

# The opening character of the JSON that a field's cell may hold in place of plain text.
_JSON_PREFIXES = {"file": '"', "key": '"', "labels": "[", "metadata": "{"}
_NUMBER = re.compile(r"(?!-0$)-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_MAX_DIGITS = 15  # The precision of a float, here and in every JSON client.
_BOOLEANS = {"true": True, "false": False}


def parse_field_cell(field: str, cell: str) -> Any:
    """Parse a cell of the column `file`, `key`, `labels` or `metadata`."""
    if cell.startswith(_JSON_PREFIXES[field]):
        with suppress(ValueError):  # `[draft]` is an ordinary label.
            return parse_json(cell)
    return {} if field == "metadata" and not cell else cell


def parse_metadata_cell(cell: str) -> str | int | float | bool:
    """Return a number or a boolean only if that is lossless: `007` and `1e5` stay text."""
    if _NUMBER.fullmatch(cell) and len(cell.lstrip("-0").replace(".", "")) <= _MAX_DIGITS:
        return float(cell) if "." in cell else int(cell)
    return _BOOLEANS.get(cell.lower(), cell)
