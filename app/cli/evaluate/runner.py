"""Running evaluation protocols in a process pool, and printing their results."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from typer import TyperException

from app.cli.evaluate.sections import Section
from app.cli.opening import read_settings
from app.cli.output import print_json, print_stderr, print_stdout, print_table
from app.cli.progress import show_progress_bar
lazy from app.cli.evaluate.html_report import write_report
lazy from indexer.runtime.pixel_budget import PixelBudget
lazy from indexer.runtime.process_pool import ProcessPool


class EvaluationRunner:
    def __init__(self, directory: Path, pool: ProcessPool) -> None:
        self._directory = directory
        self._pool = pool

    def run_protocol[T](
        self, title: str, protocol: Callable[..., T], variants: object, **options: Any
    ) -> T:
        """Call `protocol` on the directory, with a progress bar named `title`."""
        with show_progress_bar(title) as on_progress:
            return protocol(self._directory, variants, self._pool, on_progress, **options)


@contextmanager
def open_runner(directory: Path, report_directory: Path | None) -> Iterator[EvaluationRunner]:
    if not directory.is_dir():
        raise TyperException(f"{directory} is not a directory.")
    settings = read_settings()
    if report_directory:
        # Fail before the evaluation, which can take an hour.
        report_directory.mkdir(parents=True, exist_ok=True)
        if not os.access(report_directory, os.W_OK | os.X_OK):
            raise TyperException(f"{report_directory} is not writable. Specify another --report.")

    with ProcessPool(
        settings.processes,
        pixel_budget=PixelBudget(settings.max_pixels),
        timeout=settings.decode_seconds,
    ) as pool:
        yield EvaluationRunner(directory, pool)


def output_results(
    sections: Sequence[Section], report_directory: Path | None, json_value: object | None
) -> None:
    """Print `json_value`, or the tables if it is None. Write a report if a directory is given."""
    if json_value is None:
        _print_sections(sections)
    else:
        print_json(json_value)
    if report_directory:
        print_stderr(f"Wrote {write_report(sections, report_directory)}")


def _print_sections(sections: Sequence[Section]) -> None:
    for index, section in enumerate(sections):
        if index:
            print_stdout()
        print_stdout(f"{section.title} {section.summary}")
        for table in section.tables:
            print_stdout()
            print_stdout(table.caption)
            print_table(table.header, table.rows)
