"""Verifies that a catalog and a blob store belong to each other.

Garbage collection deletes the blobs that the catalog does not reference. With the wrong catalog it
would delete another store's images, and with the wrong blob store every original would appear to
be missing. The catalog's UUID is therefore also stored in a marker blob.
"""

from indexer.catalog import store_identity
from indexer.catalog.database import Catalog
from indexer.catalog.store_identity import StoreIdentity, StoreState
from indexer.errors import ConflictError
from indexer.storage.blob_store import BlobStore

OWNER_MARKER_NAME = "owner"


class StoreMismatchError(ConflictError):
    def __init__(self, blob_store: BlobStore, owner_uuid: str | None) -> None:
        if owner_uuid:
            problem = f"The files in {blob_store.location} belong to another catalog"
        else:
            problem = f"This catalog's files are not in {blob_store.location}"
        detail = (
            f"{problem}; nothing was modified. Check --data, PICTRACE_DATABASE_URL and "
            "PICTRACE_FILES_URL. If the catalog or the files are permanently lost, restore a "
            "backup, or continue with the remaining data: `pictrace check --adopt-files`."
        )
        super().__init__("store_mismatch", detail)


def claim_blob_store(catalog: Catalog, blob_store: BlobStore) -> None:
    """Write the owner marker of a new store, or verify the marker of an existing one."""
    identity = _load_identity(catalog, initial_state="new")
    if identity.state == "filling":
        detail = (
            "This store is the target of a backup or a move that has not finished. "
            "Run that command again to resume it."
        )
        raise ConflictError("unfinished_copy", detail)
    if identity.state == "new":
        _write_marker_if_unowned(blob_store, identity)
        with catalog.write() as connection:
            store_identity.set_state(connection, "whole", expected_state="new")
    elif (owner_uuid := _read_marker(blob_store)) != identity.uuid:
        raise StoreMismatchError(blob_store, owner_uuid)


def adopt_blob_store(catalog: Catalog, blob_store: BlobStore) -> None:
    """Claim the blob store even if its owner marker is missing or names another catalog."""
    _write_marker(blob_store, _load_identity(catalog, initial_state="new"))
    claim_blob_store(catalog, blob_store)


def claim_copy_target(catalog: Catalog, blob_store: BlobStore) -> None:
    """Claim an empty store, and prevent its use until the copy sets its state to `whole`."""
    identity = _load_identity(catalog, initial_state="filling")
    is_resumed = identity.state == "filling" and _read_marker(blob_store) == identity.uuid
    if not is_resumed and any(blob_store.list_blobs()):
        detail = f"{blob_store.location} already contains files. Specify an empty location."
        raise ConflictError("target_not_empty", detail)
    _write_marker_if_unowned(blob_store, identity)
    with catalog.write() as connection:
        store_identity.set_state(connection, "filling")


def _load_identity(catalog: Catalog, *, initial_state: StoreState) -> StoreIdentity:
    """Return the store's identity. Takes the write lock only if it has to create one."""
    with catalog.read() as connection:
        if identity := store_identity.find_identity(connection):
            return identity
    with catalog.write() as connection:
        return store_identity.get_or_create_identity(connection, initial_state)


def _read_marker(blob_store: BlobStore) -> str | None:
    try:
        with blob_store.fetch_blob(OWNER_MARKER_NAME) as path:
            return path.read_text(errors="replace")
    except FileNotFoundError:
        return None


def _write_marker(blob_store: BlobStore, identity: StoreIdentity) -> None:
    blob_store.put_blobs({OWNER_MARKER_NAME: identity.uuid.encode()})


def _write_marker_if_unowned(blob_store: BlobStore, identity: StoreIdentity) -> None:
    if (owner_uuid := _read_marker(blob_store)) not in (None, identity.uuid):
        raise StoreMismatchError(blob_store, owner_uuid)
    _write_marker(blob_store, identity)
