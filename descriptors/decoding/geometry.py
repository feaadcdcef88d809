"""Downscaling and EXIF orientation that preserve subpixel positions.

Coordinates are continuous: pixel i covers i to i + 1, so downscaling is a pure scale.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

type Pixels = NDArray[np.uint8]

# Up to this reduction, bilinear sampling aliases no more than area averaging.
_MAX_BILINEAR_REDUCTION = 1.3


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    def downscale_by(self, factor: float) -> Box:
        return Box(*(value / factor for value in self))

    def translate_by(self, dx: float, dy: float) -> Box:
        return self._replace(x=self.x + dx, y=self.y + dy)


def fit_size(width: int, height: int, side: int) -> tuple[int, int]:
    """Scale (`width`, `height`) down so that the longer side is at most `side`."""
    if side < 1:
        raise ValueError(f"side must be at least 1 pixel, got {side}")
    scale = min(1.0, side / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def downscale_image(pixels: Pixels, side: int) -> Pixels:
    """Limit the longer side of (H, W, 3) or (H, W) `pixels` to `side`. May return the input."""
    height, width = pixels.shape[:2]
    if max(width, height) <= side:
        return pixels
    return resample_box(pixels, Box(0, 0, width, height), fit_size(width, height, side))


def resample_box(pixels: Pixels, box: Box, size: tuple[int, int]) -> Pixels:
    """Resample `box` of (H, W) or (H, W, C) `pixels` to `size`, with antialiasing.

    OpenCV's area filter accepts no fractional box, and is slow at every ratio except 2. Repeated
    halving and one bilinear step at a ratio near 1 give nearly the same result.
    """
    left, top = int(box.x), int(box.y)
    right, bottom = int(np.ceil(box.x + box.width)), int(np.ceil(box.y + box.height))
    pixels = pixels[top:bottom, left:right]
    box = box.translate_by(-left, -top)
    width, height = size
    while (reduction := max(box.width / width, box.height / height)) > 2 * _MAX_BILINEAR_REDUCTION:
        pixels = _halve_image(pixels)
        box = box.downscale_by(2)
    if reduction <= _MAX_BILINEAR_REDUCTION:
        return _resample_bilinear(pixels, box, width, height)
    return _halve_image(_resample_bilinear(pixels, box, 2 * width, 2 * height))


def _halve_image(pixels: Pixels) -> Pixels:
    height, width = pixels.shape[:2]
    if height % 2 or width % 2:
        padded = cv2.copyMakeBorder(pixels, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        return _halve_image(np.asarray(padded, np.uint8))
    halved = cv2.resize(pixels, (width // 2, height // 2), interpolation=cv2.INTER_AREA)
    return np.asarray(halved, np.uint8)


def _resample_bilinear(pixels: Pixels, box: Box, width: int, height: int) -> Pixels:
    if box == (0, 0, pixels.shape[1], pixels.shape[0]):
        if (box.width, box.height) == (width, height):
            return pixels
        return np.asarray(cv2.resize(pixels, (width, height)), np.uint8)
    scale_x, scale_y = box.width / width, box.height / height
    # OpenCV's origin is the center of the first pixel, not its corner.
    output_to_source = [
        [scale_x, 0, box.x + (scale_x - 1) / 2],
        [0, scale_y, box.y + (scale_y - 1) / 2],
    ]
    warped = cv2.warpAffine(
        pixels,
        np.array(output_to_source),
        (width, height),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return np.asarray(warped, np.uint8)


class Orientation(NamedTuple):
    """The transform from stored to upright pixels: a transposition, followed by flips."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def from_exif(cls, value: object) -> Orientation:
        return cls(value in (5, 6, 7, 8), value in (2, 3, 6, 7), value in (3, 4, 7, 8))

    def transform_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """Convert a stored size to the upright size, or the reverse."""
        return (size[1], size[0]) if self.transpose else size

    def to_stored_box(self, box: Box, width: int, height: int) -> Box:
        """Convert `box` in an upright image of `width` x `height` to stored coordinates."""
        x = width - box.x - box.width if self.flip_x else box.x
        y = height - box.y - box.height if self.flip_y else box.y
        if self.transpose:
            return Box(y, x, box.height, box.width)
        return Box(x, y, box.width, box.height)

    def transform_pixels(self, pixels: Pixels) -> Pixels:
        """Convert stored pixels to upright pixels."""
        upright = cv2.transpose(pixels) if self.transpose else pixels
        if self.flip_x:
            upright = cv2.flip(upright, 1)
        if self.flip_y:
            upright = cv2.flip(upright, 0)
        return np.asarray(upright, np.uint8)
