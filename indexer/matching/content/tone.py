"""Equalization of brightness, contrast and gamma.

The curve is `clip(gain * level**gamma + bias)`, shared by all channels. A free-form or per-channel
curve would also map one shirt color to another, and erase a faint watermark from a white page.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from indexer.matching.content.models import Pixels

_SAMPLE_COUNT = 4000
_BIN_WIDTH = 8
_BIN_COUNT = 256 // _BIN_WIDTH
_MIN_GAIN, _MAX_GAIN = 0.4, 2.2
_MAX_GAMMA = 2.3
_MAX_LOSS_RATIO = 0.65
_MAX_GOOD_LOSS_RATIO = 0.45
_CLIPPED_LEVELS = np.r_[:4, 252:256]
_MIN_CLIPPING_DIFFERENCE = 0.005
_MAX_PLAIN_OBJECT_SHIFT = 36
_MAX_PLAIN_OBJECT_BIN_COUNT = 16
_MAX_ERASED_FRACTION = 0.12
_MAX_BACKGROUND_DRIFT = 12
_MIN_BACKGROUND_FRACTION = 0.3


class _Curve(NamedTuple):
    table: Pixels
    loss: float
    """Relative to that of the identity."""
    shift: float
    """The largest change of a level that occurs in the image."""


def equalize_tone(first: Pixels, second: Pixels, mask: Pixels) -> tuple[Pixels, Pixels, float]:
    """Apply the best curve to one of the images. Also returns the largest shift of a level.

    Clipping is not invertible, so both directions are fitted.
    """
    shape = (*mask.shape, -1)
    histogram = _accumulate_levels(first.reshape(shape), second.reshape(shape), mask)
    forward = _Curve(*_fit_curve(histogram))
    backward = _Curve(*_fit_curve(np.ascontiguousarray(histogram.T)))
    is_forward = forward.loss <= backward.loss
    first_weights, second_weights = histogram.sum(axis=1), histogram.sum(axis=0)
    clipping = (second_weights - first_weights)[_CLIPPED_LEVELS].sum() / (histogram.sum() + 1)
    # The loss does not see the spread of a clipped level, so the less clipped image is the source.
    if (
        abs(clipping) > _MIN_CLIPPING_DIFFERENCE
        and max(forward.loss, backward.loss) < _MAX_GOOD_LOSS_RATIO
    ):
        is_forward = clipping > 0
    curve = forward if is_forward else backward
    if not _is_curve_plausible(curve, histogram if is_forward else histogram.T):
        return first, second, 0.0
    if is_forward:
        return cv2.LUT(first, curve.table), second, curve.shift
    return first, cv2.LUT(second, curve.table), curve.shift


def _is_curve_plausible(curve: _Curve, histogram: NDArray[np.float32]) -> bool:
    """Apply stricter limits if a plain background is unchanged.

    A tone change then resembles a clipped watermark, or another shade of a plain object.
    """
    if curve.loss > _MAX_LOSS_RATIO:
        return False
    side = _MAX_BACKGROUND_DRIFT + 1
    weights = cv2.boxFilter(
        histogram, -1, (side, side), normalize=False, borderType=cv2.BORDER_CONSTANT
    ).diagonal()
    if weights.max() <= _MIN_BACKGROUND_FRACTION * histogram.sum():
        return True
    background = int(np.argmax(histogram.diagonal() * (weights > 0.9 * weights.max())))
    is_foreground = np.abs(np.arange(256) - background) > _MAX_BACKGROUND_DRIFT
    is_erased = np.abs(curve.table.astype(int) - background) <= _MAX_BACKGROUND_DRIFT / 2
    source_weights = histogram.sum(axis=1) * is_foreground
    erased_weight = source_weights[is_erased].sum()
    if erased_weight > _MAX_ERASED_FRACTION * source_weights.sum():
        return False
    if curve.loss > _MAX_GOOD_LOSS_RATIO:
        return False
    if curve.shift <= _MAX_PLAIN_OBJECT_SHIFT:
        return True
    foregrounds = (histogram.sum(axis=axis) * is_foreground for axis in (0, 1))
    return max(map(_count_effective_bins, foregrounds)) > _MAX_PLAIN_OBJECT_BIN_COUNT


def _count_effective_bins(level_weights: NDArray[np.float32]) -> float:
    """Return the perplexity of the binned distribution of levels."""
    weights = level_weights.reshape(_BIN_COUNT, _BIN_WIDTH).sum(axis=1) + 1e-6
    probabilities = weights / weights.sum()
    return float(np.exp(-(probabilities * np.log(probabilities)).sum()))


@njit(nogil=True, cache=True, fastmath=True)
def _accumulate_levels(first: Pixels, second: Pixels, mask: Pixels) -> NDArray[np.float32]:
    """Return the (256, 256) joint histogram. Edge pixels, which are noisier, weigh less."""
    height, width, channel_count = first.shape
    step = max(1, int(np.sqrt(height * width * channel_count / (3 * _SAMPLE_COUNT))))
    histogram = np.zeros((256, 256), np.float32)
    for y in range(1, height - 1, step):
        for x in range(1 + y // step % step, width - 1, step):
            if not mask[y, x]:
                continue
            for channel in range(channel_count):
                gradient = 0.0
                for image in (first, second):
                    twice = 2.0 * image[y, x, channel]
                    gradient += abs(twice - image[y, x - 1, channel] - image[y - 1, x, channel])
                    gradient += abs(twice - image[y, x + 1, channel] - image[y + 1, x, channel])
                histogram[first[y, x, channel], second[y, x, channel]] += 1 / (1 + gradient / 24)
    return histogram


@njit(nogil=True, cache=True, fastmath=True)
def _compute_medians(histogram: NDArray[np.float32]) -> NDArray[np.float64]:
    """Return a row of (mean source level, median target level, weight) for each bin."""
    bins = np.zeros((_BIN_COUNT, 3))
    for index in range(_BIN_COUNT):
        targets = np.zeros(256, np.float32)
        total = level_sum = 0.0
        for level in range(index * _BIN_WIDTH, (index + 1) * _BIN_WIDTH):
            row_sum = np.float32(0)
            for target in range(256):
                targets[target] += histogram[level, target]
                row_sum += histogram[level, target]
            total += float(row_sum)
            level_sum += level * float(row_sum)
        if total > 0:
            # The interquartile mean is robust, and unlike the median it is not quantized.
            cumulative = target_sum = 0.0
            for target in range(256):
                start = max(cumulative, total / 4)
                cumulative += targets[target]
                target_sum += target * max(0.0, min(cumulative, 3 * total / 4) - start)
            # The fourth root keeps one large region from determining the curve.
            weight = total**0.25 * min(1.0, total)
            bins[index, 0], bins[index, 1] = level_sum / total, 2 * target_sum / total
            bins[index, 2] = weight
    return bins


@njit(nogil=True, cache=True, fastmath=True)
def _compute_loss(bins: NDArray[np.float64], predictions: NDArray[np.float64]) -> float:
    """Return the weighted mean error, truncated so that an edited region has bounded influence."""
    loss = weight = 1e-9
    for index in range(len(bins)):
        error = abs(min(max(predictions[index], 0.0), 255.0) - bins[index, 1])
        loss += bins[index, 2] * (0.5 + min(error, 12.0))
        weight += bins[index, 2]
    return loss / weight


@njit(nogil=True, cache=True, fastmath=True)
def _fit_line(bins: NDArray[np.float64], levels: NDArray[np.float64]) -> tuple[float, float]:
    """Return the gain and bias from `levels` to the unclipped targets, with L1 reweighting."""
    gain, bias = 1.0, 0.0
    for iteration in range(4):
        total = 1e-9
        sum_x = sum_y = sum_xx = sum_xy = 0.0
        for index in range(len(bins)):
            x, y, weight = levels[index], bins[index, 1], bins[index, 2]
            # A clipped target only bounds the curve.
            is_clipped = not 1.5 < y < 253.5
            if is_clipped and (iteration == 0 or (gain * x + bias - y) * (y - 128) >= 0):
                continue
            if iteration:
                weight /= 1 + abs(gain * x + bias - y)
            total += weight
            sum_x, sum_y = sum_x + weight * x, sum_y + weight * y
            sum_xx, sum_xy = sum_xx + weight * x * x, sum_xy + weight * x * y
        slope = (sum_xy - sum_x * sum_y / total + 1) / (sum_xx - sum_x * sum_x / total + 1)
        gain = min(max(slope, _MIN_GAIN), _MAX_GAIN)
        bias = (sum_y - gain * sum_x) / total
    return gain, bias


@njit(nogil=True, cache=True, fastmath=True)
def _fit_curve(histogram: NDArray[np.float32]) -> tuple[Pixels, float, float]:
    """Return the fields of the best `_Curve` from the rows of `histogram` to its columns."""
    bins = _compute_medians(histogram)
    sources = bins[:, 0].copy()
    best_loss, best_gamma, best_gain, best_bias = 1e9, 1.0, 1.0, 0.0
    for exponent in range(-16, 17):
        gamma = _MAX_GAMMA ** (exponent / 16)
        levels = 255 * (sources / 255) ** gamma
        gain, bias = _fit_line(bins, levels)
        loss = _compute_loss(bins, gain * levels + bias)
        if loss < best_loss:
            best_loss, best_gamma, best_gain, best_bias = loss, gamma, gain, bias
    curve = np.clip(best_gain * 255 * (np.arange(256) / 255) ** best_gamma + best_bias, 0, 255)
    shift = 0.0
    for source in sources[bins[:, 2] > 1]:
        shift = max(shift, abs(curve[int(source)] - int(source)))
    return np.rint(curve).astype(np.uint8), best_loss / _compute_loss(bins, sources), shift
