"""Parses numbers in the locale formats that spreadsheets write, such as 1,250.5 and 1.250,5."""

import re

from indexer.ingest.manifests.cells import parse_metadata_cell
from indexer.ingest.manifests.rows import create_line_error, format_value

_NUMBER_REGEXES = {
    mark: re.compile(
        rf"-?(0|[1-9][0-9]*|[1-9][0-9]{{0,2}}([{grouping}'\u2019\s][0-9]{{3}})+)([{mark}][0-9]+)?"
    )
    for mark, grouping in (".,", ",.")
}
_AMBIGUOUS_NUMBER = re.compile(r"-?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
# Only the form that spreadsheets write, because 1e5 or 12E3 is more often a code.
_SCIENTIFIC_NUMBER = re.compile(r"-?[0-9][.,][0-9]{1,14}E[-+][0-9]{2}")
# The minus sign, and the full-width characters of East Asian keyboards.
_TO_ASCII = str.maketrans(
    "\u2212\uff0d\uff0c\uff0e" + "".join(map(chr, range(0xFF10, 0xFF1A))), "--,.0123456789"
)
_INTEGER_LIST = re.compile(r"[0-9]+(,[0-9]+){2,}")


def may_be_number(cell: str) -> bool:
    cell = cell.translate(_TO_ASCII)
    return any(regex.fullmatch(cell) for regex in (*_NUMBER_REGEXES.values(), _SCIENTIFIC_NUMBER))


def is_spelling_of(text: str, number: object) -> bool:
    """Return whether `text` is `number` with either decimal mark."""
    text = text.translate(_TO_ASCII)
    readings = [
        _remove_grouping(text, mark)
        for mark, regex in _NUMBER_REGEXES.items()
        if regex.fullmatch(text)
    ]
    if _JSON_NUMBER.fullmatch(text) or _SCIENTIFIC_NUMBER.fullmatch(text):
        readings.append(text.replace(",", "."))
    return any(float(reading) == number for reading in readings)


def _find_decimal_marks(cell: str) -> set[str]:
    if _AMBIGUOUS_NUMBER.fullmatch(cell):
        return set()
    return {
        mark for mark, regex in _NUMBER_REGEXES.items() if mark in cell and regex.fullmatch(cell)
    }


def _remove_grouping(text: str, mark: str) -> str:
    return re.sub(f"[^0-9{mark}-]", "", text).replace(",", ".")


class NumberFormat:
    """Infers a column's decimal mark. Call `observe_cell` for every cell before `parse_cell`."""

    def __init__(self, separator: str) -> None:
        self._marks: set[str] = set()
        self._has_lists = False
        # Semicolons are the separator in locales where a period groups thousands.
        self._ambiguous_marks = ",." if separator == ";" else ","

    def observe_cell(self, cell: str) -> None:
        cell = cell.translate(_TO_ASCII)
        if _INTEGER_LIST.fullmatch(cell) and not may_be_number(cell):
            self._has_lists = True  # Beside 2,3,4, the cell 1,5 is a list too.
        self._marks |= _find_decimal_marks(cell)

    def parse_cell(self, line: int, cell: str) -> str | int | float | bool:
        value = self._parse_ascii_cell(line, cell.translate(_TO_ASCII))
        return cell if isinstance(value, str) else value

    def misreads_cell(self, cell: str, value: object) -> bool:
        """Return whether `cell` parses to another number than `value`, as 1.234 does beside 0,5."""
        if len(self._marks) != 1 or not _AMBIGUOUS_NUMBER.fullmatch(cell):
            return False
        return self.parse_cell(0, cell) != value

    def _parse_ascii_cell(self, line: int, cell: str) -> str | int | float | bool:
        if _SCIENTIFIC_NUMBER.fullmatch(cell):
            return float(cell.replace(",", "."))
        if self._has_lists:
            return parse_metadata_cell(cell)
        marks = self._marks if len(self._marks) == 1 else _find_decimal_marks(cell)
        mark = next(iter(marks)) if len(marks) == 1 else None
        if mark and _NUMBER_REGEXES[mark].fullmatch(cell):
            return parse_metadata_cell(_remove_grouping(cell, mark))
        match = _AMBIGUOUS_NUMBER.fullmatch(cell)
        if match and not mark and match[1] in self._ambiguous_marks:
            raise create_line_error(
                line,
                f"{format_value(cell)} is ambiguous. Write {cell}0 for a decimal mark, "
                f"or {cell.replace(match[1], '')} for a thousands separator.",
            )
        return parse_metadata_cell(cell)
