"""Compares the surroundings of a warp's inliers, on the thumbnails.

Inliers show that two images share something. In two views of a scene the rest of the overlap is
alike too, though parallax keeps it from aligning exactly. Around a shared graphic it is not.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from descriptors.keypoints import Keypoints
from descriptors.keypoints.thumbnail import resize_by_area
from indexer.matching.scenes.tentative import get_extent
from indexer.matching.scenes.warp import Warp

_GRID_SIZE = 48
"""The query is sampled on about this many pixels squared, which hides small misalignments."""
_MIN_OVERLAP = 0.1
_TONE_WINDOW = 5


class Context(NamedTuple):
    correlation: float
    """Spearman's, of the gray levels. A small graphic of high contrast would dominate Pearson's."""
    texture_difference: float
    """The mean absolute log ratio of the local contrast energy."""
    query_positions: NDArray[np.complex128]
    """The grid points in the overlap."""
    candidate_positions: NDArray[np.complex128]


def compare_context(query: Keypoints, candidate: Keypoints, warp: Warp) -> Context | None:
    """Return None if `warp` leaves too little overlap to compare."""
    extent = get_extent(query)
    columns, rows = _compute_grid_shape(extent, _GRID_SIZE)
    x = ((np.arange(columns) + 0.5) / columns - 0.5) * extent.real
    y = ((np.arange(rows) + 0.5) / rows - 0.5) * extent.imag
    positions = x + 1j * y[:, None]
    targets = warp.transform_positions(positions)
    candidate_extent = get_extent(candidate)
    # From 0 to 1 across the candidate.
    u, v = targets.real / candidate_extent.real + 0.5, targets.imag / candidate_extent.imag + 0.5
    overlap = (np.abs(u - 0.5) < 0.49) & (np.abs(v - 0.5) < 0.49)
    if overlap.mean() < _MIN_OVERLAP:
        return None

    candidate_shape = _compute_grid_shape(candidate_extent, _GRID_SIZE / abs(warp.factor))
    query_gray = resize_by_area(query.thumbnail, columns, rows).astype(np.float32)
    candidate_gray = _sample_image(resize_by_area(candidate.thumbnail, *candidate_shape), u, v)
    texture_ratios = _compute_log_energy(query_gray) - _compute_log_energy(candidate_gray)
    return Context(
        _correlate_ranks(_blur(query_gray, 1)[overlap], _blur(candidate_gray, 1)[overlap]),
        float(np.abs(texture_ratios[overlap]).mean()),
        positions[overlap],
        targets[overlap],
    )


def measure_plain_fraction(image: Keypoints) -> float:
    """Return the largest fraction of the thumbnail that is one gray level, give or take two."""
    histogram = np.bincount(image.thumbnail.ravel(), minlength=256)
    return float(np.convolve(histogram, np.ones(_TONE_WINDOW)).max() / image.thumbnail.size)


def _compute_grid_shape(extent: complex, size: float) -> tuple[int, int]:
    size = min(size, 4 * _GRID_SIZE)
    return max(round(size * extent.real), 2), max(round(size * extent.imag), 2)


def _sample_image(
    image: NDArray[np.uint8], u: NDArray[np.float64], v: NDArray[np.float64]
) -> NDArray[np.float32]:
    x = (u * image.shape[1] - 0.5).astype(np.float32)
    y = (v * image.shape[0] - 0.5).astype(np.float32)
    samples = cv2.remap(
        image.astype(np.float32), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    return np.asarray(samples, np.float32)


def _blur(image: NDArray[np.float32], sigma: float) -> NDArray[np.float32]:
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma), np.float32)


def _compute_log_energy(gray: NDArray[np.float32]) -> NDArray[np.float32]:
    band_pass = _blur(gray, 0.7) - _blur(gray, 2.5)
    return np.log(_blur(band_pass * band_pass, 2) + 4)


def _correlate_ranks(first: NDArray[np.float32], second: NDArray[np.float32]) -> float:
    """Return Spearman's correlation coefficient, or 0 if either sample is constant."""
    a, b = (np.searchsorted(np.sort(values), values) for values in (first, second))
    return float(np.mean((a - a.mean()) * (b - b.mean())) / (a.std() * b.std() + 1e-9))
