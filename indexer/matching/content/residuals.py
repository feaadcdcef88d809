"""Residuals of two equalized images, relative to what resampling and compression explain.

That noise grows with local contrast and depends on the encoder, so it is measured on the pair
itself, for each contrast bin. A floor covers rare artifacts of clean pairs. A ceiling keeps
changes that cover most of an image, as in two tables of numbers, from being measured as noise.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from indexer.matching.content.color import convert_to_gray
from indexer.matching.content.models import Pixels, Plane

_SAMPLE_COUNT = 3000
_BIN_COUNT = 8
_BIN_CENTERS = (2.0 * np.arange(_BIN_COUNT) + 1) ** 2
_NOISE_QUANTILE = 0.8
_CONTRASTS = np.arange(256.0)
_CLIPPING_WEIGHTS = np.interp(_CONTRASTS, (80, 200), (0, 1))
# A JPEG block spreads an edge's error by up to 7 pixels.
_LUMINANCE_WINDOW = np.ones((15, 15), np.uint8)
_CHROMA_WINDOW = np.ones((11, 11), np.uint8)
# Flat regions are mostly exact, so their quantile understates the artifacts of a lossy encoder.
_MIN_NOISE_FRACTION = 0.35
_TONE_ERROR_FRACTION = 0.05


@dataclass(frozen=True, slots=True)
class _Band:
    """Thresholds at one pyramid level. Each bound is (levels, levels per level of contrast)."""

    noise_multiple: float
    floor: tuple[float, float]
    ceiling: tuple[float, float]
    clipping_error: float = 0.0
    """Added to the floor at full contrast, where clipped overshoot shifts the local mean."""


_LUMINANCE_BANDS = (
    _Band(6.2, floor=(7.5, 0.05), ceiling=(22.0, 0.13), clipping_error=3.0),
    _Band(5.7, floor=(5.5, 0.03), ceiling=(15.0, 0.08), clipping_error=7.0),
    _Band(5.0, floor=(4.5, 0.02), ceiling=(9.0, 0.04), clipping_error=4.0),
)
# Chroma starts at half resolution, because encoders subsample it.
_CHROMA_BANDS = (
    _Band(5.0, floor=(10.0, 0.22), ceiling=(24.0, 0.35)),
    _Band(4.5, floor=(7.0, 0.10), ceiling=(16.0, 0.18)),
    _Band(4.0, floor=(5.0, 0.04), ceiling=(11.0, 0.08)),
)


def compute_scores(
    first: Pixels, second: Pixels, mask: Pixels, threshold_scale: float, tone_shift: float
) -> list[Plane]:
    """Return planes of residual / threshold, of several resolutions. Above 1 is a difference."""
    offset = _TONE_ERROR_FRACTION * tone_shift
    grays = convert_to_gray(first), convert_to_gray(second)
    # The minimum keeps an overlay's own contrast from raising its threshold.
    contrast = cv2.min(*(_measure_contrast(gray, _LUMINANCE_WINDOW) for gray in grays))
    residual = _subtract_planes(grays[0], grays[1], mask)
    residuals = [cv2.GaussianBlur(residual, (5, 5), 0)]
    residuals.append(cv2.pyrDown(residuals[0]))
    residuals.append(cv2.pyrDown(residuals[1]))
    scores = [
        _score_band(plane, contrast, mask, 2**level, band, threshold_scale, offset)
        for level, (plane, band) in enumerate(zip(residuals, _LUMINANCE_BANDS, strict=True))
    ]
    if first.ndim == 3:
        scores += _score_chroma(first, second, mask, contrast, threshold_scale, offset)
    return scores


def _score_chroma(
    first: Pixels, second: Pixels, mask: Pixels, contrast: Pixels, scale: float, offset: float
) -> list[Plane]:
    mask = np.ascontiguousarray(mask[::2, ::2])
    planes = [
        cv2.split(cv2.cvtColor(cv2.pyrDown(image), cv2.COLOR_RGB2YCrCb))[1:]
        for image in (first, second)
    ]
    contrasts = [
        cv2.max(_measure_contrast(cr, _CHROMA_WINDOW), _measure_contrast(cb, _CHROMA_WINDOW))
        for cr, cb in planes
    ]
    contrast = cv2.max(cv2.min(contrasts[0], contrasts[1]), contrast[::2, ::2] // 8)
    cr, cb = (_subtract_planes(a, b, mask) for a, b in zip(*planes, strict=True))
    cr, cb = cv2.GaussianBlur(cr, (5, 5), 0), cv2.GaussianBlur(cb, (5, 5), 0)
    scores = []
    for level, band in enumerate(_CHROMA_BANDS):
        if level:
            cr, cb = cv2.pyrDown(cr), cv2.pyrDown(cb)
        distance = cv2.magnitude(cr, cb)
        scores.append(_score_band(distance, contrast, mask, 2**level, band, scale, offset))
    return scores


def _measure_contrast(plane: Pixels, window: Pixels) -> Pixels:
    return cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, window)


def _subtract_planes(first: Pixels, second: Pixels, mask: Pixels) -> Plane:
    first, second = cv2.bitwise_and(first, mask), cv2.bitwise_and(second, mask)
    return cv2.subtract(first, second, dtype=cv2.CV_16S).astype(np.float32)


def _score_band(
    residual: Plane,
    contrast: Pixels,
    mask: Pixels,
    stride: int,
    band: _Band,
    scale: float,
    offset: float,
) -> Plane:
    quantiles = _estimate_noise(residual, contrast, mask, stride)
    quantiles = np.maximum(quantiles, _MIN_NOISE_FRACTION * quantiles[-1])
    noise = np.interp(_CONTRASTS, _BIN_CENTERS, quantiles)
    floor = band.floor[0] + band.floor[1] * _CONTRASTS + band.clipping_error * _CLIPPING_WEIGHTS
    ceiling = band.ceiling[0] + band.ceiling[1] * _CONTRASTS
    thresholds = scale * (np.minimum(np.maximum(band.noise_multiple * noise, floor), ceiling))
    inverses = (1 / (thresholds + offset)).astype(np.float32)
    return _normalize_residual(residual, contrast, stride, inverses)


@njit(nogil=True, cache=True, fastmath=True)
def _estimate_noise(
    residual: Plane, contrast: Pixels, mask: Pixels, stride: int
) -> NDArray[np.float64]:
    """Return a quantile of |residual| for each bin of contrast."""
    height, width = residual.shape
    step = max(1, int(np.sqrt(height * width / _SAMPLE_COUNT)))
    # Sparse text needs a dense scan to fill the bins of high contrast.
    step = min(step, 5)
    histograms = np.zeros((_BIN_COUNT, 128))
    for y in range(0, height, step):
        for x in range(y // step % step, width, step):
            if mask[y * stride, x * stride]:
                index = int(np.sqrt(np.float32(contrast[y * stride, x * stride])) / 2)
                histograms[index, min(127, int(8 * abs(residual[y, x])))] += 1
    quantiles = np.zeros(_BIN_COUNT)
    for index in range(_BIN_COUNT):
        remaining, rank = _NOISE_QUANTILE * histograms[index].sum(), 0
        while remaining > histograms[index, rank]:
            remaining -= histograms[index, rank]
            rank += 1
        # Noise does not fall with contrast; this also fills empty bins.
        quantiles[index] = max(rank / 8, quantiles[max(0, index - 1)])
    return quantiles


@njit(nogil=True, cache=True, fastmath=True)
def _normalize_residual(
    residual: Plane, contrast: Pixels, stride: int, inverses: NDArray[np.float32]
) -> Plane:
    scores = np.empty_like(residual)
    for y in range(residual.shape[0]):
        row = contrast[y * stride]
        for x in range(residual.shape[1]):
            scores[y, x] = abs(residual[y, x]) * inverses[row[np.uint64(x * stride)]]
    return scores
