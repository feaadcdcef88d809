"""Rules for images without structure, where a small residual does not imply the same content."""

import cv2
import numpy as np

from indexer.matching.content.color import convert_to_gray
from indexer.matching.content.models import Pixels

_MAX_EDGE_STRENGTH = 10
_MAX_DARK_LEVEL = 32
_MIN_NOISE_DEVIATION, _MIN_DARK_NOISE_DEVIATION = 0.3, 0.15
_MIN_NOISE_CORRELATION = 0.5


def is_featureless(pixels: Pixels, mask: Pixels) -> bool:
    """Return whether the image has no edge, like a gradient wallpaper or a lens-cap frame."""
    reduced = cv2.pyrDown(convert_to_gray(pixels))
    edges = cv2.absdiff(reduced, cv2.blur(reduced, (5, 5)))
    return cv2.norm(edges, cv2.NORM_INF, mask[::2, ::2]) < _MAX_EDGE_STRENGTH


def has_independent_noise(
    first: Pixels, second: Pixels, mask: Pixels, *, has_structure: bool
) -> bool:
    """Return whether the images consist mostly of uncorrelated noise, as two exposures do."""
    is_dark = max(max(cv2.mean(image[::8, ::8])) for image in (first, second)) < _MAX_DARK_LEVEL
    if has_structure and not is_dark:
        return False
    first_noise, second_noise = _extract_noise(first, mask), _extract_noise(second, mask)
    deviations = float(np.mean(first_noise**2)) ** 0.5, float(np.mean(second_noise**2)) ** 0.5
    if is_dark and not has_structure:
        # Noise is the only content here, so losing it to compression is a difference too.
        has_noise = max(deviations) > _MIN_DARK_NOISE_DEVIATION
    else:
        has_noise = min(deviations) > _MIN_NOISE_DEVIATION
    covariance = float(np.mean(first_noise * second_noise))
    return has_noise and covariance <= _MIN_NOISE_CORRELATION * deviations[0] * deviations[1]


def _extract_noise(pixels: Pixels, mask: Pixels) -> Pixels:
    gray = convert_to_gray(pixels).astype(np.float32)
    band = cv2.GaussianBlur(gray, (3, 3), 0) - cv2.blur(gray, (9, 9))
    # Clipping keeps a shared timestamp or hot pixel from dominating the correlation.
    return np.clip(band[mask > 0], -2, 2)
