"""Scans directories that are indexed in place, and queues a job for the files that changed."""

import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from indexer.catalog import (
    directories,
    directory_files,
    directory_links,
    directory_writer,
    job_items,
    jobs,
)
from indexer.catalog.database import Catalog, Connection
from indexer.catalog.directories import Directory, SizeLimits, decode_path
from indexer.catalog.job_items import NewItem, Outcome
from indexer.catalog.jobs import Job, JobProgress
from indexer.catalog.validation import validate_key
from indexer.catalog.writer import Writer, open_writer
from indexer.errors import ConflictError, InvalidRequestError, NotFoundError
from indexer.ingest import directory_registration
from indexer.ingest.directory_changes import (
    DirectoryChanges,
    find_changes,
    find_displaced_files,
    find_offline_mounts,
)
from indexer.ingest.directory_labels import apply_directory_labels
from indexer.ingest.directory_links import apply_link_policy
from indexer.ingest.directory_listing import UNREADABLE_SIZE, list_directory
from indexer.ingest.directory_registration import escape_path, find_by_path, list_registered

logger = logging.getLogger(__name__)


class DirectoryService:
    def __init__(
        self,
        catalog: Catalog,
        data_directory: Path,
        on_job_queued: Callable[[], None],
        size_limits: SizeLimits,
    ) -> None:
        self._catalog = catalog
        self._data_directory = data_directory.resolve()
        self._size_limits = size_limits
        self._on_job_queued = on_job_queued

    def register_directory(
        self,
        collection_name: str,
        path: Path,
        *,
        name: str | None = None,
        exclusion_patterns: Sequence[str] = (),
    ) -> Directory:
        """`name` is the prefix of the keys, and defaults to the directory's own name."""
        return directory_registration.register_directory(
            self._catalog, collection_name, path, name, exclusion_patterns
        )

    def scan_directory(
        self,
        collection_name: str,
        path: Path,
        *,
        name: str | None = None,
        exclusion_patterns: Sequence[str] = (),
        follow_links: bool = False,
    ) -> Job | None:
        """Return the queued job, an earlier scan's unfinished job, or None if nothing changed.

        Without `follow_links`, a symlink to a file outside the directory is read only if an
        earlier scan accepted that target.
        """
        directory = self.register_directory(
            collection_name, path, name=name, exclusion_patterns=exclusion_patterns
        )
        limits = self._size_limits
        with self._catalog.read() as connection:
            if job := _find_unfinished_scan(connection, directory):
                return job
        if limits != (directory.max_file_bytes, directory.max_pixels):
            with self._catalog.write() as connection:
                directories.set_size_limits(connection, directory, limits)
        with self._catalog.read() as connection:
            files = directory_files.list_known_files(connection, directory.id)
            approved_hashes = directory_links.list_target_hashes(connection, directory.id)
        known_files = {file.path: file for file in files}
        listing = list_directory(
            decode_path(directory.path), directory.exclusion_patterns, self._data_directory
        )
        offline_mounts = find_offline_mounts(directory, known_files, listing)
        if "" in offline_mounts:
            detail = (
                f"{path} contains none of its indexed images, so its drive may be unmounted. "
                "Nothing was removed. If the files were deleted, delete their images."
            )
            raise ConflictError("folder_unavailable", detail)
        target_hashes, kept_links = apply_link_policy(
            directory, listing, known_files, approved_hashes, follow_links=follow_links
        )
        if offline_mounts or any(file.size == UNREADABLE_SIZE for file in listing.files.values()):
            target_hashes |= approved_hashes  # Their links may be in what could not be listed.
        changes = find_changes(known_files, listing, offline_mounts)
        changes.missing_file_ids.extend(
            find_displaced_files(self._catalog, directory, listing, changes.backed_up_files)
        )
        changes.changed_files.extend(kept_links)
        for item in changes.changed_files:
            _assign_key(item, directory.name)
        with open_writer(self._catalog, collection_name) as writer:
            if job := _find_unfinished_scan(writer.connection, directory):
                return job
            mount_points = listing.mount_points + offline_mounts
            directories.set_mount_points(writer.connection, directory.id, mount_points)
            directory_links.set_target_hashes(writer.connection, directory.id, target_hashes)
            if directory.has_unchecked_links and not offline_mounts:
                directories.mark_links_checked(writer.connection, directory.id)
            job = _queue_changes(writer, directory, changes)
        for link in kept_links:
            logger.warning("%s: %s", link.key, link.outcome.detail)
        self._on_job_queued()
        return job

    def rescan_directory(
        self, collection_name: str, path: Path, *, follow_links: bool = False
    ) -> None:
        """Scan on a schedule. Unlike `scan_directory`, this never recreates a collection."""
        with self._catalog.read() as connection:
            if not list_registered(connection, collection_name):
                return
        try:
            self.scan_directory(collection_name, path, follow_links=follow_links)
        except ConflictError as error:
            logger.warning("%s", error)

    def list_failures(self, collection_name: str, path: Path) -> dict[str, str]:
        """Map each file that scans skip until it changes to its error message."""
        with self._catalog.read() as connection:
            directory = _get_directory(connection, collection_name, path)
            failures = directory_files.list_failures(connection, directory.id)
        return {escape_path(os.fsdecode(file)): detail for file, detail in failures.items()}

    def label_by_subdirectory(self, collection_name: str, path: Path) -> int:
        """Label the unlabeled images of a scanned directory, and return their count."""
        with open_writer(self._catalog, collection_name) as writer:
            directory = _get_directory(writer.connection, collection_name, path)
            return apply_directory_labels(writer, directory)


def finish_scan(writer: Writer, job_id: int, directory_id: int) -> None:
    """Delete the images of missing files. Until the scan ends, such a file may only have moved."""
    if count := directory_writer.delete_missing_images(writer, directory_id):
        detail = (
            f"Removed {count:,} whose files are missing or excluded. Their labels are restored if "
            "the files reappear."
        )
        jobs.update_progress(writer.connection, job_id, JobProgress(detail=detail))


def _get_directory(connection: Connection, collection_name: str, path: Path) -> Directory:
    if directory := find_by_path(list_registered(connection, collection_name), path):
        return directory
    raise NotFoundError("folder_unavailable", f"{path} is not indexed in {collection_name!r}.")


def _find_unfinished_scan(connection: Connection, directory: Directory) -> Job | None:
    unfinished_jobs = jobs.list_unfinished_jobs(connection, directory_id=directory.id)
    return unfinished_jobs[0].to_job() if unfinished_jobs else None


def _assign_key(item: NewItem, directory_name: str) -> None:
    item.file = escape_path(item.file)
    try:
        item.key = validate_key(f"{directory_name}/{item.file}")
    except InvalidRequestError as error:
        item.outcome = Outcome("failed", error.code, f"The path is too long. {error}")


def _queue_changes(writer: Writer, directory: Directory, changes: DirectoryChanges) -> Job | None:
    connection, items = writer.connection, changes.changed_files
    directory_files.mark_files_missing(connection, changes.missing_file_ids)
    if not items and not directory_files.has_missing_images(connection, directory.id):
        return None
    unindexed = [(item, item.outcome) for item in items if item.outcome.state != "queued"]
    directory_files.record_unindexed_files(connection, directory.id, unindexed)
    job = job_items.create_job_with_items(
        connection, writer.collection, "ingest", items, directory_id=directory.id
    )
    if job.state == "done":
        finish_scan(writer, job.id, directory.id)
    return jobs.get_job_row(connection, job.id).to_job()
