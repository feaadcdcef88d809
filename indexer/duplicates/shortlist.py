"""Selects the keepers that a member is compared with, in a group of many distinct variants."""

from collections.abc import Callable, Sequence
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from indexer.duplicates.links import Affine

MAX_COMPARED_KEEPERS = 8
_SIGNATURE_SIDE = 96
_BORDER_WIDTH = 3

type LoadThumbnail = Callable[[int], tuple[NDArray[np.uint8], Affine]]
"""Returns an image's thumbnail, and the transform from its unit square to that of a reference."""


class KeeperShortlist:
    """Keeps the full comparisons linear in the group size: a thousand forms share one frame."""

    def __init__(self, load_thumbnail: LoadThumbnail) -> None:
        self._get_signature = cache(lambda image_id: _compute_signature(*load_thumbnail(image_id)))

    def select_keepers(self, image_id: int, keeper_ids: Sequence[int]) -> Sequence[int]:
        """Return at most `MAX_COMPARED_KEEPERS` of `keeper_ids`, the nearest first."""
        if len(keeper_ids) <= MAX_COMPARED_KEEPERS:
            return keeper_ids
        signature, mask = self._get_signature(image_id)

        # A variant differs strongly in one region, and a copy slightly everywhere.
        def compute_distance(keeper_id: int) -> float:
            keeper_signature, keeper_mask = self._get_signature(keeper_id)
            return cv2.norm(signature, keeper_signature, cv2.NORM_INF, mask & keeper_mask)

        return sorted(keeper_ids, key=compute_distance)[:MAX_COMPARED_KEEPERS]


def _compute_signature(
    thumbnail: NDArray[np.uint8], transform: Affine
) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
    """Return the blurred thumbnail in the reference frame, and the mask of its valid pixels."""
    side = _SIGNATURE_SIDE
    square = cv2.resize(thumbnail.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)
    to_pixels = np.array([[side, 0, -0.5], [0, side, -0.5], [0, 0, 1]])
    matrix = (to_pixels @ transform @ np.linalg.inv(to_pixels))[:2]
    warped = cv2.warpAffine(square, matrix, (side, side), borderMode=cv2.BORDER_REPLICATE)
    mask = cv2.warpAffine(np.ones((side, side), np.uint8), matrix, (side, side))
    mask = cv2.erode(mask, np.ones((2 * _BORDER_WIDTH + 1,) * 2, np.uint8))
    return np.asarray(cv2.GaussianBlur(warped, (0, 0), 1), np.float32), np.asarray(mask, np.uint8)
