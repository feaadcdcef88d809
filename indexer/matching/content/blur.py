"""Equalization of sharpness, by a linear filter fitted from one image to the other."""

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from indexer.matching.content.color import convert_to_gray
from indexer.matching.content.models import Pixels

_SAMPLE_COUNT = 800
_MIN_SAMPLE_COUNT = 30
_MAX_EQUAL_SHARPNESS_RATIO = 1.03
_MIN_SHARPENING_RATIO = 1.1
_MAX_NOISE_GAIN = 1.3
_MAX_ERROR_RATIO = 0.9
_CLIPPING_MARGIN = 10
_SIGMAS, _KERNEL_SIDES = (0.8, 1.5, 3.0), (5, 7, 15)
_BINOMIAL = np.array([1, 4, 6, 4, 1], np.float32) / 16


def equalize_blur(first: Pixels, second: Pixels, mask: Pixels) -> tuple[Pixels, Pixels, float]:
    """Blur the sharper image, or sharpen the other, whichever leaves the smaller residual.

    Also returns the factor by which sharpening amplified the noise.
    """
    smoothed = [_smooth_luminance(image) for image in (first, second)]
    points, ratio = _select_samples(smoothed[0], smoothed[1], mask)
    is_swapped = ratio < 1
    ratio = max(ratio, 1 / ratio)
    if len(points) < _MIN_SAMPLE_COUNT or ratio < _MAX_EQUAL_SHARPNESS_RATIO:
        return first, second, 1.0
    sharp, soft = (second, first) if is_swapped else (first, second)
    smoothed_sharp, smoothed_soft = smoothed[::-1] if is_swapped else smoothed
    blurred = _blur_to_match(sharp, smoothed_soft, points)
    result, noise_gain = (blurred, soft), 1.0
    # Sharpening clips its overshoot, which a blur cannot undo; it can only be reproduced.
    if ratio > _MIN_SHARPENING_RATIO:
        sharpened = _sharpen_to_match(soft, convert_to_gray(sharp), points)
        blur_error = cv2.norm(_smooth_luminance(blurred), smoothed_soft, mask=mask)
        if cv2.norm(_smooth_luminance(sharpened), smoothed_sharp, mask=mask) < blur_error:
            result, noise_gain = (sharp, sharpened), min(ratio, _MAX_NOISE_GAIN)
    return (result[1], result[0], noise_gain) if is_swapped else (*result, noise_gain)


def _smooth_luminance(pixels: Pixels) -> Pixels:
    return cv2.GaussianBlur(convert_to_gray(pixels), (5, 5), 0)


def _compute_bases(pixels: Pixels) -> Pixels:
    """Return `pixels` and its three Gaussian blurs, stacked."""
    blurs = [
        cv2.GaussianBlur(pixels, (side, side), sigma, borderType=cv2.BORDER_REPLICATE)
        for sigma, side in zip(_SIGMAS, _KERNEL_SIDES, strict=True)
    ]
    return np.stack([pixels, *blurs])


def _blur_to_match(pixels: Pixels, smoothed_target: Pixels, points: NDArray[np.int64]) -> Pixels:
    """Filter the luminance only. The fit on smoothed samples ignores aliased frequencies."""
    bases = _compute_bases(convert_to_gray(pixels))
    weights = _fit_filter(
        _sample_smoothed(bases, points), smoothed_target[points[:, 1], points[:, 0]]
    )
    if weights is None:
        return pixels
    offsets = _combine_bases(bases.reshape(len(bases), -1), weights).reshape(bases.shape[1:])
    if pixels.ndim == 3:
        offsets = cv2.merge([offsets] * 3)
    return cv2.add(pixels, offsets, dtype=cv2.CV_8U)


def _sharpen_to_match(pixels: Pixels, target: Pixels, points: NDArray[np.int64]) -> Pixels:
    """Filter every channel, since each clips separately. The fit excludes clipped samples."""
    levels = target[points[:, 1], points[:, 0]]
    is_unclipped = (levels > _CLIPPING_MARGIN) & (levels < 255 - _CLIPPING_MARGIN)
    columns, rows = points[is_unclipped].T
    if len(rows) < _MIN_SAMPLE_COUNT:
        return pixels
    bases = _compute_bases(pixels)
    weights = _fit_filter(convert_to_gray(bases[:, rows, columns]), levels[is_unclipped])
    if weights is None:
        return pixels
    offsets = _combine_bases(bases.reshape(len(bases), -1), weights).reshape(pixels.shape)
    return cv2.add(pixels, offsets, dtype=cv2.CV_8U)


