"""Searches pages by color grid and aspect ratio, to find copies that have too few keypoints."""

import math
from collections.abc import Sequence

import numpy as np
from numba import njit
from numpy.typing import NDArray

from descriptors.keypoints.keypoint_set import Keypoints, PackedKeypoints
from descriptors.keypoints.thumbnail import COLOR_GRID_SHAPE
from indexer.index.growing_array import GrowingArray

_COLOR_VALUE_COUNT = math.prod(COLOR_GRID_SHAPE)
_ASPECT_STEPS_PER_OCTAVE = 16
_MAX_SQUARED_DISTANCE = 8**2 * _COLOR_VALUE_COUNT
"""Resizing and compressing a small image shifts its colors by up to about eight levels."""


class ColorSignatures:
    """One signature per index row: the color grid, then the quantized aspect ratio."""

    def __init__(self, rows: NDArray[np.uint8] | None = None) -> None:
        if rows is None:
            rows = np.empty((0, _COLOR_VALUE_COUNT + 1), np.uint8)
        self._signatures = GrowingArray(rows)

    @property
    def rows(self) -> NDArray[np.uint8]:
        return self._signatures.rows

    def append_pages(self, pages: Sequence[PackedKeypoints]) -> None:
        self._signatures.append_rows(np.array([_compute_signature(page) for page in pages]))

    def search_nearest(
        self, query: Keypoints, count: int, mask: NDArray[np.bool_]
    ) -> NDArray[np.int64]:
        """Return up to `count` row ids in `mask` that could be copies of `query`, nearest first."""
        distances = _compute_distances(self.rows[: len(mask)], _compute_signature(query))
        row_ids = np.flatnonzero((distances <= _MAX_SQUARED_DISTANCE) & mask)
        return row_ids[np.argsort(distances[row_ids], kind="stable")[:count]]


def _compute_signature(page: Keypoints | PackedKeypoints) -> NDArray[np.uint8]:
    aspect_step = 128 + round(_ASPECT_STEPS_PER_OCTAVE * math.log2(page.width / page.height))
    return np.append(page.color_grid, np.uint8(min(max(aspect_step, 0), 255)))


@njit(nogil=True, cache=True)
def _compute_distances(rows: NDArray[np.uint8], query: NDArray[np.uint8]) -> NDArray[np.int32]:
    """Return squared color distances. A row of another aspect ratio gets one above the maximum."""
    distances = np.full(len(rows), _MAX_SQUARED_DISTANCE + 1, np.int32)
    for row_id in range(len(rows)):
        row = rows[row_id]
        if abs(np.int32(row[-1]) - np.int32(query[-1])) <= 2:
            total = np.int32(0)
            for i in range(len(row) - 1):
                difference = np.int32(np.int32(row[i]) - np.int32(query[i]))
                total = np.int32(total + difference * difference)
            distances[row_id] = total
    return distances
