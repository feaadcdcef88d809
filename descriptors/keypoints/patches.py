"""Orientation assignment, and pooling of rectified Gaussian derivatives over keypoint patches."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from descriptors.keypoints.pyramid import Pyramid, interpolate_peak

_DIRECTION_COUNT = 8
_WINDOWS_PER_SIDE = 3
POOLED_DIMENSIONS = _DIRECTION_COUNT * _WINDOWS_PER_SIDE * _WINDOWS_PER_SIDE
_POOLED_INDEXES = np.arange(POOLED_DIMENSIONS).reshape(_DIRECTION_COUNT, _WINDOWS_PER_SIDE, -1)
MIRROR_PERMUTATION = _POOLED_INDEXES[-np.arange(_DIRECTION_COUNT), ::-1].ravel()
"""Mirroring the image permutes the pooled values in this order."""
INVERSION_PERMUTATION = _POOLED_INDEXES[:, ::-1, ::-1].ravel()
"""The same for inverting the gray levels, which rotates a keypoint's frame by 180 degrees."""

_PATCH_SIDE = 17
_SAMPLE_SPACING = 1.6
"""The distance between a patch's samples, in the pixels of its pyramid level."""
_ORTHOGONAL_PENALTY = 0.5
"""The fraction of the orthogonal derivative that is subtracted from a directional derivative."""
_ORIENTATION_BINS = 36
_MIN_SECOND_PEAK_RATIO = 0.7

