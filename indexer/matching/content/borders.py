"""Classification of the part of an image that lies outside the overlap."""

from typing import NamedTuple

import cv2
import numpy as np

from indexer.matching.content.geometry import (
    create_scaling,
    fill_polygon,
    get_corners,
    get_size,
    is_bounded,
    transform_points,
)
from indexer.matching.content.models import ContentImage, Homography, Pixels, Plane, Size
from indexer.matching.content.transparency import composite_image

_RELATIVE_PLACEMENT_ERROR = 0.004
_MAX_DEVIATION = 10
# JPEG ringing and subsampled chroma reach one macroblock into the border.
_RINGING_WIDTH, _MAX_RINGING_DEVIATION = 14, 32
_MAX_RINGING_CHROMA_DEVIATION = 64
_MIN_BAR_BACKGROUND_FRACTION = 0.5
_MIN_BAR_EDGE_FRACTION = 0.5
_MAX_BAR_EDGE_CONTENT_FRACTION = 0.15
_MIN_CAPTION_CONTRAST = 64
_MIN_CAPTION_PIXEL_COUNT = 12


class _Surround(NamedTuple):
    """The part of an image outside an inner image, in decoded pixels."""

    colors: Pixels
    """The whole image in YCrCb."""
    labels: Pixels
    """Numbers each connected part from 1."""
    distances: Plane
    """From the inner image."""
    margin: float
    """The distance up to which a pixel may belong to the inner image."""


def has_plain_border(image: ContentImage, inner_size: Size, homography: Homography) -> bool:
    """Return whether each part of `image` outside the inner image has one uniform color.

    `homography` maps full-size pixels of the inner image, of `inner_size`, to those of `image`.
    True for a letterbox, padding, or nothing outside; False for content or a caption bar.
    """
    surround = _find_surround(image, inner_size, homography)
    if surround is None:
        return False
    colors, labels, distances, margin = surround
    is_near = distances < margin + _RINGING_WIDTH
    near_limits = (_MAX_RINGING_DEVIATION, *[_MAX_RINGING_CHROMA_DEVIATION] * 2)
    for label in range(1, labels.max() + 1):
        is_part = labels == label
        samples = colors[is_part]
        median = _compute_median_color(samples)
        deviations, is_sample_near = np.abs(samples - median), is_near[is_part]
        if (deviations[is_sample_near] > near_limits).any():
            return False
        if (deviations[~is_sample_near] > _MAX_DEVIATION).any():
            return False
        # Ringing is sparse, unlike the texture of a narrow strip of content.
        if deviations[:, 0].mean() > _MAX_DEVIATION / 3:
            return False
    return True


def has_caption_bar(image: ContentImage, inner_size: Size, homography: Homography) -> bool:
    """Return whether `image` extends the inner image with marks on a uniform background.

    A bar's background ends at the inner image. The background of a cropped page or sky continues.
    """
    surround = _find_surround(image, inner_size, homography)
    if surround is None:
        return False
    colors, labels, distances, margin = surround
    reach = 2 * round(2 * margin + 3) + 1
    for label in range(1, labels.max() + 1):
        is_part = labels == label
        background = _compute_median_color(colors[is_part])
        deviations = np.abs(colors - background).max(axis=2)
        if (deviations[is_part] <= _MAX_DEVIATION).mean() < _MIN_BAR_BACKGROUND_FRACTION:
            continue
        if (deviations[is_part] > _MIN_CAPTION_CONTRAST).sum() < _MIN_CAPTION_PIXEL_COUNT:
            continue
        edge_deviations = deviations[is_part & (distances < 2 * margin)]
        if (edge_deviations > _MAX_RINGING_DEVIATION).mean() > _MAX_BAR_EDGE_CONTENT_FRACTION:
            continue
        is_near_part = cv2.dilate(is_part.view(np.uint8), np.ones((reach, reach), np.uint8)) > 0
        inner_deviations = deviations[is_near_part & (distances == 0)]
        if (inner_deviations > _MAX_DEVIATION).sum() > _MIN_BAR_EDGE_FRACTION * len(
            inner_deviations
        ):
            return True
    return False


def _find_surround(
    image: ContentImage, inner_size: Size, homography: Homography
) -> _Surround | None:
    """Return None if `homography` maps the inner image to an unbounded region."""
    homography = np.asarray(homography, np.float64)
    if not is_bounded(homography, inner_size):
        return None
    size = get_size(image.pixels)
    to_decoded = create_scaling(image.size, size) @ homography
    inner = fill_polygon(transform_points(to_decoded, get_corners(inner_size)), size)
    distances = cv2.distanceTransform(255 - inner, cv2.DIST_C, 3)
    margin = 2 + _RELATIVE_PLACEMENT_ERROR * max(size)
    _, labels = cv2.connectedComponents((distances > margin).view(np.uint8))
    # Gray shows both white and black marks on transparency.
    pixels = composite_image(image, (128.0, 128.0, 128.0))
    if pixels.ndim == 2:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    colors = cv2.GaussianBlur(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb), (3, 3), 0)
    return _Surround(colors, labels, distances, margin)


def _compute_median_color(samples: Pixels) -> Pixels:
    return np.asarray(np.median(samples[:: 1 + len(samples) // 2000], axis=0), np.int16)
