"""The presentation of one evaluation, shared by the terminal output and the HTML report."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

lazy from matplotlib.axes import Axes

# An alias is evaluated on demand. As a field annotation, `Axes` would import matplotlib at startup.
type DrawFunction = Callable[[Axes], None]


class Table(NamedTuple):
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | None]]


class Plot(NamedTuple):
    file_stem: str
    title: str
    draw: DrawFunction


@dataclass(frozen=True, slots=True)
class Section:
    name: str
    """The subcommand's name, and its key in figures.json."""
    title: str
    summary: str
    metrics: object
    """The wire model that `--json` prints."""
    tables: Sequence[Table]
    plots: Sequence[Plot]


def collect_metrics(sections: Iterable[Section]) -> dict[str, object]:
    return {section.name: section.metrics for section in sections}


def format_percentage(fraction: float | None, digits: int = 2) -> str | None:
    """Format `fraction` out of 100 with no percent sign, as in the papers' tables."""
    return None if fraction is None else f"{100 * fraction:.{digits}f}"


def format_unreadable_note(unreadable_count: int) -> str:
    """Return a sentence to append to a summary, or an empty string if the count is 0."""
    return f" Unreadable files skipped: {unreadable_count:,}." if unreadable_count else ""
