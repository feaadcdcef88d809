"""Indexes of global descriptors: one vector per page, searched exactly."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

import faiss
import numpy as np
from numpy.typing import NDArray

from descriptors.vectors import (
    FIXED_POINT_SCALE,
    STORED_DTYPE,
    Vector,
    quantize_vector,
    serialize_vector,
)
from indexer.index import ls_scan
from indexer.index.base import DescriptorSampler
from indexer.index.growing_array import GrowingArray
from indexer.index.id_map import ALL_IMAGES, IdMap, NamedArrays, Scope
from indexer.models import PageDescriptor, PageRef

Distance = Literal["ls", "l1", "l2"]

_METRICS = frozendict(ls=ls_scan.LS, l1=ls_scan.L1, l2=ls_scan.L2)

# Column names, which are also keys in the snapshot format.
_VECTORS, _CODES, _ERROR_BOUNDS = "vectors", "sketches", "slacks"


class Neighbor(NamedTuple):
    ref: PageRef
    distance: float


def compute_ls_distance(a: Vector, b: Vector) -> float:
    """Compute the Ls distance of two vectors, exactly as a search reports it."""
    if a.shape != b.shape:
        raise ValueError(f"vectors must have equal dimensions, got {len(a)} and {len(b)}")
    return ls_scan.compute_distance(quantize_vector(a), quantize_vector(b), ls_scan.LS)


class VectorIndex(ABC):
    """Implements `Index` as named columns, each with one row per row of the id map."""

    def __init__(self, dimensions: int) -> None:
        self.dimensions = dimensions
        self.id_map = IdMap()
        empty_columns = self._encode_vectors(np.empty((0, dimensions), STORED_DTYPE))
        self._columns = {name: GrowingArray(rows) for name, rows in empty_columns.items()}

    @abstractmethod
    def search_nearest(
        self,
        vector: Vector,
        count: int,
        scope: Scope = ALL_IMAGES,
        distance: Distance | None = None,
    ) -> list[Neighbor]:
        """Return the `count` nearest pages in `scope`, nearest first.

        If `distance` is None, the index's own metric is used.
        """

    @abstractmethod
    def _encode_vectors(self, vectors: NDArray[np.int16]) -> NamedArrays:
        """Return each column's rows for (N, dimensions) fixed-point vectors."""

    def apply_changes(
        self, removed_image_ids: Sequence[int], added: Sequence[PageDescriptor]
    ) -> None:
        expected_size = self.dimensions * STORED_DTYPE.itemsize
        for _, data in added:
            if len(data) != expected_size:
                raise ValueError(
                    f"expected a vector of {self.dimensions} values in {expected_size} bytes, "
                    f"got {len(data)} bytes"
                )
        vectors = np.frombuffer(b"".join(data for _, data in added), STORED_DTYPE)
        for name, rows in self._encode_vectors(vectors.reshape(-1, self.dimensions)).items():
            self._columns[name].append_rows(rows)
        # The id map is replaced last, so that no search sees a row id before its row exists.
        self.id_map = self.id_map.with_changes(removed_image_ids, [ref for ref, _ in added])

    @property
    def needs_rebuild(self) -> bool:
        return self.id_map.needs_compaction

    def create_replacement(self, sample_descriptors: DescriptorSampler) -> Self:
        return type(self)(self.dimensions)

    def to_arrays(self) -> NamedArrays:
        id_map = self.id_map
        columns = {name: column.rows[: len(id_map)] for name, column in self._columns.items()}
        return {**id_map.to_arrays(), **columns}

    def restore_arrays(self, arrays: NamedArrays) -> None:
        self._columns = {name: GrowingArray(arrays[name]) for name in self._columns}
        self.id_map = IdMap.from_arrays(arrays)

    def _encode_query(self, vector: Vector) -> NamedArrays:
        """Quantize a query like a stored vector, so that an image's distance to itself is 0."""
        if vector.shape != (self.dimensions,):
            raise ValueError(f"expected a vector of {self.dimensions} values, got {vector.shape}")
        columns = self._encode_vectors(quantize_vector(vector)[None])
        return {name: rows[0] for name, rows in columns.items()}


