"""Reads, edits and deletes stored images. `indexer.ingest` adds them."""

import hashlib
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import batched
from typing import BinaryIO

from indexer.catalog import collections, deferred_edits, images
from indexer.catalog.collections import Collection
from indexer.catalog.database import MAX_BOUND_VALUES, Catalog, Connection
from indexer.catalog.edits import Edit, UserFields, apply_edit
from indexer.catalog.images import Image, ImageOrder, ImagePage, ImageRow, Selection
from indexer.catalog.write_targets import WriteTarget, resolve_targets
from indexer.catalog.writer import open_writer
from indexer.errors import InvalidRequestError, NotFoundError
from indexer.extraction.originals import OriginalReader
from indexer.extraction.previews import render_preview
from indexer.ingest.image_finder import ImageFinder
from indexer.runtime.process_pool import ProcessPool
from indexer.storage.blob_store import BlobStore, get_preview_name
from indexer.storage.disk_reserve import allow_reserve_use

_ALL_IMAGES = Selection()


class ImageService:
    def __init__(
        self,
        catalog: Catalog,
        blob_store: BlobStore,
        original_reader: OriginalReader,
        query_pool: ProcessPool,
        on_commit: Callable[[], None],
    ) -> None:
        self._catalog = catalog
        self._blob_store = blob_store
        self._original_reader = original_reader
        self._query_pool = query_pool
        self._on_commit = on_commit

    def get_image(self, collection_name: str, image_id: int) -> Image:
        return self.get_image_row(collection_name, image_id).to_image()

    def get_image_row(self, collection_name: str, image_id: int) -> ImageRow:
        with self._catalog.read() as connection:
            collection = collections.get_collection(connection, collection_name)
            return images.get_image_row(connection, collection, image_id)

    def list_images(
        self,
        collection_name: str,
        selection: Selection = _ALL_IMAGES,
        *,
        order: ImageOrder = "oldest",
        cursor: str | None = None,
        limit: int = 100,
    ) -> ImagePage:
        with self._catalog.open_snapshot() as connection:
            collection = collections.get_collection(connection, collection_name)
            return images.list_images(
                connection, collection, selection, order=order, cursor=cursor, limit=limit
            )

    def iterate_images(
        self, collection_name: str, selection: Selection = _ALL_IMAGES
    ) -> Iterator[Image]:
        """Yield the selected images of one catalog snapshot, in id order."""
        with self._catalog.open_snapshot() as connection:
            collection = collections.get_collection(connection, collection_name)
            image_ids = images.list_image_ids(connection, collection, selection)
            for batch in batched(image_ids, MAX_BOUND_VALUES, strict=False):
                images_by_id = images.get_images(connection, batch)
                yield from (images_by_id[image_id] for image_id in batch)

    def edit_images(self, collection_name: str, selection: Selection, edit: Edit) -> int:
        """Return the number of selected images, including those that are still queued."""
        apply_edit(UserFields(), edit, version=1)  # Validates it, even if nothing is stored yet.
        with open_writer(self._catalog, collection_name) as writer:
            targets = _resolve_targets(writer.connection, writer.collection, selection)
            writer.edit_images([target.image_id for target in targets if target.image_id], edit)
            keys = {key for target in targets if not target.image_id for key in target.keys}
            deferred_edits.defer_edit(writer.connection, writer.collection, keys, edit)
        return count_targets(targets)

    def list_targets(self, collection_name: str, selection: Selection) -> list[WriteTarget]:
        """Return what a deletion would select now, to be confirmed for `delete_images`."""
        with self._catalog.open_snapshot() as connection:
            collection = collections.get_collection(connection, collection_name)
            return _resolve_targets(connection, collection, selection)

    @allow_reserve_use()
    def delete_images(
        self,
        collection_name: str,
        selection: Selection,
        confirmed: Sequence[WriteTarget] | None = None,
    ) -> int:
        """Return the number of deleted images. Files indexed in place are never modified.

        With `confirmed`, an image that has come to match `selection` since then is kept.
        """
        with open_writer(self._catalog, collection_name) as writer:
            targets = _resolve_targets(writer.connection, writer.collection, selection)
            if confirmed is not None:
                confirmed_keys = {key for target in confirmed for key in target.keys}
                targets = [target for target in targets if target.keys & confirmed_keys]
            writer.write_tombstones(list({key for target in targets for key in target.keys}))
            writer.delete_images([target.image_id for target in targets if target.image_id])
        self._on_commit()
        return count_targets(targets)

    def open_original(self, collection_name: str, image_id: int) -> tuple[Image, BinaryIO]:
        image = self.get_image_row(collection_name, image_id)
        with self._original_reader.open_original(image) as path:
            file = path.open("rb")
        # A path in a directory may have been replaced since the scan, even by a link to elsewhere.
        is_intact = file.seek(0, io.SEEK_END) == image.file_size
        file.seek(0)
        if is_intact and image.in_place:
            is_intact = hashlib.file_digest(file, "sha256").hexdigest() == image.sha256
            file.seek(0)
        if not is_intact:
            file.close()
            detail = (
                f"The original of image {image_id} has changed since it was indexed. "
                "Restore it, or scan its directory."
            )
            raise NotFoundError("original_missing", detail)
        return image.to_image(), file

    def read_preview(self, image: ImageRow, page: int = 1) -> bytes:
        """Return a small JPEG. Only the first page's is stored; others are rendered on demand."""
        if not 1 <= page <= image.pages:
            raise NotFoundError("no_such_page", f"Image {image.id} has {image.pages} page(s).")
        if page == 1:
            blob_name = get_preview_name(image.sha256)
            with suppress(FileNotFoundError), self._blob_store.fetch_blob(blob_name) as path:
                return path.read_bytes()
        with self._original_reader.open_original(image) as path:
            return self._query_pool.run_function(render_preview, path, page)


def count_targets(targets: Sequence[WriteTarget]) -> int:
    return sum(target.is_counted for target in targets)


def _resolve_targets(
    connection: Connection, collection: Collection, selection: Selection
) -> list[WriteTarget]:
    if selection.is_unrestricted:
        detail = 'Select images with `key` or `filter`. The filter {"id": {"gt": 0}} selects all.'
        raise InvalidRequestError("nothing_selected", detail)
    return resolve_targets(connection, collection, selection, ImageFinder().find_image_ids)
