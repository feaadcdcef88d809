"""Reads a CSV manifest as spreadsheets save it."""

import csv
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from indexer.errors import InvalidRequestError
from indexer.ingest.manifests.baseline import BASELINE_FIELD
from indexer.ingest.manifests.cells import READ_ONLY_SUFFIX, parse_field_cell
from indexer.ingest.manifests.numbers import NumberFormat
from indexer.ingest.manifests.rows import (
    FIELDS,
    ManifestRow,
    attach_baseline,
    attach_identity,
    build_row,
    create_line_error,
    format_value,
    parse_baseline,
    parse_spellings,
)

_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 50
_MAX_CELLS_PER_ROW = 16_384  # A spreadsheet's own limit.

csv.field_size_limit(16 << 20)  # The default, 128 KB, is less than the metadata limit.


class _Record(NamedTuple):
    line: int
    cells: list[str]


class Table:
    """Parses the rows on each iteration. `open_lines` returns a new iterator over the lines."""

    def __init__(self, open_lines: Callable[[], Iterator[str]]) -> None:
        self._open_lines = open_lines
        self._start, self._separator = _find_header(list(islice(open_lines(), _MAX_TITLE_LINES)))
        records = self._read_records()
        self._header = next(records)
        self._columns = _parse_columns(self._header)
        self._metadata_indexes = {
            index for index, column in enumerate(self._columns) if _is_metadata_column(column)
        }
        self._read_only_indexes = {
            column.lower().removesuffix(READ_ONLY_SUFFIX): index
            for index, column in enumerate(self._columns)
            if column.lower().endswith(READ_ONLY_SUFFIX)
        }
        self._number_formats = {
            index: NumberFormat(self._separator) for index in self._metadata_indexes
        }
        for record in records:
            for index, cell in enumerate(record.cells):
                if cell and index in self._metadata_indexes:
                    self._number_formats[index].observe_cell(cell)

    def __iter__(self) -> Iterator[ManifestRow]:
        for record in islice(self._read_records(), 1, None):
            is_repeated_header = record.cells == self._header.cells and len(record.cells) > 1
            if not is_repeated_header:
                yield self._parse_record(record)

    def _read_records(self) -> Iterator[_Record]:
        lines = islice(self._open_lines(), self._start, None)
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True)
        line = self._start + 1
        try:
            for cells in reader:
                if len(cells) > _MAX_CELLS_PER_ROW:
                    raise create_line_error(
                        line, f"it has over {_MAX_CELLS_PER_ROW:,} cells. Remove columns."
                    )
                if any(stripped := [cell.strip() for cell in cells]):
                    yield _Record(line, stripped)
                line = self._start + reader.line_num + 1
        except csv.Error as error:
            text = next(islice(self._open_lines(), line - 1, None))
            raise create_line_error(
                line,
                f"{format_value(text.strip())} cannot be split into cells ({error}). Close each "
                "quote just before the separator, and double any quote inside a value.",
            ) from error

    def _parse_record(self, record: _Record) -> ManifestRow:
        line, cells = record
        read_only_cells = {
            name: cells[index]
            for name, index in self._read_only_indexes.items()
            if index < len(cells)
        }
        baseline = parse_baseline(line, read_only_cells.get(BASELINE_FIELD))
        values: dict[str, Any] = {"metadata": {}} if self._metadata_indexes else {}
        spellings: dict[str, Any] = {}
        for index, cell in enumerate(cells):
            column = self._columns[index] if index < len(self._columns) else ""
            if column in FIELDS:
                values[column] = parse_field_cell(column, cell)
                if cell and column == "metadata" and isinstance(values[column], dict):
                    spellings |= parse_spellings(cell)
            elif cell and index in self._metadata_indexes:
                if baseline and baseline.is_unedited_cell(column, cell):
                    values[column] = baseline.values[column]
                else:
                    values[column] = self._number_formats[index].parse_cell(line, cell)
                    spellings[column] = cell
            elif cell and not column and not (index == 0 and cell.isdigit()):  # A row number.
                raise create_line_error(
                    line,
                    f"{format_value(cell)} is in column {index + 1}, which has no name. Name the "
                    f"column, or put double quotes around a value that contains "
                    f"{self._separator!r}.",
                )
        row = build_row(line, values.items(), spellings)
        if baseline:
            return attach_baseline(row, baseline)
        if sha256 := read_only_cells.get("sha256"):
            return attach_identity(row, read_only_cells.get("id"), sha256)
        return row


def _find_header(lines: list[str]) -> tuple[int, str]:
    """Return the index of the first line with a `file` or `key` column, and its separator."""
    single_column_header = None
    for start, text in enumerate(lines):
        for separator in _SEPARATORS:
            cells = next(csv.reader([text[:100_000]], delimiter=separator, skipinitialspace=True))
            names = [name for cell in cells if (name := cell.strip().lower())]
            if "file" in names or "key" in names:
                if len(names) > 1:
                    return start, separator
                # One word may be a title, so a later header with more columns takes precedence.
                single_column_header = single_column_header or (start, separator)
    if single_column_header:
        return single_column_header
    first_line = next((text.strip() for text in lines if text.strip()), None)
    description = f"It starts with {format_value(first_line)}" if first_line else "It is empty"
    raise InvalidRequestError(
        "bad_manifest",
        f"The manifest has no column named file or key. {description}. Give it a header such as "
        "file,key,labels, split by commas, semicolons or tabs.",
    )


def _parse_columns(header: _Record) -> list[str]:
    columns = [cell.lower() if cell.lower() in FIELDS else cell for cell in header.cells]
    for column, count in Counter(columns).items():
        if column and count > 1:
            raise create_line_error(
                header.line, f"two columns are named {format_value(column)}. Rename one."
            )
    return columns


def _is_metadata_column(column: str) -> bool:
    return bool(column) and column not in FIELDS and not column.lower().endswith(READ_ONLY_SUFFIX)