class LsIndex(VectorIndex):
    """Non-negative vectors, ranked by the Ls distance or, on request, by L1 or L2."""

    def _encode_vectors(self, vectors: NDArray[np.int16]) -> NamedArrays:
        if (vectors < 0).any():
            minimum = vectors.min() / FIXED_POINT_SCALE
            raise ValueError(f"the Ls distance requires non-negative values, got {minimum:.4g}")
        codes, error_bounds = ls_scan.encode_vectors(vectors)
        return {_VECTORS: vectors, _CODES: codes, _ERROR_BOUNDS: error_bounds}

    def search_nearest(
        self,
        vector: Vector,
        count: int,
        scope: Scope = ALL_IMAGES,
        distance: Distance | None = None,
    ) -> list[Neighbor]:
        query = self._encode_query(vector)
        id_map = self.id_map
        count = min(count, len(id_map))
        if count < 1:
            return []
        row_ids, distances = ls_scan.scan_vectors(
            query[_VECTORS],
            query[_CODES],
            int(query[_ERROR_BOUNDS]),
            _create_read_only_view(self._columns[_VECTORS].rows),
            _create_read_only_view(self._columns[_CODES].rows),
            _create_read_only_view(self._columns[_ERROR_BOUNDS].rows),
            _create_read_only_view(id_map.compute_mask(scope)),
            count,
            _METRICS[distance or "ls"],
        )
        return _select_nearest(count, id_map, row_ids, distances)


class CosineIndex(VectorIndex):
    """Unit vectors, ranked by 1 - cosine similarity."""

    def _encode_vectors(self, vectors: NDArray[np.int16]) -> NamedArrays:
        return {_VECTORS: vectors / np.float32(FIXED_POINT_SCALE)}

    def search_nearest(
        self,
        vector: Vector,
        count: int,
        scope: Scope = ALL_IMAGES,
        distance: Distance | None = None,
    ) -> list[Neighbor]:
        if distance is not None:
            raise ValueError(f"distance must be None for a cosine index, got {distance!r}")
        query = self._encode_query(vector)[_VECTORS]
        id_map = self.id_map
        mask = id_map.compute_mask(scope)
        available_count = int(np.count_nonzero(mask))
        if min(count, available_count) < 1:
            return []
        # FAISS breaks ties arbitrarily, so fetch more until all ties at rank `count` are included.
        fetch_count = count + 16
        while True:
            row_ids, squared = self._search_flat(query, min(fetch_count, available_count), mask)
            if fetch_count >= available_count or squared[-1] > squared[count - 1]:
                return _select_nearest(count, id_map, row_ids, squared / 2)
            fetch_count *= 8

    def _search_flat(
        self, query: Vector, count: int, mask: NDArray[np.bool_]
    ) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """Return row ids and squared L2 distances.

        It runs FAISS's kernel on our array, because a FAISS index cannot grow during a search.
        """
        vectors = self._columns[_VECTORS].rows
        bitmap = np.packbits(mask, bitorder="little")
        row_ids, squared_distances = np.empty(count, np.int64), np.empty(count, np.float32)
        faiss.knn_L2sqr(
            faiss.swig_ptr(query),
            faiss.swig_ptr(vectors),
            self.dimensions,
            1,
            len(mask),
            count,
            faiss.swig_ptr(squared_distances),
            faiss.swig_ptr(row_ids),
            None,
            faiss.IDSelectorBitmap(bitmap),
        )
        return row_ids, squared_distances


def warm_up_vector_kernels() -> None:
    """Compile or load the numba kernels of the Ls scan."""
    vector = np.zeros(2, np.float32)
    index = LsIndex(len(vector))
    index.apply_changes([], [PageDescriptor(PageRef(1, 1), serialize_vector(vector))])
    index.search_nearest(vector, 1)
    compute_ls_distance(vector, vector)


def _create_read_only_view(array: NDArray[Any]) -> NDArray[Any]:
    """numba would otherwise compile the scan for each mix of read-only and writable arrays."""
    view = array.view()
    view.flags.writeable = False
    return view


def _select_nearest(
    count: int, id_map: IdMap, row_ids: NDArray[np.int64], distances: NDArray[Any]
) -> list[Neighbor]:
    """Order ties by image id and page, not row id, so pagination is stable across rebuilds."""
    image_ids, pages = id_map.image_ids[row_ids], id_map.pages[row_ids]
    order = np.lexsort((pages, image_ids, distances))[:count]
    refs = map(PageRef, image_ids[order].tolist(), pages[order].tolist(), strict=True)
    return list(map(Neighbor, refs, distances[order].tolist(), strict=True))
