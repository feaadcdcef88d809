"""The keypoint index: approximate nearest-neighbor search over the keypoints of all pages."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import faiss
import numpy as np
from numba import njit
from numpy.typing import NDArray

from descriptors.keypoints import KeypointParams, Keypoints
from descriptors.keypoints.keypoint_set import PACKED_FRAME, PackedKeypoints, unpack_frames
from indexer.index.base import DescriptorSampler
from indexer.index.color_signatures import ColorSignatures
from indexer.index.growing_array import GrowingArray
from indexer.index.id_map import ALL_IMAGES, IdMap, NamedArrays, Scope
from indexer.index.locks import ReadWriteLock
from indexer.index.quantizer import (
    INSERT_PROBE_COUNT,
    SAMPLES_PER_LIST,
    Quantizer,
    canonicalize_mirroring,
    create_faiss_index,
    load_initial_quantizer,
    train_quantizer,
)
from indexer.models import PageDescriptor

_TARGET_LIST_LENGTH = 400
_MAX_MEAN_LIST_LENGTH = 2400
_MAX_LIST_COUNT = 2**18
_MIN_TRAINING_KEYPOINTS = 20_000
_PAGE_BATCH_SIZE = 32
_INSERT_BATCH_SIZE = 1024
"""The vectors inserted per acquisition of the write lock, which takes a few milliseconds."""
_FLIPPED_BIT = 0x80
"""Set in a packed frame's scale if the keypoint's vector was mirrored on insertion."""
_DEFAULT_PROBE_COUNT = 4


class Neighbors(NamedTuple):
    """The stored keypoints nearest to each query vector, nearest first.

    The first two axes of every array are (query vectors, neighbors).
    """

    row_ids: NDArray[np.int64]
    """The page's row in the id map, or -1 where too few neighbors were found."""
    keypoint_ids: NDArray[np.int64]
    """The keypoint's index within its page."""
    distances: NDArray[np.float32]
    """Squared Euclidean distances to the quantized vectors."""
    mirrored: NDArray[np.bool_]
    """Whether the neighbor is the mirror image of the stored keypoint."""
    frames: NDArray[np.float32]
    """As returned by `unpack_frames`."""


@dataclass(frozen=True, slots=True)
class _PageTable:
    """The per-page state, replaced as a whole so that a search sees it consistently."""

    id_map: IdMap
    first_vector_ids: NDArray[np.int64]
    """Each row's first FAISS id, followed by the next unused id. They are multiples of 8, so that
    each byte of an id bitmap belongs to one page."""
    keypoint_counts: NDArray[np.int32]
    live_bitmap: NDArray[np.uint8] | None
    """The FAISS ids of pages that are not deleted, or None if no page is deleted."""


