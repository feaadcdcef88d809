"""`pictrace backup`, `check` and `move`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, TyperException

from app.cli.exit_handling import ExitCode
from app.cli.opening import read_settings
from app.cli.options import DataOption, JsonOption
from app.cli.output import format_count, print_json, print_stdout, print_table
from app.cli.progress import show_progress_bar
lazy from app.schemas import maintenance as schemas
lazy from indexer.maintenance import store_check, store_copy
lazy from indexer.maintenance.findings import Report


def backup_store(
    target_directory: Annotated[Path, Argument(metavar="DEST", help="A new or empty directory.")],
    data_directory: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Copy the store to a directory, even while a server is running.

    The copy is verified, and `pictrace serve --data DEST` opens it. Directories that are indexed
    in place are not copied. To resume an interrupted backup, run the same command again.
    """
    settings = read_settings(data_directory)
    with show_progress_bar("Backing up") as report_progress:
        report = store_copy.backup_store(settings, target_directory, report_progress)
    summary = f"Backed up {format_count(report.images, 'image')} to {target_directory}."
    _print_report(report, summary, as_json=as_json)
    if not report.is_healthy:
        raise Exit(ExitCode.INCOMPLETE)


def move_store(
    source_directory: Annotated[
        Path, Argument(metavar="SOURCE", help="A data directory, or a backup.")
    ],
    data_directory: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Copy a local store to PostgreSQL and S3.

    The target is the empty store that PICTRACE_DATABASE_URL, PICTRACE_FILES_URL and --data
    specify. The copy is verified. Stop the old server first. Nothing is removed from SOURCE.
    """
    settings = read_settings(data_directory)
    with show_progress_bar("Moving") as report_progress:
        report = store_copy.move_store(source_directory, settings, report_progress)
    images = format_count(report.images, "image")
    summary = f"The new store holds {images}. Nothing was removed from {source_directory}."
    _print_report(report, summary, as_json=as_json)
    if not report.is_healthy:
        raise Exit(ExitCode.INCOMPLETE)


def check_store(
    data_directory: DataOption = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only report; repair nothing.")] = False,
    free_strays: Annotated[
        bool, Option("--free-strays", help="Delete unreferenced originals.")
    ] = False,
    adopt_files: Annotated[
        bool,
        Option(
            "--adopt-files",
            help="Assign files that belong to another catalog to this one. The other catalog, if "
            "it still exists, can then no longer open them.",
        ),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Verify the store, and repair what can be repaired.

    It reads every original, can run while a server is running, and never deletes an image or a
    referenced file. Exits with 1 if a fault remains.
    """
    if dry_run + free_strays + adopt_files > 1:
        raise TyperException("Specify only one of --dry-run, --free-strays and --adopt-files.")
    settings = read_settings(data_directory)
    with show_progress_bar("Checking") as report_progress:
        report = store_check.check_store(
            settings,
            report_progress,
            repair=not dry_run,
            delete_unreferenced_originals=free_strays,
            adopt_files=adopt_files,
        )
    _print_report(report, f"Checked {format_count(report.images, 'image')}.", as_json=as_json)
    if not report.is_healthy:
        raise Exit(ExitCode.NEGATIVE_RESULT)


def _print_report(report: Report, summary: str, *, as_json: bool) -> None:
    if as_json:
        print_json(schemas.StoreReport.model_validate(report))
    elif findings := report.findings:
        rows = (
            (
                "repaired" if finding.repaired else "unrepaired",
                finding.collection,
                finding.key,
                finding.detail,
            )
            for finding in findings
        )
        print_table(("State", "Collection", "Key", "Fault"), rows)
        faults = format_count(len(findings), "fault")
        repaired_count = sum(finding.repaired for finding in findings)
        print_stdout(f"{summary} Found {faults}, and repaired {repaired_count:,}.")
    else:
        print_stdout(f"{summary} Found no fault.")
