"""A Gaussian pyramid in steps of sqrt(2), and a determinant-of-Hessian blob detector on it."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

SCALE_STEP = math.sqrt(2)
LEVEL_SIGMA = 1.55
"""The Gaussian scale of every level, in that level's pixels."""

_MIN_LEVEL_SIDE = 12
_MARGIN = 3
_MIN_RESPONSE = 0.015
"""The Hessian determinant of a blob with a contrast of about two gray levels."""
_MAX_EDGE_RATIO = 12.0
"""The largest trace^2 / determinant: a ratio of ten between the principal curvatures."""
_MIN_ADJACENT_LEVEL_RATIO = 0.75
"""A peak's response must be at least this fraction of the response at the adjacent levels."""
_DENSITY_EXPONENT = 2.0
"""The response of the k-th strongest peak in a grid cell is divided by k to this power."""
_LEVEL_BONUS = 0.1
"""Added to a peak's log response for each pyramid level."""
_FIRST_COARSE_LEVEL = 3
"""Coarse peaks compete only with each other; otherwise fine texture would displace the keypoints
that downscaled queries need."""
_STORED_COARSE_WEIGHT = 4
"""How many peaks a coarse one counts as in a stored image. Small crops need fine keypoints."""
_KEYPOINTS_PER_CELL = 12


class Pyramid(NamedTuple):
    pixels: NDArray[np.float32]
    """All levels concatenated, finest first."""
    layout: NDArray[np.int64]
    """(levels, 3): each level's offset in `pixels`, row count and column count."""


def build_pyramid(gray: NDArray[np.uint8], upscale_factor: float) -> Pyramid:
    """Build the pyramid whose first level is `gray` enlarged by `upscale_factor`."""
    shapes = []
    rows, columns = gray.shape[0] * upscale_factor, gray.shape[1] * upscale_factor
    while min(rows, columns) >= _MIN_LEVEL_SIDE:
        shapes.append((round(rows), round(columns)))
        rows, columns = rows / SCALE_STEP, columns / SCALE_STEP
    starts = np.cumsum([0] + [rows * columns for rows, columns in shapes])
    pixels = np.empty(starts[-1], np.float32)

    level = gray.astype(np.float32)
    input_sigma = 0.5 * upscale_factor
    for start, (rows, columns) in zip(starts, shapes, strict=False):
        resized = level if level.shape == (rows, columns) else cv2.resize(level, (columns, rows))
        level = pixels[start : start + rows * columns].reshape(rows, columns)
        sigma = math.sqrt(max(LEVEL_SIGMA**2 - input_sigma**2, 0.25))
        taps = 2 * math.ceil(2.5 * sigma) + 1
        cv2.GaussianBlur(resized, (taps, taps), sigma, level, borderType=cv2.BORDER_REPLICATE)
        # Linear interpolation adds a variance of 1/6.
        input_sigma = math.sqrt(LEVEL_SIGMA**2 + 1 / 6) / SCALE_STEP
    return Pyramid(pixels, np.column_stack([starts[:-1], np.reshape(shapes, (-1, 2))]).astype(int))