class KeypointIndex:
    """Implements `Index`. FAISS stores the vectors under dense ids; arrays store the rest."""

    def __init__(self, params: KeypointParams, quantizer: Quantizer | None = None) -> None:
        self.params = params
        self._faiss_index = create_faiss_index(
            quantizer or load_initial_quantizer(params.dimensions)
        )
        self._lock = ReadWriteLock()
        self._frames = GrowingArray(np.empty(0, PACKED_FRAME))
        self._color_signatures = ColorSignatures()
        self._page_table = _PageTable(IdMap(), np.zeros(1, np.int64), np.empty(0, np.int32), None)

    @property
    def id_map(self) -> IdMap:
        return self._page_table.id_map

    @property
    def keypoint_counts(self) -> NDArray[np.int32]:
        """The keypoint count of each row. At least as long as any `id_map` read earlier."""
        return self._page_table.keypoint_counts

    def apply_changes(
        self, removed_image_ids: Sequence[int], added: Sequence[PageDescriptor]
    ) -> None:
        table = self._page_table
        pages = [PackedKeypoints.from_bytes(descriptor.data) for descriptor in added]
        counts = np.array([len(page.frames) for page in pages], np.int32)
        padded_counts = -(-counts // 8) * 8
        first_ids = table.first_vector_ids[-1] + np.cumsum(np.append(0, padded_counts))
        for start in range(0, len(pages), _PAGE_BATCH_SIZE):
            end = min(start + _PAGE_BATCH_SIZE, len(pages))
            self._insert_pages(pages[start:end], counts[start:end], first_ids[start : end + 1])
        self._publish_page_table(
            table.id_map.with_changes(removed_image_ids, [descriptor.ref for descriptor in added]),
            np.concatenate([table.first_vector_ids[:-1], first_ids]),
            np.concatenate([table.keypoint_counts, counts]),
        )

    def _insert_pages(
        self,
        pages: Sequence[PackedKeypoints],
        keypoint_counts: NDArray[np.int32],
        first_vector_ids: NDArray[np.int64],
    ) -> None:
        self._color_signatures.append_pages(pages)
        id_offsets = first_vector_ids[:-1] - keypoint_counts.cumsum() + keypoint_counts
        vector_ids = np.arange(keypoint_counts.sum()) + np.repeat(id_offsets, keypoint_counts)
        vectors = np.concatenate([page.vectors for page in pages], dtype=np.float32)
        vectors, is_flipped = canonicalize_mirroring(vectors, max(page.odd_count for page in pages))
        frames = np.concatenate([page.frames for page in pages])
        frames["scale"] |= is_flipped * np.uint8(_FLIPPED_BIT)
        padded_frames = np.zeros(first_vector_ids[-1] - first_vector_ids[0], PACKED_FRAME)
        padded_frames[vector_ids - first_vector_ids[0]] = frames
        self._frames.append_rows(padded_frames)
        for start in range(0, len(vector_ids), _INSERT_BATCH_SIZE):
            batch = slice(start, start + _INSERT_BATCH_SIZE)
            with self._lock.acquire_write():
                self._faiss_index.add_with_ids(vectors[batch], vector_ids[batch])

    def _publish_page_table(
        self, id_map: IdMap, first_vector_ids: NDArray[np.int64], keypoint_counts: NDArray[np.int32]
    ) -> None:
        bitmap = None if id_map.is_live.all() else _build_bitmap(id_map.is_live, first_vector_ids)
        self._page_table = _PageTable(id_map, first_vector_ids, keypoint_counts, bitmap)

    def search_neighbors(
        self,
        vectors: NDArray[np.float32],
        count: int,
        scope: Scope = ALL_IMAGES,
        *,
        odd_count: int = 0,
        probe_count: int = _DEFAULT_PROBE_COUNT,
        skipped_rows: Sequence[int] = (),
    ) -> Neighbors:
        """Find the `count` nearest keypoints in `scope`, in the `probe_count` nearest lists.

        `odd_count` is that of the query's `Keypoints`. The returned row ids are valid in any
        `id_map` read after the call.
        """
        table = self._page_table
        bitmap = table.live_bitmap
        if scope.included_ids is not None or scope.excluded_ids or skipped_rows:
            mask = table.id_map.compute_mask(scope).copy()
            mask[list(skipped_rows)] = False
            bitmap = _build_bitmap(mask, table.first_vector_ids)
        vectors, is_flipped = canonicalize_mirroring(vectors, odd_count)
        distances, vector_ids = self._search_faiss(vectors, count, probe_count, bitmap)

        is_valid = (vector_ids >= 0) & (vector_ids < table.first_vector_ids[-1])
        vector_ids[~is_valid] = 0
        row_ids = np.searchsorted(table.first_vector_ids, vector_ids, side="right") - 1
        if is_valid.any():
            frames = self._frames.rows.take(vector_ids)
        else:
            frames = np.zeros(vector_ids.shape, PACKED_FRAME)
        mirrored = (frames["scale"] >= _FLIPPED_BIT) ^ is_flipped[:, None]
        frames["scale"] &= _FLIPPED_BIT - 1
        return Neighbors(
            np.where(is_valid, row_ids, -1),
            vector_ids - table.first_vector_ids[row_ids],
            np.where(is_valid, np.maximum(distances, 0), np.float32(np.inf)),
            mirrored,
            unpack_frames(frames),
        )

    def _search_faiss(
        self,
        vectors: NDArray[np.float32],
        count: int,
        probe_count: int,
        bitmap: NDArray[np.uint8] | None,
    ) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        coarse_params = faiss.SearchParametersIVF(nprobe=max(probe_count, INSERT_PROBE_COUNT))
        params = faiss.SearchParametersIVF(nprobe=probe_count, quantizer_params=coarse_params)
        if bitmap is not None:
            # `params` holds no reference to the selector, so a local variable must.
            selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))
            params.sel = selector
        with self._lock.acquire_read():
            return self._faiss_index.search(vectors, count, params=params)

    def search_by_color(
        self, query: Keypoints, count: int, scope: Scope = ALL_IMAGES
    ) -> NDArray[np.int64]:
        """Return up to `count` row ids with the query's aspect ratio and colors, nearest first."""
        return self._color_signatures.search_nearest(query, count, self.id_map.compute_mask(scope))

    @property
    def needs_rebuild(self) -> bool:
        list_count, vector_count = self._faiss_index.nlist, self._faiss_index.ntotal
        capacity = max(list_count * _MAX_MEAN_LIST_LENGTH, _MIN_TRAINING_KEYPOINTS)
        needs_training = list_count < _MAX_LIST_COUNT and vector_count > capacity
        return needs_training or self.id_map.needs_compaction

    def create_replacement(self, sample_descriptors: DescriptorSampler) -> Self:
        return type(self)(self.params, self._train_quantizer(sample_descriptors))

    def _train_quantizer(self, sample_descriptors: DescriptorSampler) -> Quantizer | None:
        """Return None if there are too few keypoints to improve on the initial quantizer."""
        table = self._page_table
        keypoint_count = int(table.keypoint_counts.sum(where=table.id_map.is_live))
        list_count = min(keypoint_count // _TARGET_LIST_LENGTH, _MAX_LIST_COUNT)
        initial_list_count = len(load_initial_quantizer(self.params.dimensions).centroids)
        if keypoint_count < _MIN_TRAINING_KEYPOINTS or list_count <= initial_list_count:
            return None
        sample_size = list_count * SAMPLES_PER_LIST
        page_count = int(table.id_map.is_live.sum())
        descriptors = sample_descriptors(1 + sample_size * page_count // keypoint_count)
        pages = (Keypoints.from_bytes(descriptor.data) for descriptor in descriptors)
        vectors = [canonicalize_mirroring(page.vectors, page.odd_count)[0] for page in pages]
        if sum(map(len, vectors)) < list_count:
            return None
        return train_quantizer(np.vstack(vectors), list_count)

    def to_arrays(self) -> NamedArrays:
        with self._lock.acquire_read():
            table = self._page_table
            return {
                **table.id_map.to_arrays(),
                "starts": table.first_vector_ids,
                "counts": table.keypoint_counts,
                "frames": self._frames.rows.view(np.uint8),
                "sketches": self._color_signatures.rows,
                "vectors": _serialize_faiss_index(self._faiss_index),
            }

    def restore_arrays(self, arrays: NamedArrays) -> None:
        # An update appends to `sketches` first and to `counts` last.
        if len(arrays["sketches"]) != len(arrays["counts"]):
            raise ValueError("the snapshot was saved during an update")
        self._faiss_index = _deserialize_faiss_index(arrays["vectors"])
        self._frames = GrowingArray(arrays["frames"].view(PACKED_FRAME))
        self._color_signatures = ColorSignatures(arrays["sketches"])
        self._publish_page_table(IdMap.from_arrays(arrays), arrays["starts"], arrays["counts"])


def _serialize_faiss_index(index: faiss.Index) -> NDArray[np.uint8]:
    """faiss.serialize_index and deserialize_index would each make one more copy of the index."""
    buffer = io.BytesIO()
    faiss.write_index(index, faiss.PyCallbackIOWriter(buffer.write))
    return np.frombuffer(buffer.getbuffer(), np.uint8)


def _deserialize_faiss_index(data: NDArray[np.uint8]) -> faiss.Index:
    remaining = data

    def read_bytes(size: int) -> bytes:
        nonlocal remaining
        chunk, remaining = remaining[:size], remaining[size:]
        return chunk.tobytes()

    return faiss.read_index(faiss.PyCallbackIOReader(read_bytes))


@njit(nogil=True, cache=True)
def _build_bitmap(
    mask: NDArray[np.bool_], first_vector_ids: NDArray[np.int64]
) -> NDArray[np.uint8]:
    """Expand a mask of rows to a bitmap of FAISS ids."""
    bitmap = np.zeros(first_vector_ids[-1] // 8, np.uint8)
    for row_id in range(len(mask)):
        if mask[row_id]:
            bitmap[first_vector_ids[row_id] // 8 : first_vector_ids[row_id + 1] // 8] = 0xFF
    return bitmap
