"""The grayscale thumbnail and the color grid that are stored with an image's keypoints."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

COLOR_GRID_SHAPE = (4, 4, 3)

_MIN_QUERY_PIXELS = 112 * 112
_MAX_SIDE = 4096
"""OpenCV limits the side of an image that it warps."""
_MAX_DIRECT_RESIZE_PIXELS = 100 * 100


def compute_pixel_limit(keypoint_count: int, *, is_query: bool) -> int:
    """An image with more keypoints can match smaller crops, so it gets a finer thumbnail."""
    pixel_limit = 900 + 12 * keypoint_count
    return max(pixel_limit, _MIN_QUERY_PIXELS) if is_query else pixel_limit


def compute_thumbnail_and_color_grid(
    rgb: NDArray[np.uint8], pixel_limit: int
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Return a grayscale thumbnail of at most `pixel_limit` pixels, and the (4, 4, 3) mean RGB.

    The image is never upscaled.
    """
    height, width = rgb.shape[:2]
    scale = min(1.0, math.sqrt(pixel_limit / (width * height)))
    columns = min(max(1, int(width * scale)), pixel_limit, _MAX_SIDE)
    rows = min(max(1, int(height * scale)), pixel_limit, _MAX_SIDE)
    downscaled = resize_by_area(rgb, columns, rows)
    gray = cv2.cvtColor(downscaled, cv2.COLOR_RGB2GRAY)
    return np.asarray(gray, np.uint8), resize_by_area(downscaled, *COLOR_GRID_SHAPE[:2])


def resize_by_area(image: NDArray[np.uint8], columns: int, rows: int) -> NDArray[np.uint8]:
    """Resize by area averaging.

    INTER_AREA is fast only for a factor of exactly two, so a large image is first interpolated,
    by a factor below two, to a power-of-two multiple of the target size, and then halved.
    """
    if image.shape[0] * image.shape[1] <= _MAX_DIRECT_RESIZE_PIXELS:
        resized = cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA)
        return np.asarray(resized, np.uint8)
    reduction = max(1.0, min(image.shape[1] / columns, image.shape[0] / rows))
    halving_count = int(math.log2(reduction) + 0.25)
    resized = cv2.resize(image, (columns << halving_count, rows << halving_count))
    for _ in range(halving_count):
        resized = cv2.resize(resized, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return np.asarray(resized, np.uint8)
