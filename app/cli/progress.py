"""Progress bars, shown only when stderr is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy from rich import progress
lazy from rich.console import Console

from app.cli.output import escape_control_characters


@contextmanager
def show_progress_bar(title: str) -> Iterator[Callable[..., None]]:
    """Yield `report_progress(fraction, note="")`. The bar is indeterminate until its first call."""
    if not sys.stderr.isatty():
        yield lambda fraction, note="": None
        return

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False),
        progress.TimeRemainingColumn(compact=True),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=5,
    )
    task_id = bar.add_task(escape_control_characters(title), total=None, note="")

    def report_progress(fraction: float, note: str = "") -> None:
        bar.update(task_id, total=1, completed=fraction, note=escape_control_characters(note))

    with bar:
        yield report_progress