# Patches are 1-D arrays so that every loop over them vectorizes. Gradients omit the first and
# last row.
_GRID_Y, _GRID_X = (np.indices((_PATCH_SIDE,) * 2, np.float32) - _PATCH_SIDE // 2).reshape(2, -1)
_GRADIENT_COUNT = _PATCH_SIDE * (_PATCH_SIDE - 2)


def _create_window(center_y: float, center_x: float, sigma: float) -> NDArray[np.float32]:
    weights = np.exp(-((_GRID_Y - center_y) ** 2 + (_GRID_X - center_x) ** 2) / (2 * sigma**2))
    is_interior = np.maximum(abs(_GRID_Y), abs(_GRID_X)) < _PATCH_SIDE // 2
    return (weights * is_interior)[_PATCH_SIDE : _PATCH_SIDE + _GRADIENT_COUNT].astype(np.float32)


_ORIENTATION_WINDOW = _create_window(0, 0, 3.5)
_WINDOW_CENTERS = (-4.5, 0, 4.5)
_POOLING_WINDOWS = np.array(
    [[_create_window(y, x, 2.2) for x in _WINDOW_CENTERS] for y in _WINDOW_CENTERS]
)
_SMOOTHING_KERNEL = np.exp(-0.5 * (np.arange(-4, 5) / 1.7) ** 2).astype(np.float32)
_DIRECTION_ANGLES = np.arange(_DIRECTION_COUNT) * math.tau / _DIRECTION_COUNT
_COSINES = np.cos(_DIRECTION_ANGLES).astype(np.float32)
_SINES = np.sin(_DIRECTION_ANGLES).astype(np.float32)


def assign_orientations(
    pyramid: Pyramid, blobs: NDArray[np.float32], *, include_secondary: bool
) -> NDArray[np.float32]:
    """Append to each blob's row the angle of its dominant gradient.

    With `include_secondary`, a blob whose second orientation is nearly as strong gets a second
    row, after all the primary rows.
    """
    angles = _compute_orientations(*pyramid, blobs)
    primary = np.column_stack([blobs, angles[:, 0]])
    if not include_secondary:
        return primary
    secondary = np.column_stack([blobs, angles[:, 1]])[angles[:, 1] >= 0]
    return np.vstack([primary, secondary])


def pool_derivatives(pyramid: Pyramid, oriented_blobs: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return (n, 72): the square root of the L1-normalized gradient per direction and window."""
    return _pool_patches(*pyramid, oriented_blobs, _POOLING_WINDOWS)


@njit(nogil=True, cache=True, fastmath=True)
def _sample_gradients(
    pixels: NDArray[np.float32],
    layout: NDArray[np.int64],
    blob: NDArray[np.float32],
    spacing: float,
    angle: float,
    scratch: NDArray[np.float32],
    offsets: NDArray[np.uint32],
) -> None:
    """Sample a rotated patch, and write its x and y derivatives to `scratch[0]` and `scratch[1]`.

    `scratch[2]` and `offsets` are overwritten.
    """
    level = int(blob[3])
    start, rows, columns = layout[level, 0], layout[level, 1], np.int32(layout[level, 2])
    cos = np.float32(spacing * blob[2] * math.cos(angle))
    sin = np.float32(spacing * blob[2] * math.sin(angle))
    center_x, center_y = blob[0], blob[1]
    zero, max_x, max_y = np.float32(0), np.float32(columns - 1.01), np.float32(rows - 1.01)
    x_fractions, y_fractions, patch = scratch[0], scratch[1], scratch[2]
    for i in range(len(patch)):
        x = min(max(center_x + cos * _GRID_X[i] - sin * _GRID_Y[i], zero), max_x)
        y = min(max(center_y + sin * _GRID_X[i] + cos * _GRID_Y[i], zero), max_y)
        x_fractions[i], y_fractions[i] = x - np.floor(x), y - np.floor(y)
        offsets[i] = np.int32(y) * columns + np.int32(x)
    top_left, top_right = pixels[start:], pixels[start + 1 :]
    bottom_left, bottom_right = pixels[start + columns :], pixels[start + columns + 1 :]
    for i in range(len(patch)):
        offset = offsets[i]
        upper = top_left[offset] + x_fractions[i] * (top_right[offset] - top_left[offset])
        lower = bottom_left[offset] + x_fractions[i] * (bottom_right[offset] - bottom_left[offset])
        patch[i] = upper + y_fractions[i] * (lower - upper)
    dx, dy = x_fractions, y_fractions  # The fractions are no longer needed.
    for i in range(len(patch) - 2 * _PATCH_SIDE):
        dx[i] = patch[i + _PATCH_SIDE + 1] - patch[i + _PATCH_SIDE - 1]
        dy[i] = patch[i + 2 * _PATCH_SIDE] - patch[i]


@njit(nogil=True, cache=True, fastmath=True, inline="always")
def _approximate_angle(x: np.float32, y: np.float32) -> np.float32:
    """Return atan2(y, x) / 2 pi in [0, 1], accurate to 0.25 degrees, in a form that vectorizes."""
    ratio = min(abs(x), abs(y)) / (max(abs(x), abs(y)) + np.float32(1e-12))
    angle = ratio * (np.float32(0.16845) - np.float32(0.04345) * ratio)
    angle = np.float32(0.25) - angle if abs(y) > abs(x) else angle
    angle = np.float32(0.5) - angle if x < 0 else angle
    return np.float32(1) - angle if y < 0 else angle


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _compute_orientations(
    pixels: NDArray[np.float32], layout: NDArray[np.int64], blobs: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Return (n, 2): the two highest peaks of the orientation histogram; -1 for a weak second."""
    angles = np.empty((len(blobs), 2), np.float32)
    scratch = np.empty((3, _PATCH_SIDE * _PATCH_SIDE), np.float32)
    bins = np.empty(_PATCH_SIDE * _PATCH_SIDE, np.uint32)
    # The histogram is repeated three times, so that smoothing needs no modular indexing.
    histogram = np.empty(3 * _ORIENTATION_BINS, np.float32)
    smoothed = np.empty(_ORIENTATION_BINS + 2, np.float32)
    first_tap = _ORIENTATION_BINS - 1 - len(_SMOOTHING_KERNEL) // 2
    dx, dy, weights = scratch[0], scratch[1], scratch[2]
    for n in range(len(blobs)):
        _sample_gradients(pixels, layout, blobs[n], 1.0, 0.0, scratch, bins)
        for i in range(_GRADIENT_COUNT):
            weights[i] = _ORIENTATION_WINDOW[i] * np.sqrt(dx[i] * dx[i] + dy[i] * dy[i])
            position = _approximate_angle(dx[i], dy[i]) * np.float32(_ORIENTATION_BINS)
            bins[i] = np.int32(position + np.float32(0.5))
        histogram[:] = 0
        for i in range(_GRADIENT_COUNT):
            histogram[bins[i]] += weights[i]
        histogram[0] += histogram[_ORIENTATION_BINS]
        for i in range(2 * _ORIENTATION_BINS):
            histogram[i + _ORIENTATION_BINS] = histogram[i]
        for i in range(_ORIENTATION_BINS + 2):
            smoothed[i] = 0
            for tap in range(len(_SMOOTHING_KERNEL)):
                smoothed[i] += _SMOOTHING_KERNEL[tap] * histogram[i + tap + first_tap]

        first_peak = second_peak = 0.0
        angles[n, 0] = angles[n, 1] = 0
        for i in range(_ORIENTATION_BINS):
            peak = smoothed[i + 1]
            if (peak > smoothed[i]) & (peak >= smoothed[i + 2]) & (peak > second_peak):
                peak_bin = i + interpolate_peak(smoothed[i], peak, smoothed[i + 2])
                angle = peak_bin % _ORIENTATION_BINS * (math.tau / _ORIENTATION_BINS)
                if peak > first_peak:
                    first_peak, second_peak = peak, first_peak
                    angles[n, 0], angles[n, 1] = angle, angles[n, 0]
                else:
                    second_peak, angles[n, 1] = peak, angle
        if second_peak <= _MIN_SECOND_PEAK_RATIO * first_peak:
            angles[n, 1] = -1
    return angles


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _pool_patches(
    pixels: NDArray[np.float32],
    layout: NDArray[np.int64],
    oriented_blobs: NDArray[np.float32],
    windows: NDArray[np.float32],
) -> NDArray[np.float32]:
    pooled = np.empty((len(oriented_blobs), POOLED_DIMENSIONS), np.float32)
    scratch = np.empty((3, _PATCH_SIDE * _PATCH_SIDE), np.float32)
    offsets = np.empty(_PATCH_SIDE * _PATCH_SIDE, np.uint32)
    dx, dy, rectified = scratch[0], scratch[1], scratch[2]
    for n in range(len(oriented_blobs)):
        blob = oriented_blobs[n]
        _sample_gradients(pixels, layout, blob, _SAMPLE_SPACING, float(blob[4]), scratch, offsets)
        total = np.float32(1e-6)
        for direction in range(_DIRECTION_COUNT):
            cos, sin = _COSINES[direction], _SINES[direction]
            for i in range(_GRADIENT_COUNT):
                parallel = cos * dx[i] + sin * dy[i]
                orthogonal = cos * dy[i] - sin * dx[i]
                penalty = np.float32(_ORTHOGONAL_PENALTY) * abs(orthogonal)
                rectified[i] = max(parallel - penalty, np.float32(0))
            for row in range(_WINDOWS_PER_SIDE):
                left = middle = right = np.float32(0)
                for i in range(_GRADIENT_COUNT):
                    left += windows[row, 0, i] * rectified[i]
                    middle += windows[row, 1, i] * rectified[i]
                    right += windows[row, 2, i] * rectified[i]
                start = (direction * _WINDOWS_PER_SIDE + row) * _WINDOWS_PER_SIDE
                pooled[n, start], pooled[n, start + 1], pooled[n, start + 2] = left, middle, right
                total += left + middle + right
        for i in range(POOLED_DIMENSIONS):
            pooled[n, i] = np.sqrt(pooled[n, i] / total)
    return pooled
