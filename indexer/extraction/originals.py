"""Gives decoders access to the original file of a stored image."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from indexer.catalog import directory_files
from indexer.catalog.database import Catalog
from indexer.catalog.images import ImageRow
from indexer.errors import NotFoundError
from indexer.storage.blob_store import BlobStore, get_original_name


class OriginalReader:
    def __init__(self, catalog: Catalog, blob_store: BlobStore) -> None:
        self._catalog = catalog
        self._blob_store = blob_store

    @contextmanager
    def open_original(self, image: ImageRow) -> Iterator[Path]:
        """Yield a local path of the original, valid for the duration of the block."""
        with ExitStack() as stack:
            path = None
            if image.in_place:
                with self._catalog.read() as connection:
                    path = directory_files.find_image_path(connection, image.id)
            else:
                with suppress(FileNotFoundError):
                    blob_name = get_original_name(image.sha256)
                    path = stack.enter_context(self._blob_store.fetch_blob(blob_name))
            if path is None or not os.access(path, os.R_OK):
                remedy = (
                    "Check that its drive is mounted." if image.in_place else "Upload it again."
                )
                detail = f"The original of image {image.id} cannot be read. {remedy}"
                raise NotFoundError("original_missing", detail)
            yield path
