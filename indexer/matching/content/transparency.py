"""Compositing of transparent images on the backgrounds that make them comparable."""

import cv2
import numpy as np

from indexer.matching.content.geometry import get_size
from indexer.matching.content.models import ContentImage, Homography, Pixels

type Color = tuple[float, ...]

_WHITE, _BLACK = (255.0,) * 3, (0.0,) * 3
_MIN_VISIBLE_CONTRAST = 16


def list_backgrounds(
    reference: ContentImage, moving: ContentImage, homography: Homography
) -> list[Color]:
    """Return the backgrounds on which both images must agree.

    `homography` maps the decoded pixels of `moving` to those of `reference`.
    """
    if reference.alpha is not None and moving.alpha is not None:
        # Agreement on two backgrounds implies equal color and equal opacity.
        return [_BLACK, _WHITE]
    if reference.alpha is not None:
        return _infer_backgrounds(reference, reference.alpha, moving.pixels, homography)
    if moving.alpha is not None:
        return _infer_backgrounds(moving, moving.alpha, reference.pixels, np.linalg.inv(homography))
    return [_WHITE]


def composite_image(image: ContentImage, background: Color) -> Pixels:
    """Replace the white background of `image` by `background`."""
    # numba compiles a kernel again for a read-only or strided array.
    pixels = np.require(image.pixels, requirements=["C", "W"])
    if image.alpha is None or background == _WHITE:
        return pixels
    if pixels.ndim == 2:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    transparency = 255 - image.alpha
    offsets = [cv2.convertScaleAbs(transparency, alpha=1 - level / 255) for level in background]
    return cv2.subtract(pixels, cv2.merge(offsets))


def _infer_backgrounds(
    image: ContentImage, alpha: Pixels, flattened: Pixels, homography: Homography
) -> list[Color]:
    """Read the background from `flattened`, where `image` is most transparent."""
    warped_alpha = cv2.warpPerspective(
        alpha,
        homography,
        get_size(flattened),
        flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP,
        borderValue=(255,),
    )
    samples = flattened[warped_alpha < 8]
    if len(samples) == 0:
        return [_WHITE]
    median = np.median(samples[:: 1 + len(samples) // 2000], axis=0)
    background = tuple(np.broadcast_to(median, 3).tolist())
    # A white logo on white is blank, which must not match every blank image.
    if np.ptp(composite_image(image, background), axis=(0, 1)).max() < _MIN_VISIBLE_CONTRAST:
        return [_BLACK, _WHITE]
    return [background]