def _fit_filter(samples: Pixels, targets: Pixels) -> NDArray[np.float32] | None:
    """Return the weights of `samples[1:] - samples[0]`, or None if they explain little."""
    levels, values = samples[0].astype(np.float64), targets.astype(np.float64)
    # Three polynomial terms absorb a tone change, which is fitted later.
    design = np.vstack([np.ones_like(levels), (levels - 128) ** 2 / 128, levels, samples[1:]])
    design[3:] -= levels
    _, tone_error = _regress_robustly(design[:3], values)
    solution, error = _regress_robustly(design, values)
    if error > _MAX_ERROR_RATIO * tone_error or solution[2] < 0.25:
        return None
    return (solution[3:] / solution[2]).astype(np.float32)


def _regress_robustly(
    design: NDArray[np.float64], values: NDArray[np.float64]
) -> tuple[NDArray[np.float64], float]:
    """Return the coefficients under Cauchy weights, and the mean absolute residual."""
    weighted, ridge = design, 0.01 * np.eye(len(design))
    for _ in range(3):
        solution = np.linalg.solve(weighted @ design.T + ridge, weighted @ values)
        residuals = np.abs(solution @ design - values)
        error = float(residuals.sum()) / len(values) + 0.2
        weighted = design / (1 + (residuals / error) ** 2)
    return solution, error


@njit(nogil=True, cache=True)
def _measure_edge(image: Pixels, x: int, y: int) -> tuple[int, int]:
    """Return the magnitudes of the Laplacian and of a wide gradient."""
    cross = np.int64(image[y, x - 2]) + np.int64(image[y, x + 2])
    cross += np.int64(image[y - 2, x]) + np.int64(image[y + 2, x])
    slope = abs(np.int64(image[y, x - 4]) - np.int64(image[y, x + 4]))
    slope += abs(np.int64(image[y - 4, x]) - np.int64(image[y + 4, x]))
    return int(abs(cross - 4 * np.int64(image[y, x]))), int(slope)


@njit(nogil=True, cache=True)
def _select_samples(first: Pixels, second: Pixels, mask: Pixels) -> tuple[NDArray[np.int64], float]:
    """Return the (x, y) of pixels near edges, and the sharpness of `first` relative to `second`."""
    height, width = mask.shape
    step = max(1, min(6, int(np.sqrt(height * width / (6 * _SAMPLE_COUNT)))))
    points = np.empty(((height // step + 1) * (width // step + 1), 2), np.int64)
    first_curvatures = first_slopes = second_curvatures = second_slopes = 1.0
    count = 0
    for y in range(4, height - 4, step):
        # Staggered rows do not resonate with the JPEG grid or with ruled lines.
        for x in range(4 + y // step % step, width - 4, step):
            first_curvature, first_slope = _measure_edge(first, x, y)
            second_curvature, second_slope = _measure_edge(second, x, y)
            if mask[y, x] and min(first_slope, second_slope) > 6:
                first_curvatures += first_curvature
                second_curvatures += second_curvature
                first_slopes += first_slope
                second_slopes += second_slope
                points[count, 0], points[count, 1] = x, y
                count += 1
    # Division by the slope cancels a change of contrast.
    ratio = first_curvatures * second_slopes / (second_curvatures * first_slopes)
    return points[: count : 1 + count // _SAMPLE_COUNT].copy(), ratio


@njit(nogil=True, cache=True, fastmath=True)
def _sample_smoothed(bases: Pixels, points: NDArray[np.int64]) -> NDArray[np.float32]:
    samples = np.empty((len(bases), len(points)), np.float32)
    for basis in range(len(bases)):
        for index in range(len(points)):
            left, top = points[index, 0] - 2, points[index, 1] - 2
            total = np.float32(0)
            for row in range(5):
                for column in range(5):
                    level = np.float32(bases[basis, top + row, left + column])
                    total += _BINOMIAL[row] * _BINOMIAL[column] * level
            samples[basis, index] = total
    return samples


@njit(nogil=True, cache=True, fastmath=True)
def _combine_bases(bases: Pixels, weights: NDArray[np.float32]) -> NDArray[np.int16]:
    offsets = np.empty(bases.shape[1], np.int16)
    for index in range(len(offsets)):
        level, total = np.float32(bases[0, index]), np.float32(0)
        for basis in range(len(_SIGMAS)):
            total += weights[basis] * (np.float32(bases[basis + 1, index]) - level)
        offsets[index] = np.int16(np.rint(total))
    return offsets
