"""Detection and counting of microstructures in a feature map (sections 3.2 to 3.4).

A pixel's *pattern* is a byte with one bit for each of its eight neighbors, clockwise from the top
left. A bit is set if that neighbor is an *element*: it has the same value as the center.
"""

from functools import cache

import numpy as np
from numba import njit
from numpy.typing import NDArray

from descriptors.cmed.params import StructureTypes


@cache
def build_type_table(type_count: StructureTypes) -> NDArray[np.float64]:
    """Return the (256, type_count) one-hot structure type of each pattern, by element count."""
    uses_shape = type_count >= 28
    pattern_types = [
        (pattern.bit_count(), _canonicalize_pattern(pattern) if uses_shape else 0)
        for pattern in range(256)
    ]
    columns = sorted(set(pattern_types))
    if len(columns) > type_count:
        columns = columns[1:-1]  # Exclude the empty and the full block.
    one_hot = [[pattern_type == column for column in columns] for pattern_type in pattern_types]
    return np.array(one_hot, np.float64)


def _canonicalize_pattern(pattern: int) -> int:
    """Return the minimum of all rotations and reflections of `pattern`.

    The paper's four coefficients define the same 30 equivalence classes.
    """
    forward = f"{pattern:08b}"
    return min(
        int(bits[rotation:] + bits[:rotation], 2)
        for bits in (forward, forward[::-1])
        for rotation in range(8)
    )


@njit(nogil=True, cache=True)
def compute_patterns(feature_map: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return the pattern of each pixel of an (H, W) map, and 0 on the border."""
    height, width = feature_map.shape
    patterns = np.zeros((height, width), np.uint8)
    for y in range(height - 2):
        above, middle, below = feature_map[y], feature_map[y + 1], feature_map[y + 2]
        output_row = patterns[y + 1]
        for x in range(width - 2):
            center = middle[x + 1]
            output_row[x + 1] = (
                (above[x] == center)
                | (above[x + 1] == center) << 1
                | (above[x + 2] == center) << 2
                | (middle[x + 2] == center) << 3
                | (below[x + 2] == center) << 4
                | (below[x + 1] == center) << 5
                | (below[x] == center) << 6
                | (middle[x] == center) << 7
            )
    return patterns


@njit(nogil=True, cache=True)
def compute_microstructure_mask(patterns: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return a mask of each block's elements, and of its center if it has any (Eq. 20).

    Blocks at stride 3 from the four origins are centered on all except every third row and column.
    """
    height, width = patterns.shape
    block_patterns = np.zeros((height + 2, width + 2), np.uint8)
    column_mask = np.empty(width, np.uint8)
    for x in range(width):
        column_mask[x] = 255 if x % 3 else 0
    for y in range(height):
        if y % 3:
            for x in range(width):
                block_patterns[y + 1, x + 1] = patterns[y, x] & column_mask[x]

    mask = np.empty((height, width), np.uint8)
    for y in range(height):
        above, middle, below = block_patterns[y], block_patterns[y + 1], block_patterns[y + 2]
        output_row = mask[y]
        for x in range(width):
            # From each neighbor's pattern, select the bit that refers to this pixel.
            bits = (above[x] & 16) | (above[x + 1] & 32) | (above[x + 2] & 64)
            bits |= (middle[x] & 8) | middle[x + 1] | (middle[x + 2] & 128)
            bits |= (below[x] & 4) | (below[x + 1] & 2) | (below[x + 2] & 1)
            output_row[x] = np.uint8(bits) != 0
    return mask


@njit(nogil=True, cache=True)
def count_block_patterns(patterns: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Return the (256,) histogram of patterns over the blocks of all four origins."""
    height, width = patterns.shape
    # Adjacent patterns are often equal. Two histograms avoid a dependency between increments.
    histograms = np.zeros((2, 256), np.int64)
    for y in range(1, height - 1):
        if y % 3:
            for block in range((width - 1) // 3):
                histograms[0, patterns[y, 3 * block + 1]] += 1
                histograms[1, patterns[y, 3 * block + 2]] += 1
            if width % 3 == 0:
                histograms[0, patterns[y, width - 2]] += 1
    for pattern in range(256):
        histograms[0, pattern] += histograms[1, pattern]
    return histograms[0]


@njit(nogil=True, cache=True)
def count_masked_values(
    feature_map: NDArray[np.uint8],
    patterns: NDArray[np.uint8],
    mask: NDArray[np.uint8],
    bin_count: int,
) -> NDArray[np.int64]:
    """Return the (bin_count, 9) histogram of pixels in `mask`, by value and by element count."""
    height, width = feature_map.shape
    # Pixels outside the mask are counted in the first half and discarded, which avoids a branch.
    counts = np.zeros(bin_count * 18, np.int64)
    indices = np.empty(width, np.uint16)
    for y in range(height):
        for x in range(width):
            element_count = 0
            for bit in range(8):
                element_count += patterns[y, x] >> bit & 1
            indices[x] = (mask[y, x] * bin_count + feature_map[y, x]) * 9 + element_count
        for x in range(width):
            counts[indices[x]] += 1
    return counts[bin_count * 9 :].reshape(bin_count, 9)
