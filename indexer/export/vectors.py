"""Exports a collection's global descriptors as NumPy arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from indexer.catalog import collections, images, stored_descriptors
from indexer.catalog.database import Catalog
from indexer.catalog.images import Selection
from indexer.index.deserialization import deserialize_intact


class VectorExporter:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def export_vectors(self, collection_name: str, selection: Selection) -> dict[str, NDArray[Any]]:
        """Return `id`, `page` and one (N, dimensions) array for each enabled vector extractor.

        There is one row per page, in id order. A row is NaN if its descriptor is damaged, or if
        the page's original was unreadable when the collection's settings changed.
        """
        with self._catalog.open_snapshot() as connection:
            collection = collections.get_collection(connection, collection_name)
            image_ids = images.list_image_ids(connection, collection, selection)
            descriptors_by_config = {
                config: stored_descriptors.get_image_descriptors(
                    connection, config.descriptor_id, image_ids
                )
                for config in collection.settings.vector_configs
            }

        refs = sorted(
            {ref for descriptors in descriptors_by_config.values() for ref, _ in descriptors}
        )
        row_by_ref = {ref: row for row, ref in enumerate(refs)}
        arrays: dict[str, NDArray[Any]] = {
            "id": np.array([ref.image_id for ref in refs], np.int64),
            "page": np.array([ref.page for ref in refs], np.int32),
        }
        for config, descriptors in descriptors_by_config.items():
            vectors = np.full((len(refs), config.dimensions), np.nan, np.float32)
            for descriptor in descriptors:
                for ref, vector in deserialize_intact(config, [descriptor]).items():
                    vectors[row_by_ref[ref]] = vector
            arrays[config.extractor.export_name] = vectors
        return arrays
