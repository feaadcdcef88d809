"""`pictrace ingest`: adds directories, files and archives, and applies a manifest."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, TyperException

from app.cli.exit_handling import ExitCode
from app.cli.housekeeping import save_index_snapshots
from app.cli.job_reports import is_successful, print_job_report
from app.cli.job_waiter import JobWaiter
from app.cli.opening import open_engine
from app.cli.options import (
    DEFAULT_COLLECTION,
    CollectionOption,
    DataOption,
    ExcludeOption,
    FollowLinksOption,
    JsonOption,
    NoWaitOption,
)
from app.cli.output import format_count, print_json, print_stderr, print_stdout
from app.cli.progress import show_progress_bar
lazy from indexer.catalog.jobs import Job
lazy from indexer.engine import Engine
lazy from indexer.ingest.batches import Batch


def ingest_paths(
    paths: Annotated[
        list[Path] | None, Argument(metavar="PATH", help="Directories, images, zip or tar files.")
    ] = None,
    manifest_path: Annotated[
        Path | None,
        Option(
            "--manifest",
            metavar="FILE",
            help="CSV or JSON Lines with `file` or `key`, `labels` (joined by |) and any metadata. "
            "Without a PATH, it updates stored images. With a directory, it is applied after the "
            "scan.",
        ),
    ] = None,
    label_by_subdirectory: Annotated[
        bool,
        Option(
            "--label-by-folder",
            help="Label each unlabeled image with the name of its subdirectory: FOLDER/cats/1.jpg "
            "gets the label `cats`.",
        ),
    ] = False,
    key_prefix: Annotated[
        str | None,
        Option(
            "--name", metavar="TEXT", help="The prefix of a directory's keys. Default: its name."
        ),
    ] = None,
    exclusion_patterns: ExcludeOption = None,
    follow_links: FollowLinksOption = False,
    no_wait: NoWaitOption = False,
    collection: CollectionOption = DEFAULT_COLLECTION,
    data_directory: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add directories, images or archives to a collection.

    A directory is indexed in place and never modified. Its images get the keys
    <directory name>/<path>, and a second run processes only what changed. Images and archives
    that are named individually are copied into the store.

    \b
      pictrace ingest ~/Pictures --exclude '*.xmp'
      pictrace ingest scans.zip --manifest scans.csv
      pictrace ingest --manifest corrected.csv

    An invalid file is reported and the others are still added; the exit code is then 3. --json
    prints one line per job, or null for an unchanged directory.
    """
    paths = paths or []
    patterns = exclusion_patterns or ()
    for path in filter(None, [*paths, manifest_path]):
        path.stat()  # Raises for a nonexistent path before anything is changed.
    directories = [path for path in paths if path.is_dir()]
    files = [path for path in paths if not path.is_dir()]
    if not (paths or manifest_path):
        raise TyperException("Specify a directory, an image, an archive or --manifest.")
    if key_prefix is not None and len(directories) != 1:
        raise TyperException("--name requires exactly one directory.")
    if manifest_path and directories and files:
        raise TyperException(
            "--manifest applies to either directories or files. Run one command for each."
        )
    if label_by_subdirectory and (no_wait or not directories):
        raise TyperException(
            "--label-by-folder requires a directory, and cannot be combined with --no-wait."
        )

    with (
        open_engine(data_directory, create=bool(paths)) as engine,
        engine.batches.open_batch(collection, patterns) as batch,
    ):
        waiter = JobWaiter(engine)
        jobs: list[Job] = []

        def wait_and_report(job: Job) -> None:
            jobs.append(job if no_wait else waiter.wait_for_job(job))
            print_job_report(engine, jobs[-1], as_json=as_json)

        if manifest_path:
            with manifest_path.open("rb") as stream:
                batch.read_manifest(stream)
        for directory in directories:
            for job in _iterate_scan_jobs(
                engine,
                collection,
                directory,
                key_prefix,
                patterns,
                follow_links=follow_links,
                allow_rescan=not no_wait,
            ):
                if job:
                    wait_and_report(job)
                else:
                    _print_unchanged_directory(engine, collection, directory, as_json=as_json)
            if label_by_subdirectory:
                labeled_count = engine.directories.label_by_subdirectory(collection, directory)
                print_stderr(f"Labeled {format_count(labeled_count, 'image')} by subdirectory.")
        if files or manifest_path:
            _add_files(batch, files)
            wait_and_report(batch.submit_job())
        if not no_wait and any(job.kind == "ingest" for job in jobs):
            save_index_snapshots(engine, collection)
        if not (as_json or no_wait):
            image_count = engine.collections.get_collection(collection).image_count
            print_stdout(
                f"The collection {collection!r} holds {format_count(image_count, 'image')}."
            )
    if not all(map(is_successful, jobs)):
        raise Exit(ExitCode.INCOMPLETE)


def _iterate_scan_jobs(
    engine: Engine,
    collection: str,
    directory: Path,
    key_prefix: str | None,
    exclusion_patterns: Sequence[str],
    *,
    follow_links: bool,
    allow_rescan: bool,
) -> Iterator[Job | None]:
    """Yield the scan's job, or None if nothing changed. The caller waits for each job.

    A scan can return the unfinished job of an earlier scan, which lacks any later changes. With
    `allow_rescan`, a second scan follows it.
    """

    def scan_directory() -> Job | None:
        with show_progress_bar(f"Listing {directory.resolve().name}"):
            return engine.directories.scan_directory(
                collection,
                directory,
                name=key_prefix,
                exclusion_patterns=exclusion_patterns,
                follow_links=follow_links,
            )

    last_job_id = max((job.id for job in engine.jobs.list_jobs(limit=1)), default=0)
    job = scan_directory()
    yield job
    is_earlier_scan = job is not None and job.id <= last_job_id
    if allow_rescan and is_earlier_scan and (job := scan_directory()):
        yield job


def _print_unchanged_directory(
    engine: Engine, collection: str, directory: Path, *, as_json: bool
) -> None:
    if as_json:
        print_json(None)
        return
    print_stdout(f"Nothing has changed in {directory} since its last scan.")
    for file, detail in engine.directories.list_failures(collection, directory).items():
        print_stderr(f"Failed earlier: {file}: {detail}")


def _add_files(batch: Batch, paths: list[Path]) -> None:
    with show_progress_bar("Copying into the store") as report_progress:
        for index, path in enumerate(paths):
            if not path.is_file():
                raise TyperException(f"{path} is a pipe or a device. Save it as a file first.")
            report_progress(index / len(paths), path.name)
            with path.open("rb") as stream:
                batch.add_file(str(path), stream)
