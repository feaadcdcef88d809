"""SIFT descriptors (Lowe, 2004) on a regular grid, at several scales."""

import math
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from descriptors.ssm.params import SsmParams

_ORIENTATION_BINS = 8
_PATCH_CELLS = 4
"""The number of cells along each side of a patch."""
SIFT_LENGTH = _PATCH_CELLS * _PATCH_CELLS * _ORIENTATION_BINS

_CELL_PIXELS = 4
_MAX_ASPECT_RATIO = 4.0
_BIN_INDICES = np.arange(_ORIENTATION_BINS)
_MIRRORED_BINS = (_ORIENTATION_BINS // 2 - _BIN_INDICES) % _ORIENTATION_BINS
_BIN_COSINES = np.cos(2 * np.pi * _BIN_INDICES / _ORIENTATION_BINS).astype(np.float32)
# The summed magnitude of a patch with a gradient of 0.5 gray levels at every pixel. Patches with
# less contrast are attenuated, so that their noise is not normalized to unit length.
_MIN_PATCH_MAGNITUDE = 0.5 * (_PATCH_CELLS * _CELL_PIXELS) ** 2


def compute_dense_sift(rgb: NDArray[np.uint8], params: SsmParams) -> NDArray[np.float32]:
    """Compute the descriptor of every patch of (H, W, 3) RGB of any size.

    Returns (N, 130). The first 128 values, of at most unit length, are ordered by cell row, cell
    column and orientation. The last two are the patch's x and y, from 0 to 1.

    Adjacent patches share their cells, so each pixel is binned once per scale. That rules out
    Lowe's Gaussian window, which dense SIFT usually omits.
    """
    if rgb.ndim != 3 or rgb.shape[2] != 3 or rgb.size == 0:
        raise ValueError(f"expected a non-empty (H, W, 3) image, got {rgb.shape}")
    grids = [
        _compute_cell_histograms(*_compute_gradients(gray)) for gray in _iterate_scales(rgb, params)
    ]
    patch_counts = [
        math.prod((cell_count - _PATCH_CELLS) // params.step + 1 for cell_count in grid.shape[:2])
        for grid in grids
    ]
    patches = np.empty((sum(patch_counts), SIFT_LENGTH + 2), np.float32)
    for grid, start in zip(grids, np.cumsum([0, *patch_counts]), strict=False):
        # RootSIFT, the root of the L1-normalized patch, equals the L2-normalized patch of roots.
        cells = np.sqrt(grid) if params.rooted else grid
        is_flipped = _find_leftward_patches(grid) & params.mirror
        _gather_patches(cells, is_flipped, params.step, params.rooted, patches[start:])
    return patches


def _iterate_scales(rgb: NDArray[np.uint8], params: SsmParams) -> Iterator[NDArray[Any]]:
    """Yield the grayscale image at each scale, with sides that are multiples of the cell size.

    The fixed area makes an image match its thumbnail, and bounds the cost. The aspect ratio is
    clamped, so that a patch always fits.
    """
    gray: Any = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    aspect_ratio = min(max(rgb.shape[1] / rgb.shape[0], 1 / _MAX_ASPECT_RATIO), _MAX_ASPECT_RATIO)
    stretch = math.sqrt(aspect_ratio)
    for scale in range(params.scales):
        cells_per_side = params.side / _CELL_PIXELS / math.sqrt(2) ** scale
        width = _CELL_PIXELS * max(_PATCH_CELLS + 1, round(cells_per_side * stretch))
        height = _CELL_PIXELS * max(_PATCH_CELLS + 1, round(cells_per_side / stretch))
        # Linear interpolation is much faster, and skips no pixel up to a reduction of 2.
        reduction = max(gray.shape[0] / height, gray.shape[1] / width)
        interpolation = cv2.INTER_AREA if reduction > 2 else cv2.INTER_LINEAR
        gray = cv2.resize(gray, (width, height), interpolation=interpolation)
        yield gray


def _compute_gradients(gray: NDArray[np.float32]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the gradient magnitudes, and the angles in radians."""
    dx = cv2.Sobel(gray, cv2.CV_32F, 1, 0, scale=1 / 8)
    dy = cv2.Sobel(gray, cv2.CV_32F, 0, 1, scale=1 / 8)
    return cv2.cartToPolar(dx, dy)


def _find_leftward_patches(cells: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Return, for the patch that starts at each cell, whether its mean gradient points left.

    Flipping those patches and their positions makes the features invariant to mirroring.
    """
    return cv2.blur(cells @ _BIN_COSINES, (_PATCH_CELLS, _PATCH_CELLS), anchor=(0, 0)) < 0


@njit(nogil=True, cache=True, fastmath=True)
def _compute_cell_histograms(
    magnitudes: NDArray[np.float32], angles: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Bin each gradient with trilinear interpolation over orientation, cell row and cell column."""
    height, width = magnitudes.shape
    row_count, column_count = height // _CELL_PIXELS, width // _CELL_PIXELS
    # One cell of padding on each side receives the weights that fall outside the grid.
    strips = np.zeros((row_count + 2, width, _ORIENTATION_BINS), np.float32)
    for y in range(height):
        row, next_row_weight = _locate_cell(y)
        for x in range(width):
            bin_position = angles[y, x] * np.float32(_ORIENTATION_BINS / (2 * np.pi))
            bin_index = np.uint32(bin_position)
            upper_value = magnitudes[y, x] * (bin_position - np.float32(bin_index))
            lower_value = magnitudes[y, x] - upper_value
            lower_bin = bin_index % _ORIENTATION_BINS
            upper_bin = (bin_index + 1) % _ORIENTATION_BINS
            strips[row, x, lower_bin] += lower_value - lower_value * next_row_weight
            strips[row, x, upper_bin] += upper_value - upper_value * next_row_weight
            strips[row + 1, x, lower_bin] += lower_value * next_row_weight
            strips[row + 1, x, upper_bin] += upper_value * next_row_weight
    cells = np.zeros((row_count, column_count + 2, _ORIENTATION_BINS), np.float32)
    for row in range(row_count):
        for x in range(width):
            column, next_column_weight = _locate_cell(x)
            for orientation in range(_ORIENTATION_BINS):
                value = strips[row + 1, x, orientation]
                cells[row, column, orientation] += value - value * next_column_weight
                cells[row, column + 1, orientation] += value * next_column_weight
    return cells[:, 1:-1].copy()


@njit(nogil=True, cache=True, inline="always")
def _locate_cell(pixel: int) -> tuple[int, np.float32]:
    """Return the padded index of the cell centered before `pixel`, and the next cell's weight."""
    position = (pixel + 0.5) / _CELL_PIXELS + 0.5
    return int(position), np.float32(position - int(position))


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _gather_patches(
    cells: NDArray[np.float32],
    is_flipped: NDArray[np.bool_],
    step: int,
    is_root_sift: bool,
    patches: NDArray[np.float32],
) -> None:
    """Copy each patch's cells to `patches` and normalize them, mirrored where `is_flipped`."""
    row_count, column_count = is_flipped.shape
    views = np.empty((2, row_count, column_count * _ORIENTATION_BINS), np.float32)
    for row in range(row_count):
        for column in range(column_count):
            original = views[0, row, column * _ORIENTATION_BINS :]
            mirrored = views[1, row, (column_count - 1 - column) * _ORIENTATION_BINS :]
            for i in range(_ORIENTATION_BINS):
                original[i] = mirrored[_MIRRORED_BINS[i]] = cells[row, column, i]

    min_energy = np.float32(
        _MIN_PATCH_MAGNITUDE if is_root_sift else _MIN_PATCH_MAGNITUDE**2 / SIFT_LENGTH
    )
    row_length = _PATCH_CELLS * _ORIENTATION_BINS
    patch_index = 0
    for row in range(0, row_count - _PATCH_CELLS + 1, step):
        for column in range(0, column_count - _PATCH_CELLS + 1, step):
            patch = patches[patch_index]
            view = 1 if is_flipped[row, column] else 0
            left = column_count - _PATCH_CELLS - column if view else column
            for patch_row in range(_PATCH_CELLS):
                source = views[view, row + patch_row, left * _ORIENTATION_BINS :]
                target = patch[patch_row * row_length :]
                for i in range(row_length):
                    target[i] = source[i]
            energy = _compute_energy(patch)
            gain = np.float32(1) / np.sqrt(max(energy, min_energy))
            if not is_root_sift and energy > 0:
                norm = np.sqrt(energy)
                for i in range(SIFT_LENGTH):
                    patch[i] = min(patch[i], np.float32(0.2) * norm)
                gain *= norm / np.sqrt(_compute_energy(patch))
            for i in range(SIFT_LENGTH):
                patch[i] *= gain
            patch[SIFT_LENGTH] = (left + _PATCH_CELLS / 2) / column_count
            patch[SIFT_LENGTH + 1] = (row + _PATCH_CELLS / 2) / row_count
            patch_index += 1


@njit(nogil=True, cache=True, fastmath=True, inline="always")
def _compute_energy(patch: NDArray[np.float32]) -> np.float32:
    """Return the squared L2 norm of the patch's SIFT values."""
    energy = np.float32(0)
    for i in range(SIFT_LENGTH):
        energy += patch[i] * patch[i]
    return energy
