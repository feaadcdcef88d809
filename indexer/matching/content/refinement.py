"""Subpixel registration: robust Gauss-Newton on sparse edge pixels, coarse to fine.

The Jacobian averages the gradients of both images (ESM; Benhimane and Malis, 2004), which keeps
the iteration stable when one is blurrier.
"""

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from indexer.matching.content.geometry import transform_points
from indexer.matching.content.models import Homography, Pixels

_COARSEST_SIDE = 160
_CELL_COUNT = 700
_MIN_POINT_COUNT = 12
_MAX_ITERATIONS = 8
_MIN_DISPLACEMENT = 0.1
_MAX_RELATIVE_DISPLACEMENT = 0.02


def estimate_correction(reference: Pixels, moving: Pixels, mask: Pixels) -> Homography | None:
    """Return the homography from `reference` to `moving`, two almost aligned gray images.

    Returns None if the correction is negligible, or too large to be an estimation error.
    """
    levels = [(cv2.GaussianBlur(reference, (3, 3), 0), cv2.GaussianBlur(moving, (3, 3), 0))]
    while max(levels[-1][0].shape) > _COARSEST_SIDE and min(levels[-1][0].shape) >= 32:
        levels.append((cv2.pyrDown(levels[-1][0]), cv2.pyrDown(levels[-1][1])))
    correction = np.eye(3)
    for level, (level_reference, level_moving) in reversed(list(enumerate(levels))):
        points = _select_points(level_reference, mask, 2**level)
        if len(points) >= _MIN_POINT_COUNT:
            _optimize_homography(level_reference, level_moving, points, 2**level, correction)
    if len(points) < _MIN_POINT_COUNT:
        return None
    coordinates = points.astype(np.float64)
    displacement = np.abs(transform_points(correction, coordinates) - coordinates).max()
    max_displacement = max(3.0, _MAX_RELATIVE_DISPLACEMENT * max(reference.shape))
    return correction if _MIN_DISPLACEMENT < displacement < max_displacement else None


@njit(nogil=True, cache=True)
def _is_interior(mask: Pixels, x: int, y: int, radius: int) -> bool:
    """Return whether (x, y) is far enough from the overlap's outline, an edge of one image only."""
    left, right = max(x - radius, 0), min(x + radius, mask.shape[1] - 1)
    top, bottom = max(y - radius, 0), min(y + radius, mask.shape[0] - 1)
    return (mask[top, left] & mask[top, right] & mask[bottom, left] & mask[bottom, right]) > 0


@njit(nogil=True, cache=True)
def _select_points(image: Pixels, mask: Pixels, stride: int) -> NDArray[np.int64]:
    """Return the (x, y) of a strong gradient in each grid cell. `mask` is `stride` times larger."""
    height, width = image.shape
    cell = max(3, int(np.sqrt(height * width / _CELL_COUNT)))
    step = 1 + cell // 7
    points = np.empty(((height // cell + 1) * (width // cell + 1), 2), np.int64)
    count = 0
    for top in range(2, height - 2, cell):
        for left in range(2, width - 2, cell):
            best, best_x, best_y = 5, -1, -1
            for y in range(top, min(top + cell, height - 2), step):
                for x in range(left, min(left + cell, width - 2), step):
                    gradient = abs(np.int64(image[y, x + 1]) - np.int64(image[y, x - 1]))
                    gradient += abs(np.int64(image[y + 1, x]) - np.int64(image[y - 1, x]))
                    if gradient > best and _is_interior(mask, x * stride, y * stride, 3 * stride):
                        best, best_x, best_y = int(gradient), x, y
            if best_x >= 0:
                points[count, 0], points[count, 1] = best_x, best_y
                count += 1
    return points[:count]


@njit(nogil=True, cache=True, fastmath=True)
def _optimize_homography(
    reference: Pixels, moving: Pixels, points: NDArray[np.int64], stride: int, result: Homography
) -> None:
    """Update `result`, which is in full-size pixels, from one pyramid level."""
    height, width = reference.shape
    radius = max(height, width) / 2
    # Coordinates in [-1, 1] condition the normal equations.
    to_level = np.array([[radius, 0, width / 2], [0, radius, height / 2], [0.0, 0.0, 1.0]])
    to_full = to_level.copy()
    to_full[:2] *= stride
    matrix = np.linalg.inv(to_full) @ result @ to_full
    matrix /= matrix[2, 2]
    jacobian = np.zeros((10, len(points)))
    residuals = np.zeros(len(points))
    gain, bias = 1.0, 0.0
    for iteration in range(_MAX_ITERATIONS):
        _linearize(reference, moving, points, to_level @ matrix, gain, bias, jacobian, residuals)
        # Cauchy weights discount edited regions.
        scale = 3 * np.median(np.abs(residuals[::3])) + 1
        weighted = jacobian * (1 / (1 + (residuals / scale) ** 2))
        normal = weighted @ jacobian.T
        # Damping holds the parameters that the edges do not constrain.
        for index in range(10):
            normal[index, index] += 20 * scale if index < 8 else 1e-3
        step = np.linalg.solve(normal, -(weighted @ residuals))
        for index in range(8):
            matrix[index // 3, index % 3] += step[index] / radius
        gain, bias = gain + step[8], bias + step[9]
        if np.abs(step[:8]).max() < 0.03 and (iteration > 0 or scale < 8):
            break
    result[:] = to_full @ matrix @ np.linalg.inv(to_full)


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _linearize(
    reference: Pixels,
    moving: Pixels,
    points: NDArray[np.int64],
    matrix: Homography,
    gain: float,
    bias: float,
    jacobian: NDArray[np.float64],
    residuals: NDArray[np.float64],
) -> None:
    """Fill `jacobian` and `residuals`. `matrix` maps normalized coordinates to `moving`."""
    height, width = reference.shape
    radius = max(height, width) / 2
    for index in range(len(points)):
        x, y = points[index, 0], points[index, 1]
        u, v = (x - width / 2) / radius, (y - height / 2) / radius
        depth = matrix[2, 0] * u + matrix[2, 1] * v + matrix[2, 2]
        moved_x = (matrix[0, 0] * u + matrix[0, 1] * v + matrix[0, 2]) / depth
        moved_y = (matrix[1, 0] * u + matrix[1, 1] * v + matrix[1, 2]) / depth
        left, top = min(max(int(moved_x), 0), width - 2), min(max(int(moved_y), 0), height - 2)
        fx, fy = min(max(moved_x - left, 0.0), 1.0), min(max(moved_y - top, 0.0), 1.0)
        a, b = float(moving[top, left]), float(moving[top, left + 1])
        c, d = float(moving[top + 1, left]), float(moving[top + 1, left + 1])
        upper, lower = a + fx * (b - a), c + fx * (d - c)
        dx = (b - a + fy * (d - c - b + a)) / 2
        dx += gain * (float(reference[y, x + 1]) - float(reference[y, x - 1])) / 4
        dy = (lower - upper) / 2
        dy += gain * (float(reference[y + 1, x]) - float(reference[y - 1, x])) / 4
        radial, level = -(dx * u + dy * v), float(reference[y, x])
        row = (dx * u, dx * v, dx, dy * u, dy * v, dy, radial * u, radial * v, -level, -1.0)
        for parameter in range(10):
            jacobian[parameter, index] = row[parameter]
        residuals[index] = upper + fy * (lower - upper) - gain * level - bias
