"""Resampling of two images onto one pixel grid."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from indexer.matching.content.color import convert_to_gray
from indexer.matching.content.geometry import (
    compute_scale,
    create_scaling,
    create_translation,
    fill_polygon,
    get_corners,
    get_size,
    snap_to_frame,
    transform_points,
)
from indexer.matching.content.models import Homography, Pixels, Size
from indexer.matching.content.refinement import estimate_correction

_MIN_OVERLAP_SIDE = 8
_RELATIVE_SNAP_TOLERANCE = 0.005
_MAX_ROUNDING_ERROR = 0.1
# Resampling mixes the outermost pixels of the overlap with a border that only one image has.
_EDGE_MARGIN = 2.0


@dataclass(frozen=True, slots=True)
class AlignedPair:
    reference: Pixels
    moving: Pixels
    mask: Pixels
    """255 inside the overlap."""
    to_reference: Homography
    """From this grid to the reference pixels that were passed to `align_images`."""


def align_images(
    reference: Pixels, moving: Pixels, homography: Homography, max_pixel_count: int
) -> AlignedPair | None:
    """Warp `moving` onto `reference`, cropped to the overlap. Returns None if that is too small.

    `homography` approximately maps `moving` to `reference`, which has the lower pixel density.
    """
    reference_size, moving_size = get_size(reference), get_size(moving)
    tolerance = 0.5 + _RELATIVE_SNAP_TOLERANCE * max(reference_size)
    homography = snap_to_frame(homography, moving_size, reference_size, tolerance)
    scale = compute_scale(homography, moving_size)
    overlap_area = min(math.prod(reference_size), math.prod(moving_size) * scale**2)
    factor = min(1.0, math.sqrt(max_pixel_count / overlap_area))
    reference, moving = _reduce_image(reference, factor), _reduce_image(moving, factor * scale)
    to_reference = create_scaling(get_size(reference), reference_size)
    from_moving = create_scaling(get_size(moving), moving_size)
    homography = np.linalg.inv(to_reference) @ homography @ from_moving

    grays = convert_to_gray(reference), convert_to_gray(moving)
    pair = _warp_overlap(*grays, homography, to_reference)
    if pair is None:
        return None
    correction = estimate_correction(pair.reference, pair.moving, pair.mask)
    if correction is not None:
        offset = np.linalg.inv(to_reference) @ pair.to_reference
        homography = offset @ np.linalg.inv(offset @ correction) @ homography
    return _warp_overlap(reference, moving, homography, to_reference)


def _reduce_image(pixels: Pixels, factor: float) -> Pixels:
    if factor > 0.97:
        return pixels
    size = max(1, round(pixels.shape[1] * factor)), max(1, round(pixels.shape[0] * factor))
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def _warp_overlap(
    reference: Pixels, moving: Pixels, homography: Homography, to_reference: Homography
) -> AlignedPair | None:
    size = get_size(reference)
    outline = transform_points(homography, get_corners(get_size(moving)))
    is_same_frame = np.abs(outline[:, None] - get_corners(size)).max(axis=2).min(axis=0).max() < 0.5
    left, top = np.maximum(np.rint(outline.min(axis=0) + 0.5), 0).astype(int).tolist()
    right, bottom = np.minimum(np.rint(outline.max(axis=0) + 0.5), size).astype(int).tolist()
    size = right - left, bottom - top
    if min(size) < _MIN_OVERLAP_SIDE:
        return None
    homography = create_translation(-left, -top) @ homography
    if is_same_frame:
        mask = np.full((size[1], size[0]), 255, np.uint8)
        # Filters differ in how they treat the outermost pixels.
        margin = 1
    else:
        corners = get_corners(get_size(moving), _EDGE_MARGIN + 0.5)
        mask = fill_polygon(transform_points(homography, corners), size)
        margin = int(_EDGE_MARGIN)
    mask[:margin] = mask[-margin:] = mask[:, :margin] = mask[:, -margin:] = 0
    if cv2.countNonZero(mask) < _MIN_OVERLAP_SIDE**2:
        return None
    return AlignedPair(
        np.ascontiguousarray(reference[top:bottom, left:right]),
        _warp_image(moving, homography, size),
        mask,
        to_reference @ create_translation(left, top),
    )


def _warp_image(pixels: Pixels, homography: Homography, size: Size) -> Pixels:
    corners = get_corners(size, 0.5)
    sources = transform_points(np.linalg.inv(homography), corners)
    rounded = np.rint(sources)
    # An uninterpolated crop, mirror or quarter turn maps pixel centers to pixel centers.
    is_permutation = np.abs(sources - rounded).max() < _MAX_ROUNDING_ERROR and np.array_equal(
        np.sort(np.abs(rounded[1:] - rounded[:-1])), np.sort(np.abs(corners[1:] - corners[:-1]))
    )
    if is_permutation and size == get_size(pixels) and np.array_equal(rounded, corners):
        return pixels
    # The blur of bilinear interpolation varies with the subpixel phase; no global filter fits it.
    flags = cv2.INTER_NEAREST if is_permutation else cv2.INTER_CUBIC
    return cv2.warpPerspective(
        pixels, homography, size, flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
