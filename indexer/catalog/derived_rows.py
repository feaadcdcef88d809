"""Writes the rows that are derived from an image: its terms and its descriptors."""

from collections.abc import Sequence

from sqlalchemy import Connection

from indexer.catalog import stored_descriptors, terms
from indexer.catalog.collections import Collection
from indexer.catalog.images import ImageRow
from indexer.models import SerializedDescriptor


class _InsertBuffer:
    """Batches the inserts for new images, which is much faster than a statement per image."""

    def __init__(self, connection: Connection, collection: Collection) -> None:
        self._connection = connection
        self._collection = collection
        self._images: list[ImageRow] = []
        self._descriptors: list[tuple[int, SerializedDescriptor]] = []

    def add_image(self, image: ImageRow, descriptors: Sequence[SerializedDescriptor]) -> None:
        self._images.append(image)
        self._descriptors += [(image.id, descriptor) for descriptor in descriptors]

    def flush(self) -> Connection:
        """Execute the buffered inserts, and return the connection for the next statement."""
        terms.insert_terms(self._connection, self._images)
        stored_descriptors.insert_descriptors(self._connection, self._collection, self._descriptors)
        self._images.clear()
        self._descriptors.clear()
        return self._connection


class DerivedRowWriter:
    """`Writer`'s only access to terms and descriptors.

    It can obtain a connection only by flushing its buffer, so no statement can run ahead of a
    buffered insert.
    """

    def __init__(self, connection: Connection, collection: Collection) -> None:
        self._collection = collection
        self._buffer = _InsertBuffer(connection, collection)

    def add_new_image(self, image: ImageRow, descriptors: Sequence[SerializedDescriptor]) -> None:
        self._buffer.add_image(image, descriptors)

    def replace_terms(self, images: Sequence[ImageRow]) -> None:
        if images:
            terms.replace_terms(self._buffer.flush(), images)

    def get_descriptor_ids(self, image_id: int) -> set[str]:
        return stored_descriptors.get_descriptor_ids(self._buffer.flush(), image_id)

    def insert_descriptors(
        self, image_id: int, descriptors: Sequence[SerializedDescriptor]
    ) -> None:
        pairs = [(image_id, descriptor) for descriptor in descriptors]
        stored_descriptors.insert_descriptors(self._buffer.flush(), self._collection, pairs)

    def delete_descriptors(self, image_ids: Sequence[int]) -> None:
        stored_descriptors.delete_descriptors(self._buffer.flush(), self._collection, image_ids)

    def flush(self) -> None:
        self._buffer.flush()
