"""Terminal output: results on stdout, diagnostics on stderr, control characters escaped."""

import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

import typer
lazy from pydantic_core import to_json
lazy from rich.cells import cell_len

# Control characters, line separators, bidirectional overrides, and surrogates (undecodable bytes).
_UNSAFE_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMERIC_CELL = re.compile(r"-?[\d,.]*%?( ± [\d.]+)?")


def escape_control_characters(value: object) -> str:
    """Return `value` as a single line that contains no terminal control sequence."""
    return _UNSAFE_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], str(value))


def print_stdout(text: str = "") -> None:
    print(escape_control_characters(text), flush=True)


def print_stderr(text: str) -> None:
    print(escape_control_characters(text), file=sys.stderr, flush=True)


def format_json(value: object) -> str:
    """Serialize a wire model, or a dict or list of them, as one line of ASCII."""
    return to_json(value, ensure_ascii=True, inf_nan_mode="null").decode()


def print_json(value: object) -> None:
    print(format_json(value), flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print one line per row, never truncated. Empty columns are omitted."""
    # rich.table.Table takes 4.5 s per 10,000 rows, and `pictrace list` prints up to 100,000.
    cells = [[_format_cell(value) for value in row] for row in rows]
    columns = [
        _pad_column(_format_cell(title), values)
        for title, *values in zip(header, *cells, strict=True)
        if any(values)
    ]
    for index, row in enumerate(zip(*columns, strict=True)):
        line = "  ".join(row).rstrip()
        print(typer.style(line, bold=True) if index == 0 and sys.stdout.isatty() else line)
    sys.stdout.flush()


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_percent(fraction: float | None, digits: int = 0) -> str | None:
    return None if fraction is None else f"{fraction:.{digits}%}"


def format_local_time(timestamp: datetime) -> str:
    return f"{timestamp.astimezone():%Y-%m-%d %H:%M}"


def require_confirmation(question: str, *, assume_yes: bool) -> None:
    """Raise unless the user confirms at the terminal or passed `--yes`."""
    if assume_yes:
        return
    if not sys.stdin.isatty():
        raise typer.TyperException(f"{question} Pass --yes to confirm.")
    typer.confirm(escape_control_characters(question), abort=True, err=True)


def _format_cell(value: object) -> str:
    return "" if value is None else escape_control_characters(value)


def _pad_column(title: str, values: list[str]) -> list[str]:
    """Pad the title and values to one display width. A numeric column is right-aligned."""
    cells = [title, *values]
    widths = [cell_len(cell) for cell in cells]
    column_width = max(widths)
    paddings = (" " * (column_width - width) for width in widths)
    if all(map(_NUMERIC_CELL.fullmatch, values)):
        return [padding + cell for padding, cell in zip(paddings, cells, strict=True)]
    return [cell + padding for padding, cell in zip(paddings, cells, strict=True)]
