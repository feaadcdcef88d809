"""Verifies a store, which may be in use, and repairs the data that can be recomputed."""

from collections.abc import Iterator
from itertools import batched
from pathlib import Path

import numpy as np

from descriptors.extractor import DescriptorConfig
from indexer.catalog import blob_leases, collections, dialects, integrity, jobs
from indexer.catalog.collections import Collection
from indexer.catalog.database import MAX_BOUND_VALUES, Catalog
from indexer.catalog.writer import open_writer
from indexer.extraction.pools import create_extraction_pool
from indexer.index.reader import read_snapshot_contents
from indexer.index.snapshots import get_snapshot_path
from indexer.maintenance.findings import Finding, ProgressCallback, Report
from indexer.maintenance.garbage_collection import GarbageCollector, suspend_blob_collection
from indexer.maintenance.image_check import ImageChecker
from indexer.maintenance.opening import open_existing_storage
from indexer.maintenance.ownership import adopt_blob_store, claim_blob_store
from indexer.settings import Settings
from indexer.storage.blob_store import BlobStore, get_original_name, parse_blob_hash


def check_store(
    settings: Settings,
    on_progress: ProgressCallback = lambda _: None,
    *,
    repair: bool = True,
    delete_unreferenced_originals: bool = False,
    adopt_files: bool = False,
) -> Report:
    """Check image counts, images, index snapshots and unreferenced blobs.

    `delete_unreferenced_originals` applies only with `repair`. `adopt_files` claims the blob store
    even if its owner marker is missing or names another catalog.
    """
    prepare = adopt_blob_store if adopt_files else claim_blob_store
    with open_existing_storage(settings, prepare) as storage:
        catalog, blob_store = storage.catalog, storage.blob_store
        with catalog.read() as connection:
            # A damaged database must not be written to, or used to decide which blobs to delete.
            dialects.check_integrity(connection)
            all_collections = collections.list_collections(connection)

        findings = list(_check_image_counts(catalog, repair=repair))

        expected_count = sum(collection.image_count for collection in all_collections)
        checked_count = 0
        with create_extraction_pool(settings) as pool, suspend_blob_collection(catalog):
            checker = ImageChecker(catalog, blob_store, pool, repair=repair)
            for image_findings in checker.check_images():
                findings += image_findings
                checked_count += 1
                on_progress(checked_count / max(checked_count, expected_count))

        for collection in all_collections:
            findings += _check_snapshots(
                catalog, storage.cache_directory, collection, repair=repair
            )
        findings += _check_unreferenced_blobs(
            catalog,
            blob_store,
            delete_previews=repair,
            delete_originals=repair and delete_unreferenced_originals,
        )
        return Report(checked_count, findings)


def _check_image_counts(catalog: Catalog, *, repair: bool) -> Iterator[Finding]:
    with catalog.read() as connection:
        mismatches = integrity.list_count_mismatches(connection)
    for mismatch in mismatches:
        if repair:
            with open_writer(catalog, mismatch.collection) as writer:
                integrity.recount_images(writer.connection, writer.collection.id)
        detail = (
            f"The stored image count is {mismatch.stored_count:,}, "
            f"but the collection contains {mismatch.actual_count:,} images."
        )
        yield Finding("count_wrong", detail, mismatch.collection, repaired=repair)


def _check_snapshots(
    catalog: Catalog, cache_directory: Path, collection: Collection, *, repair: bool
) -> Iterator[Finding]:
    for config in collection.configs:
        path = get_snapshot_path(cache_directory, collection, config)
        if path.exists() and not _is_snapshot_consistent(catalog, collection, config, path):
            if repair:
                path.unlink(missing_ok=True)
            detail = (
                f"The index snapshot {path.name} is damaged or inconsistent with the catalog. "
                "After it is deleted, the next start rebuilds the index."
            )
            yield Finding("snapshot_wrong", detail, collection.name, repaired=repair)


def _is_snapshot_consistent(
    catalog: Catalog, collection: Collection, config: DescriptorConfig, path: Path
) -> bool:
    """Return whether the snapshot has the expected images, ignoring those changed after it."""
    snapshot = read_snapshot_contents(catalog, collection, config, path)
    if snapshot is None:
        return False
    with catalog.open_snapshot() as connection:
        logged = integrity.list_logged_images(
            connection, collection, config.descriptor_id, snapshot.version
        )
    if snapshot.version > logged.latest_version:
        return False
    unchanged_ids = np.setdiff1d(snapshot.image_ids, np.array(logged.changed_ids, np.int64))
    return np.array_equal(unchanged_ids, logged.unchanged_ids)


def _check_unreferenced_blobs(
    catalog: Catalog, blob_store: BlobStore, *, delete_previews: bool, delete_originals: bool
) -> Iterator[Finding]:
    # Otherwise a blob that is collected during the listing could be reported as unreferenced.
    with suspend_blob_collection(catalog):
        original_hashes, preview_hashes = _find_unreferenced_blobs(catalog, blob_store)
    # Blobs are collected by hash, so deleting such a preview would delete its original too.
    preview_hashes -= original_hashes

    if delete_previews:
        hashes = preview_hashes | original_hashes if delete_originals else preview_hashes
        # The collector checks the references again, under its lock, before it deletes a blob.
        with catalog.write() as connection:
            blob_leases.mark_unreferenced(connection, hashes)
        GarbageCollector(catalog, blob_store).delete_unreferenced_blobs()

    if preview_hashes:
        detail = f"Previews that no image references: {len(preview_hashes):,}."
        yield Finding("stray_previews", detail, repaired=delete_previews)
    if original_hashes:
        detail = (
            f"Originals that no image references: {len(original_hashes):,}, for example "
            f"{get_original_name(min(original_hashes))}. If the catalog is older than the files, "
            "these are later uploads: copy them elsewhere. --free-strays deletes them."
        )
        yield Finding("stray_originals", detail, repaired=delete_originals)


def _find_unreferenced_blobs(catalog: Catalog, blob_store: BlobStore) -> tuple[set[str], set[str]]:
    """Return the hashes of the unreferenced originals and of the unreferenced previews."""
    original_hashes: set[str] = set()
    preview_hashes: set[str] = set()
    for names in batched(blob_store.list_blobs(), MAX_BOUND_VALUES, strict=False):
        hash_by_name = {name: sha256 for name in names if (sha256 := parse_blob_hash(name))}
        with catalog.open_snapshot() as connection:
            references = integrity.find_blob_references(connection, [*set(hash_by_name.values())])
            # A directory scan stores a preview shortly before it commits the image's row.
            is_ingesting = bool(jobs.list_unfinished_jobs(connection, kind="ingest"))
        for name, sha256 in hash_by_name.items():
            if sha256 in references.pending:
                continue
            if name == get_original_name(sha256):
                if sha256 not in references.uploaded:
                    original_hashes.add(sha256)
            elif sha256 not in references.indexed and not is_ingesting:
                preview_hashes.add(sha256)
    return original_hashes, preview_hashes
