"""Removal of the error that quantization to a palette explains.

That error is largest on rare colors, so it is local and would otherwise resemble an edit.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from indexer.matching.content.models import Pixels

# With fewer colors, an image is more likely a flat graphic than a quantized photograph.
_MIN_COLOR_COUNT, _MAX_COLOR_COUNT = 60, 256
_MIN_PALETTE_DEVIATION = 2.0
_SAMPLE_COUNT = 1000
_MAX_COMMON_DISTANCE, _MAX_RARE_FRACTION = 24, 0.05
_MAX_EXPLAINED_DISTANCE = 48.0
# Fast quantizers do not assign the nearest color.
_DISTANCE_MULTIPLE = 2.0
_TABLE_SIZE = 1024


def equalize_palette(first: Pixels, second: Pixels) -> tuple[Pixels, Pixels]:
    """If exactly one RGB image has a palette, move the other toward it by the expected error."""
    first_palette, second_palette = _find_palette(first), _find_palette(second)
    if not len(second_palette) and _is_quantization(first_palette, second):
        return first, _remove_quantization_error(second, first, first_palette)
    if not len(first_palette) and _is_quantization(second_palette, first):
        return _remove_quantization_error(first, second, second_palette), second
    return first, second


def _is_quantization(palette: NDArray[np.int64], rgb: Pixels) -> bool:
    """Return whether a quantizer could have chosen `palette` for `rgb`.

    A graphic can have few colors without one, and its differences must not be explained away.
    """
    if len(palette) < _MIN_COLOR_COUNT:
        return False
    # The blends of a few flat colors lie on a line or in a plane. Those of a plane rarely fill
    # a palette exactly, whereas a quantizer does.
    axis = 1 if len(palette) >= _MAX_COLOR_COUNT - 2 else 0
    if np.linalg.eigvalsh(np.cov(palette.T))[axis] < _MIN_PALETTE_DEVIATION**2:
        return False
    colors = rgb.reshape(-1, 3)
    distances = cdist(colors[:: 1 + len(colors) // _SAMPLE_COUNT], palette).min(axis=1)
    return bool(np.mean(distances > _MAX_COMMON_DISTANCE) < _MAX_RARE_FRACTION)


def count_palette_colors(rgb: Pixels) -> int:
    """Return the number of distinct colors, or 0 if no palette can hold them."""
    return len(_find_palette(np.ascontiguousarray(rgb)))


@njit(nogil=True, cache=True)
def _find_palette(rgb: Pixels) -> NDArray[np.int64]:
    """Return the (N, 3) distinct colors, or none if there are more than `_MAX_COLOR_COUNT`."""
    colors = rgb.reshape(-1, 3)
    table = np.full(_TABLE_SIZE, -1)
    palette = np.empty((_MAX_COLOR_COUNT, 3), np.int64)
    count = 0
    for index in range(len(colors)):
        red, green = np.int64(colors[index, 0]), np.int64(colors[index, 1])
        blue = np.int64(colors[index, 2])
        key = red << 16 | green << 8 | blue
        slot = (key * 2654435761 >> 16) % _TABLE_SIZE
        while table[slot] != key and table[slot] >= 0:
            slot = (slot + 1) % _TABLE_SIZE
        if table[slot] < 0:
            if count == _MAX_COLOR_COUNT:
                return palette[:0]
            table[slot] = key
            palette[count, 0], palette[count, 1], palette[count, 2] = red, green, blue
            count += 1
    return palette[:count]


@njit(nogil=True, cache=True, fastmath=True)
def _remove_quantization_error(
    rgb: Pixels, quantized: Pixels, palette: NDArray[np.int64]
) -> Pixels:
    result = np.empty_like(rgb)
    # The explained distance is cached for each cell of 4 x 4 x 4 levels.
    allowances = np.full((64, 64, 64), -1, np.float32)
    for y in range(rgb.shape[0]):
        for x in range(rgb.shape[1]):
            cell = rgb[y, x, 0] >> 2, rgb[y, x, 1] >> 2, rgb[y, x, 2] >> 2
            if allowances[cell] < 0:
                nearest = 1e9
                for index in range(len(palette)):
                    squared = 0.0
                    for channel in range(3):
                        squared += (4 * cell[channel] + 1.5 - palette[index, channel]) ** 2
                    nearest = min(nearest, squared)
                allowance = _DISTANCE_MULTIPLE * np.sqrt(nearest)
                allowances[cell] = min(allowance, _MAX_EXPLAINED_DISTANCE)
            squared = 1e-6
            for channel in range(3):
                squared += (np.float64(quantized[y, x, channel]) - rgb[y, x, channel]) ** 2
            fraction = min(1.0, allowances[cell] / np.sqrt(squared))
            for channel in range(3):
                level = np.float64(rgb[y, x, channel])
                result[y, x, channel] = level + fraction * (quantized[y, x, channel] - level) + 0.5
    return result
