"""Backup and move: copies a store into an empty one, on any combination of backends."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from indexer.catalog import blob_leases, collections, replication, store_identity
from indexer.catalog.database import CATALOG_FILENAME, Catalog, Connection
from indexer.errors import ConflictError, InvalidRequestError
from indexer.maintenance.blob_copy import BlobCopier
from indexer.maintenance.findings import Finding, ProgressCallback, Report
from indexer.maintenance.garbage_collection import suspend_blob_collection
from indexer.maintenance.opening import open_existing_storage, open_storage
from indexer.maintenance.ownership import claim_copy_target
from indexer.settings import Settings
from indexer.storage.atomic_files import sync_path
from indexer.storage.blob_store import (
    BlobStore,
    get_original_name,
    get_preview_name,
    parse_blob_hash,
)
from indexer.storage.disk_reserve import allow_reserve_use

BLOB_PROGRESS_FRACTION = 0.8
"""The fraction of the reported progress that is assigned to blobs. Tables get the rest."""
ENTRIES_CREATED_BEFORE_CATALOG = {"cache", "scratch", "files", "catalog.lock", "lost+found"}


def backup_store(
    settings: Settings, target_directory: Path, on_progress: ProgressCallback = lambda _: None
) -> Report:
    """Copy a store, which may be in use, into a data directory that `pictrace serve` can open."""
    target = _build_local_settings(settings, target_directory)
    if target.data == settings.data or _contains_unrelated_files(target.data):
        detail = f"{target_directory} is not empty. Specify a new or empty directory."
        raise ConflictError("target_not_empty", detail)
    report = _copy_store(settings, target, on_progress, is_move=False)
    for directory in (target.data, target.data.parent):
        with suppress(PermissionError):  # fsync requires read permission on the directory.
            sync_path(directory)
    return report


def move_store(
    source_directory: Path, settings: Settings, on_progress: ProgressCallback = lambda _: None
) -> Report:
    """Copy a data directory into the empty store that `settings` specify. The source is kept."""
    source = _build_local_settings(settings, source_directory)
    if source.data == settings.data and not (settings.database_url and settings.files_url):
        detail = (
            f"{source_directory} would be moved onto itself. Set both PICTRACE_DATABASE_URL and "
            "PICTRACE_FILES_URL, or pass a different --data for the part that stays on disk."
        )
        raise InvalidRequestError("nowhere_to_move", detail)
    return _copy_store(source, settings, on_progress, is_move=True)


def _build_local_settings(settings: Settings, directory: Path) -> Settings:
    """Return `settings` for a store that is entirely in `directory`."""
    data = directory.expanduser().resolve()
    return settings.model_copy(update={"data": data, "database_url": None, "files_url": None})


def _contains_unrelated_files(directory: Path) -> bool:
    names = {path.name for path in directory.iterdir()} if directory.exists() else set()
    return CATALOG_FILENAME not in names and not names <= ENTRIES_CREATED_BEFORE_CATALOG


@allow_reserve_use()  # The source's disk may be full, and a backup needs no reserve of its own.
def _copy_store(
    source_settings: Settings,
    target_settings: Settings,
    on_progress: ProgressCallback,
    *,
    is_move: bool,
) -> Report:
    def report_blob_progress(fraction: float) -> None:
        on_progress(BLOB_PROGRESS_FRACTION * fraction)

    def report_table_progress(fraction: float) -> None:
        on_progress(BLOB_PROGRESS_FRACTION + (1 - BLOB_PROGRESS_FRACTION) * fraction)

    with (
        open_existing_storage(source_settings) as source,
        open_storage(target_settings, _claim_empty_target) as target,
        suspend_blob_collection(source.catalog),
    ):
        # Blobs are copied first, so the snapshot is held only for the tables and the newest blobs.
        copier = BlobCopier(source.blob_store, target.blob_store)
        with source.catalog.read() as connection:
            blob_names = _list_referenced_blobs(connection)
        copier.copy_blobs(blob_names, report_blob_progress)

        # One transaction inserts all rows and marks the target as complete.
        with (
            source.catalog.open_snapshot() as source_snapshot,
            target.catalog.write(may_idle=True) as target_connection,
        ):
            _require_empty_catalog(target_connection)
            replication.copy_tables(source_snapshot, target_connection, report_table_progress)
            blob_names = _list_referenced_blobs(target_connection)
            copier.copy_blobs(blob_names)
            _mark_other_blobs_unreferenced(target_connection, target.blob_store, blob_names)
            if is_move:
                _require_unchanged_source(source.catalog, source_snapshot)
                collections.assign_missing_uuids(target_connection)
            store_identity.set_state(target_connection, "whole")

            findings = _report_damaged_originals(
                target_connection, copier.damaged_hashes, blob_names
            )
            return Report(replication.count_images(target_connection), list(findings))


def _claim_empty_target(catalog: Catalog, blob_store: BlobStore) -> None:
    with catalog.read() as connection:
        _require_empty_catalog(connection)
    claim_copy_target(catalog, blob_store)


def _require_empty_catalog(connection: Connection) -> None:
    if not replication.is_catalog_empty(connection):
        detail = (
            "The target already contains a store, which is never overwritten. "
            "Specify a new directory or an empty database."
        )
        raise ConflictError("target_not_empty", detail)


def _require_unchanged_source(catalog: Catalog, snapshot: Connection) -> None:
    with catalog.read() as connection:
        if replication.has_changed_since(snapshot, connection):
            detail = (
                "The source store was modified during the move, and those writes would be lost. "
                "Stop its server and workers, then run this command again."
            )
            raise ConflictError("source_in_use", detail)


def _list_referenced_blobs(connection: Connection) -> set[str]:
    hashes = replication.list_referenced_hashes(connection)
    return {*map(get_original_name, hashes.originals), *map(get_preview_name, hashes.previews)}


def _mark_other_blobs_unreferenced(
    connection: Connection, blob_store: BlobStore, referenced_names: set[str]
) -> None:
    """Schedule the deletion of blobs whose images were deleted between the two copy passes."""
    other_names = (name for name in blob_store.list_blobs() if name not in referenced_names)
    blob_leases.mark_unreferenced(connection, filter(None, map(parse_blob_hash, other_names)))


def _report_damaged_originals(
    connection: Connection, damaged_hashes: set[str], referenced_names: set[str]
) -> Iterator[Finding]:
    for sha256 in sorted(damaged_hashes):
        name = get_original_name(sha256)
        if name not in referenced_names:
            continue
        detail = f"{name} is missing or damaged in the source store. Upload the file again."
        locations = replication.list_uploaded_images(connection, sha256)
        for location in locations:
            yield Finding("original_unsound", detail, location.collection, location.key)
        if not locations:  # Only a job item references it.
            yield Finding("original_unsound", detail)
