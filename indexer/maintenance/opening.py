"""Opens the catalog, the blob store and the local directories of a store."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from indexer.catalog import collections
from indexer.catalog.database import CATALOG_FILENAME, Catalog
from indexer.errors import NotFoundError
from indexer.maintenance.ownership import claim_blob_store
from indexer.settings import Settings
from indexer.storage.backends import open_blob_store
from indexer.storage.blob_store import BlobStore
from indexer.storage.disk_reserve import RESERVE_FILENAME, DiskReserve, allow_reserve_use
from indexer.storage.permissions import (
    PRIVATE_DIRECTORY_MODE,
    create_private_directory,
    restrict_permissions,
)
from indexer.storage.scratch import open_scratch_directory

# The data directory may also contain other programs' files, whose permissions are left alone.
_STORE_ENTRY_PATTERNS = (
    f"{CATALOG_FILENAME}*",
    "catalog.lock",
    RESERVE_FILENAME,
    "catalog.pre-migration-*",
    "server.lock",
    "worker.lock",
    "first-key.txt",
    "cache",
    "files",
    "scratch",
)

type PrepareStorage = Callable[[Catalog, BlobStore], None]
"""Runs when a store is opened, and raises if the store must not be used."""


@dataclass(frozen=True, slots=True)
class Storage:
    catalog: Catalog
    blob_store: BlobStore
    scratch_directory: Path
    """Private to this process, and deleted on close."""
    cache_directory: Path
    """Contains only files that can be rebuilt from the catalog."""


def prepare_for_use(catalog: Catalog, blob_store: BlobStore) -> None:
    """Verify ownership, and assign new UUIDs to the collections of a restored backup."""
    claim_blob_store(catalog, blob_store)
    with catalog.write() as connection:
        collections.assign_missing_uuids(connection)


@contextmanager
def open_storage(
    settings: Settings, prepare: PrepareStorage = prepare_for_use
) -> Iterator[Storage]:
    """Open the store that `settings` specify, creating or migrating it if necessary."""
    settings.data.mkdir(PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
    for pattern in _STORE_ENTRY_PATTERNS:
        for path in settings.data.glob(pattern):
            restrict_permissions(path)
    DiskReserve(settings.data / CATALOG_FILENAME).release_if_disk_full()
    cache_directory = settings.data / "cache"
    create_private_directory(cache_directory)
    database_url = settings.database_url.get_secret_value() if settings.database_url else None
    with open_scratch_directory(settings.data / "scratch") as scratch_directory:
        blob_store = open_blob_store(settings.data, settings.files_url, scratch_directory)
        with closing(Catalog(settings.data, database_url)) as catalog:
            with allow_reserve_use():
                prepare(catalog, blob_store)
            yield Storage(catalog, blob_store, scratch_directory, cache_directory)


def open_existing_storage(
    settings: Settings, prepare: PrepareStorage = claim_blob_store
) -> AbstractContextManager[Storage]:
    """Open a store without assigning collection UUIDs, so that a backup stays restorable."""
    if not settings.database_url and not (settings.data / CATALOG_FILENAME).is_file():
        detail = f"There is no store in {settings.data}: {CATALOG_FILENAME} does not exist."
        raise NotFoundError("no_store", detail)
    return open_storage(settings, prepare)
