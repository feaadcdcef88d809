"""Writes the catalog as CSV that is safe to open in a spreadsheet and is a valid manifest.

A value is written as plain text if it cannot start a formula and parses back to the same value.
Otherwise it is written as JSON, which never starts a formula.
"""

import csv
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import TextIO

from indexer.catalog.images import Image
from indexer.ingest.manifests.baseline import BASELINE_FIELD, Baseline
from indexer.ingest.manifests.cells import READ_ONLY_SUFFIX, parse_field_cell, parse_metadata_cell
from indexer.ingest.manifests.numbers import NumberFormat, is_spelling_of, may_be_number
from indexer.ingest.manifests.respelling import is_convertible
from indexer.ingest.manifests.rows import FIELDS, split_labels

MAX_METADATA_COLUMNS = 200
READ_ONLY_FIELDS = (
    "id",
    "name",
    "sha256",
    "width",
    "height",
    "pages",
    "predicted_labels",
    "updated_at",
)

# A spreadsheet whose delimiter is the semicolon starts a new cell at each one, even inside quotes.
_FORMULA_PATTERN = re.compile(r"(?:^|;)[\s\"']*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x1f\ud800-\udfff]")


def write_csv(
    iterate_images: Callable[[], Iterable[Image]], collection_uuid: str, output: TextIO
) -> None:
    """Write one row per image. `iterate_images` is called twice, first to select the columns.

    `output` must be opened as UTF-8 with `newline=""`. A metadata field that has no column, or
    whose value cannot be a plain cell, is written to the JSON column `metadata`.
    """
    metadata_columns = _select_metadata_columns(iterate_images())
    read_only_columns = [field + READ_ONLY_SUFFIX for field in (*READ_ONLY_FIELDS, BASELINE_FIELD)]
    writer = csv.writer(output)
    writer.writerow(["key", "labels", *metadata_columns, "metadata", *read_only_columns])
    for image in iterate_images():
        baseline = Baseline.from_image(image, collection_uuid)
        writer.writerow([*_format_row(image, metadata_columns), baseline.encode_token()])


def _select_metadata_columns(images: Iterable[Image]) -> dict[str, NumberFormat]:
    """Map each column's name to the number format that an import will infer for it."""
    cell_counts: Counter[str] = Counter()
    number_formats: dict[str, NumberFormat] = defaultdict(partial(NumberFormat, ","))
    for image in images:
        for name in image.metadata:
            if _is_valid_column_name(name) and (cell := _format_metadata_cell(image, name)):
                cell_counts[name] += 1
                number_formats[name].observe_cell(cell)
    names = sorted(name for name, _ in cell_counts.most_common(MAX_METADATA_COLUMNS))
    return {name: number_formats[name] for name in names}


def _format_row(image: Image, metadata_columns: Mapping[str, NumberFormat]) -> list[str]:
    cells = {}
    for name, number_format in metadata_columns.items():
        cell = _format_metadata_cell(image, name)
        cells[name] = "" if number_format.misreads_cell(cell, image.metadata.get(name)) else cell
    other_metadata = {name: value for name, value in image.metadata.items() if not cells.get(name)}
    return [
        _format_text_cell(image.key),
        _format_labels_cell(image.labels),
        *cells.values(),
        _format_json_cell(other_metadata) if other_metadata else "",
        *(_format_read_only_cell(getattr(image, field)) for field in READ_ONLY_FIELDS),
    ]


def _is_safe_text(text: str) -> bool:
    if text != text.strip():
        return False
    return not (_FORMULA_PATTERN.search(text) or _CONTROL_CHARACTER_PATTERN.search(text))


def _is_valid_column_name(name: str) -> bool:
    is_reserved = name.lower() in FIELDS or name.lower().endswith(READ_ONLY_SUFFIX)
    # A spreadsheet would rename the column 007 or 2020-01, but not the column 2020.
    is_stable = not is_convertible(name) or bool(re.fullmatch("[1-9][0-9]{0,8}", name))
    return bool(name) and _is_safe_text(name) and is_stable and not is_reserved


def _format_json_cell(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace(";", "\\u003b")


def _format_text_cell(text: str) -> str:
    if _is_safe_text(text) and parse_field_cell("key", text) == text:
        return text
    return _format_json_cell(text)


def _format_labels_cell(labels: Sequence[str]) -> str:
    text = "|".join(labels)
    round_trips = parse_field_cell("labels", text) == text and split_labels(text) == tuple(labels)
    return text if round_trips and _is_safe_text(text) else _format_json_cell(list(labels))


def _format_metadata_cell(image: Image, name: str) -> str:
    """Return an empty string if the value of `name` cannot be written as a plain cell."""
    value = image.metadata.get(name)
    if (text := image.metadata_text.get(name)) and is_spelling_of(text, value):
        return text
    if isinstance(value, str):
        round_trips = parse_metadata_cell(value) == value and not may_be_number(value)
        return value if round_trips and _is_safe_text(value) else ""
    text = json.dumps(value)
    return "" if isinstance(parse_metadata_cell(text), str) else text


def _format_read_only_cell(value: object) -> str:
    if isinstance(value, list | tuple):
        return _format_labels_cell(value)
    if isinstance(value, datetime):
        return value.isoformat()
    return _format_text_cell(str(value))
