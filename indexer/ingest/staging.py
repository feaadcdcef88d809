"""Stores originals under a lease, which protects them until the rows that refer to them commit."""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from indexer.catalog import blob_leases
from indexer.catalog.database import Catalog, Connection
from indexer.errors import UnavailableError
from indexer.storage.blob_store import BlobStore, get_original_name
from indexer.storage.uploads import Upload


class StagedOriginals:
    """A context manager. An exception releases the leases, so that the blobs are collected."""

    def __init__(self, catalog: Catalog, blob_store: BlobStore) -> None:
        self._catalog = catalog
        self._blob_store = blob_store
        self._holder = uuid.uuid4().hex
        self._lease_count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        # A hung object store may still complete the write, so that lease is left to expire.
        may_be_writing = isinstance(error, UnavailableError) and error.code == "files_unavailable"
        if isinstance(error, Exception) and self._lease_count and not may_be_writing:
            with suppress(UnavailableError), self._catalog.write() as connection:
                blob_leases.release_leases(connection, self._holder)

    def store_uploads(self, uploads: Sequence[Upload]) -> None:
        if not uploads:
            return
        with self._catalog.write() as connection:
            hashes = [upload.sha256 for upload in uploads]
            blob_leases.acquire_leases(connection, self._holder, hashes)
        self._lease_count += len(uploads)
        contents = {get_original_name(upload.sha256): upload.content for upload in uploads}
        self._blob_store.put_blobs(contents)

    def release_leases(self, connection: Connection) -> None:
        """Call this in the transaction that writes the references."""
        if not self._lease_count:
            return
        if blob_leases.release_leases(connection, self._holder) != self._lease_count:
            detail = "The upload outlasted the lease on its files. Send it in smaller batches."
            raise UnavailableError("upload_expired", detail)
