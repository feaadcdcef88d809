"""Copies blobs between two blob stores, and verifies each copy."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import batched

from indexer.catalog.replication import CopyMismatchError
from indexer.maintenance.checksums import compute_blob_hash, compute_file_hash
from indexer.maintenance.findings import ProgressCallback
from indexer.storage.blob_store import BlobStore, get_original_name, parse_blob_hash

THREAD_COUNT = 8
BLOB_BATCH_SIZE = 8 * THREAD_COUNT


class BlobCopier:
    def __init__(self, source: BlobStore, target: BlobStore) -> None:
        self._source = source
        self._target = target
        self._processed_names: set[str] = set()
        self.damaged_hashes: set[str] = set()
        """The hashes of the originals that are missing or damaged in the source."""

    def copy_blobs(self, names: set[str], on_progress: ProgressCallback = lambda _: None) -> None:
        """Copy the blobs in `names` that no earlier call has processed."""
        remaining_names = sorted(names - self._processed_names)
        with ThreadPoolExecutor(THREAD_COUNT) as executor:
            for batch in batched(remaining_names, BLOB_BATCH_SIZE, strict=False):
                list(executor.map(self._copy_blob, batch))
                self._processed_names.update(batch)
                on_progress(len(self._processed_names) / len(names))

    def _copy_blob(self, name: str) -> None:
        expected_hash = parse_blob_hash(name)
        if expected_hash is None or name != get_original_name(expected_hash):
            self._transfer_blob(name)  # A preview's name has the original's hash, not its own.
            return
        if compute_blob_hash(self._target, name) == expected_hash:
            return  # An interrupted run has already copied it.
        if self._transfer_blob(name) != expected_hash:
            self.damaged_hashes.add(expected_hash)

    def _transfer_blob(self, name: str) -> str | None:
        """Return the hash of the copied content, or None if the source blob is unreadable."""
        with ExitStack() as stack:
            try:
                path = stack.enter_context(self._source.fetch_blob(name))
                source_hash = compute_file_hash(path)
            except OSError:
                return None  # One unreadable blob must not abort the copy of all others.
            self._target.put_blobs({name: path})
        if compute_blob_hash(self._target, name) != source_hash:
            raise CopyMismatchError(f"The file {name}")
        return source_hash