def detect_blobs(pyramid: Pyramid, max_count: int, *, is_query: bool) -> NDArray[np.float32]:
    """Return up to `max_count` rows of (x, y, size, level), spread over the image, best first.

    Positions are in the pixels of their level, and a size of 1 is that level's scale.

    A stored image that was analyzed at a lower resolution than the query has most of its blobs on
    its first level, which may correspond to any level of the query. So a query also keeps blobs
    whose response is stronger at the next finer level, and weights coarse and fine levels equally.
    """
    peaks = _find_peaks(*pyramid, is_query)
    peaks = peaks[np.argsort(-peaks[:, 4])]
    cell_count = max(1, max_count // _KEYPOINTS_PER_CELL)
    scores = _score_peaks(peaks, pyramid.layout, cell_count, is_query)
    return peaks[np.argsort(-scores)[:max_count], :4]


@njit(nogil=True, cache=True)
def _score_peaks(
    peaks: NDArray[np.float32], layout: NDArray[np.int64], cell_count: int, is_query: bool
) -> NDArray[np.float32]:
    """Return each peak's log response, minus a penalty for the stronger peaks in its grid cell."""
    aspect_ratio = layout[0, 2] / layout[0, 1]
    grid_columns = math.ceil(math.sqrt(cell_count * aspect_ratio))
    grid_rows = math.ceil(math.sqrt(cell_count / aspect_ratio))
    occupancy = np.zeros((2, grid_rows, grid_columns), np.float32)
    scores = np.empty(len(peaks), np.float32)
    for i in range(len(peaks)):
        level = int(peaks[i, 3])
        row = int(peaks[i, 1] * grid_rows / layout[level, 1])
        column = int(peaks[i, 0] * grid_columns / layout[level, 2])
        tier = int(level >= _FIRST_COARSE_LEVEL)
        occupancy[tier, row, column] += _STORED_COARSE_WEIGHT if tier and not is_query else 1
        penalty = _DENSITY_EXPONENT * math.log(occupancy[tier, row, column])
        scores[i] = math.log(peaks[i, 4]) - penalty + _LEVEL_BONUS * level
    return scores


@njit(nogil=True, cache=True, inline="always")
def get_level(
    pixels: NDArray[np.float32], layout: NDArray[np.int64], level: int
) -> NDArray[np.float32]:
    start, rows, columns = layout[level, 0], layout[level, 1], layout[level, 2]
    return pixels[start : start + rows * columns].reshape(rows, columns)


@njit(nogil=True, cache=True, fastmath=True)
def _compute_hessian_determinant(image: NDArray[np.float32], out: NDArray[np.float32]) -> None:
    for y in range(1, len(image) - 1):
        above, row, below, out_row = image[y - 1], image[y], image[y + 1], out[y]
        for x in range(len(row) - 2):
            twice_center = row[x + 1] + row[x + 1]
            xx = row[x] + row[x + 2] - twice_center
            yy = above[x + 1] + below[x + 1] - twice_center
            xy = (above[x] - above[x + 2] - below[x] + below[x + 2]) * np.float32(0.25)
            out_row[x + 1] = xx * yy - xy * xy


@njit(nogil=True, cache=True, fastmath=True)
def _flag_local_maxima(response: NDArray[np.float32], y: int, out: NDArray[np.uint8]) -> None:
    """Flag the columns of row `y` that exceed their eight neighbors. `out[0]` is column 1."""
    above, row, below = response[y - 1], response[y], response[y + 1]
    for x in range(len(row) - 2):
        before = max(max(above[x], above[x + 1]), max(above[x + 2], row[x]))
        after = max(max(below[x], below[x + 1]), max(below[x + 2], row[x + 2]))
        out[x] = (row[x + 1] > max(before, np.float32(_MIN_RESPONSE))) & (row[x + 1] >= after)


@njit(nogil=True, cache=True, fastmath=True, inline="always")
def _sample_response(
    responses: NDArray[np.float32], layout: NDArray[np.int64], level: int, u: float, v: float
) -> float:
    """Interpolate a level's response at fractions `u` and `v` of its width and height."""
    start, rows, columns = layout[level, 0], layout[level, 1], layout[level, 2]
    x, y = u * columns - 0.5, v * rows - 0.5
    offset = start + int(y) * columns + int(x)
    x_fraction, y_fraction = x - int(x), y - int(y)
    upper = responses[offset] + x_fraction * (responses[offset + 1] - responses[offset])
    offset += columns
    lower = responses[offset] + x_fraction * (responses[offset + 1] - responses[offset])
    return upper + y_fraction * (lower - upper)


@njit(nogil=True, cache=True, fastmath=True, inline="always")
def interpolate_peak(before: float, peak: float, after: float) -> float:
    """Return the vertex of the parabola through three evenly spaced values, in [-0.5, 0.5]."""
    curvature = max(2 * peak - before - after, 1e-9)
    return min(max(0.5 * (after - before) / curvature, -0.5), 0.5)


@njit(nogil=True, cache=True, fastmath=True)
def _find_peaks(
    pixels: NDArray[np.float32], layout: NDArray[np.int64], is_query: bool
) -> NDArray[np.float32]:
    """Return rows of (x, y, size, level, response) for the peaks of the Hessian determinant."""
    responses = np.zeros_like(pixels)
    for level in range(len(layout)):
        _compute_hessian_determinant(
            get_level(pixels, layout, level), get_level(responses, layout, level)
        )

    peaks = np.empty((len(pixels) // 4 + 1, 5), np.float32)
    is_maximum = np.empty(layout[0, 2], np.uint8)
    peak_count = 0
    for level in range(len(layout)):
        image, response = get_level(pixels, layout, level), get_level(responses, layout, level)
        rows, columns = image.shape
        for y in range(_MARGIN, rows - _MARGIN):
            _flag_local_maxima(response, y, is_maximum)
            for x in range(_MARGIN, columns - _MARGIN):
                if not is_maximum[np.uint64(x - 1)]:
                    continue
                peak = response[y, x]
                neighbor_sum = image[y, x - 1] + image[y, x + 1] + image[y - 1, x] + image[y + 1, x]
                if (neighbor_sum - 4 * image[y, x]) ** 2 > _MAX_EDGE_RATIO * peak:
                    continue
                peak_x = x + interpolate_peak(response[y, x - 1], peak, response[y, x + 1])
                peak_y = y + interpolate_peak(response[y - 1, x], peak, response[y + 1, x])
                u, v = (peak_x + 0.5) / columns, (peak_y + 0.5) / rows
                finer = _sample_response(responses, layout, max(level - 1, 0), u, v)
                coarser = _sample_response(responses, layout, min(level + 1, len(layout) - 1), u, v)
                finer_dominates = peak < _MIN_ADJACENT_LEVEL_RATIO * finer
                if peak < _MIN_ADJACENT_LEVEL_RATIO * coarser or (finer_dominates and not is_query):
                    continue
                if finer_dominates or not level:
                    size = 1.0
                else:
                    size = SCALE_STEP ** interpolate_peak(finer, peak, coarser)
                peaks[peak_count, 0], peaks[peak_count, 1] = peak_x, peak_y
                peaks[peak_count, 2], peaks[peak_count, 3] = size, level
                peaks[peak_count, 4] = peak
                peak_count += 1
    return peaks[:peak_count]
