"""The default keypoint descriptor: pooled Gaussian derivatives in the frame of each blob."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from descriptors.decoding import Page
from descriptors.keypoints import patches
from descriptors.keypoints.constants import load_constant
from descriptors.keypoints.keypoint_set import Keypoints
from descriptors.keypoints.pyramid import LEVEL_SIGMA, build_pyramid, detect_blobs

DIMENSIONS = 48
ODD_COUNT = 22
"""The number of trailing components that mirroring negates."""

_PIXELS_PER_EXTRA_KEYPOINT = 6000
_LARGE_IMAGE_REDUCTION = 4
"""A large image is downscaled by this factor, which the JPEG decoder supports directly."""
_MAX_PIXELS_PER_KEYPOINT = 600
"""Limits the analyzed area to what the maximum keypoint count requires."""
_MIN_QUERY_SIDE = 150
_MIN_STORED_SIDE = 128
"""A smaller image is upscaled to the area of a square with this side."""
_MAX_UPSCALE_FACTOR = 2.0


@dataclass(frozen=True, slots=True)
class SteeredParams:
    ID_KEYS: ClassVar[Mapping[str, str]] = frozendict(
        kind="kind", side="side", points="points", max_points="max_points"
    )

    kind: Literal["steered"] = "steered"
    side: int = 512
    """An image is analyzed at the area of a square with this side, or more if it is very large."""
    points: int = 500
    """The keypoint count for an image of up to about one megapixel."""
    max_points: int = 6000
    """Larger images get more keypoints, up to this count."""

    def __post_init__(self) -> None:
        if not 64 <= self.side <= 2048:
            raise ValueError(f"side must be from 64 to 2048, got {self.side}")
        if not 16 <= self.points <= self.max_points <= 20_000:
            raise ValueError(
                "points and max_points must satisfy 16 <= points <= max_points <= 20000, "
                f"got {self.points} and {self.max_points}"
            )

    @property
    def dimensions(self) -> int:
        return DIMENSIONS


def compute_input_side(width: int, height: int, params: SteeredParams, *, is_query: bool) -> int:
    area, base_area = width * height, params.side**2
    target_area = max(base_area * (area / base_area) ** 0.25, area / _LARGE_IMAGE_REDUCTION**2)
    keypoint_limit = _get_keypoint_limit(params, is_query=is_query)
    max_area = max(base_area, keypoint_limit * _MAX_PIXELS_PER_KEYPOINT)
    reduction = max(1.0, math.sqrt(area / min(target_area, max_area)))
    if is_query:
        # Query latency matters, and a JPEG decodes at a power-of-two reduction without a resize.
        reduction = 2 ** math.ceil(math.log2(reduction) - 0.4)
    return math.ceil(max(width, height) / reduction)


def _get_keypoint_limit(params: SteeredParams, *, is_query: bool) -> int:
    return min(params.max_points, 4 * params.points) if is_query else params.max_points


def extract_keypoints(page: Page, params: SteeredParams, *, is_query: bool) -> Keypoints:
    extra_count = page.width * page.height // _PIXELS_PER_EXTRA_KEYPOINT
    # A query gets fewer keypoints, unless it is large enough to contain several stored images.
    max_count = params.points // 2 + 6 * extra_count if is_query else params.points + extra_count
    max_count = min(max_count, _get_keypoint_limit(params, is_query=is_query))
    frames, pooled = extract_pooled_derivatives(page.rgb, max_count, is_query=is_query)
    whitened = (pooled - load_constant("mean")) @ load_constant("whitening")
    vectors = np.rint(whitened).clip(-127, 127)
    return Keypoints.from_page(page, frames, vectors, is_query=is_query, odd_count=ODD_COUNT)


def extract_pooled_derivatives(
    rgb: NDArray[np.uint8], max_count: int, *, is_query: bool
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return (n, 4) frames in the pixels of `rgb`, and (n, 72) descriptors before whitening."""
    gray = np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.uint8)
    # A small query may be a downscaled copy, so it needs keypoints finer than its own pixels.
    min_side = _MIN_QUERY_SIDE if is_query else _MIN_STORED_SIDE
    upscale_factor = min(max(1.0, min_side / math.sqrt(gray.size)), _MAX_UPSCALE_FACTOR)
    pyramid = build_pyramid(gray, upscale_factor)
    if not len(pyramid.layout):
        return np.empty((0, 4), np.float32), np.empty((0, patches.POOLED_DIMENSIONS), np.float32)
    blobs = detect_blobs(pyramid, max_count, is_query=is_query)
    include_secondary = is_query and len(blobs) < max_count
    oriented = patches.assign_orientations(pyramid, blobs, include_secondary=include_secondary)
    oriented = oriented[:max_count]

    level_scales = (gray.shape / pyramid.layout[:, 1:])[oriented[:, 3].astype(int), ::-1]
    frames = np.empty((len(oriented), 4), np.float32)
    frames[:, :2] = (oriented[:, :2] + 0.5) * level_scales - 0.5
    frames[:, 2] = oriented[:, 2] * level_scales[:, 0] * LEVEL_SIGMA
    frames[:, 3] = oriented[:, 4]
    return frames, patches.pool_derivatives(pyramid, oriented)
