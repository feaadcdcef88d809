"""Luminance, chroma and grayscale conversions."""

import cv2
import numpy as np

from indexer.matching.content.models import Pixels

_MAX_NEUTRAL_CHROMA = 3
# Rec. 601, Rec. 709 and the channel mean. Free weights would equate different colors.
_GRAY_WEIGHTS = np.array([[0.299, 0.587, 0.114], [0.2126, 0.7152, 0.0722], [1 / 3, 1 / 3, 1 / 3]])
_MAX_NEUTRAL_CHROMA = 3
_MIN_COLORED_CHROMA = 10
_MIN_NEUTRAL_FRACTION = 0.25
_MIN_HUE_CONCENTRATION = 0.95


def convert_to_gray(pixels: Pixels) -> Pixels:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def is_grayscale(pixels: Pixels) -> bool:
    if pixels.ndim == 2:
        return True
    # Most color images are rejected on a sparse grid.
    for sample in (pixels[::16, ::16], pixels):
        red, green, blue = cv2.split(sample)
        chroma = max(cv2.norm(red, green, cv2.NORM_INF), cv2.norm(blue, green, cv2.NORM_INF))
        if chroma > _MAX_NEUTRAL_CHROMA:
            return False
    return True


def match_gray_conversion(rgb: Pixels, gray: Pixels, mask: Pixels) -> Pixels:
    """Convert `rgb` with the standard channel weights that best reproduce `gray`."""
    step = max(1, round((mask.size / 2000) ** 0.5))
    inside = mask[::step, ::step] > 0
    candidates = rgb[::step, ::step][inside] @ _GRAY_WEIGHTS.T
    errors = np.abs(candidates - gray[::step, ::step][inside][:, None]).sum(axis=0)
    # After a tone change no weights fit well, and Rec. 601 is the most likely.
    best = errors.argmin() if errors.min() < 0.8 * errors[0] else 0
    return cv2.transform(rgb, _GRAY_WEIGHTS[best][None])


def is_single_color_object(rgb: Pixels, mask: Pixels) -> bool:
    """Whether the pixels in `mask` are of one hue on a neutral background, as in a catalog."""
    chroma = cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)[::4, ::4, 1:][mask[::4, ::4] > 0] - 128.0
    magnitudes = np.linalg.norm(chroma, axis=1)
    is_colored = magnitudes > _MIN_COLORED_CHROMA
    if not is_colored.any() or np.mean(magnitudes < _MAX_NEUTRAL_CHROMA) < _MIN_NEUTRAL_FRACTION:
        return False
    mean_direction = (chroma[is_colored] / magnitudes[is_colored, None]).mean(axis=0)
    return bool(np.linalg.norm(mean_direction) > _MIN_HUE_CONCENTRATION)
