"""Connected regions of high residual, and their boxes."""

import cv2
import numpy as np

from indexer.matching.content.geometry import (
    create_translation,
    get_corners,
    get_size,
    transform_points,
)
from indexer.matching.content.models import Box, Homography, Pixels, Plane, Size

_GROWTH_SCORE = 0.7
# Smoothing spreads a strong difference, so a band's extent is cut at a fraction of its local peak.
_PEAK_FRACTION = 0.4
_PEAK_WINDOW = np.ones((7, 7), np.uint8)
_MAX_BOX_COUNT = 64


def find_regions(scores: list[Plane], mask: Pixels) -> tuple[list[Box], float]:
    """Return boxes on the grid of `mask`, largest first, and the fraction of it that differs."""
    scores = [score for score in scores if score.max() > 1]
    if not scores:
        return [], 0.0
    seeds, extent = np.zeros_like(mask), np.zeros_like(mask)
    for score in scores:
        is_near_peak = score >= _PEAK_FRACTION * cv2.dilate(score, _PEAK_WINDOW)
        for target, threshold in ((seeds, 1.0), (extent, _GROWTH_SCORE)):
            selected = ((score > threshold) & is_near_peak).view(np.uint8)
            target |= cv2.resize(selected, get_size(mask), interpolation=cv2.INTER_NEAREST_EXACT)
    # Closing joins the glyphs of a word.
    gap = 2 * max(3, max(mask.shape) // 200) + 1
    extent = cv2.morphologyEx(extent, cv2.MORPH_CLOSE, np.ones((gap, gap), np.uint8))
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(extent)
    regions = statistics[np.flatnonzero(np.bincount(labels[seeds > 0].astype(np.intp)))]
    regions = regions[np.argsort(-regions[:, cv2.CC_STAT_AREA], kind="stable")]
    fraction = min(1.0, float(regions[:, cv2.CC_STAT_AREA].sum()) / cv2.countNonZero(mask))
    boxes = [Box(*region[:4].tolist()) for region in regions[:_MAX_BOX_COUNT]]
    if len(regions) > _MAX_BOX_COUNT:
        # The last box encloses all remaining regions, so no difference goes unreported.
        remaining = regions[_MAX_BOX_COUNT - 1 :]
        start = remaining[:, :2].min(axis=0)
        end = (remaining[:, :2] + remaining[:, 2:4]).max(axis=0)
        boxes[-1] = Box(*start.tolist(), *(end - start).tolist())
    return boxes, fraction


def transform_box(box: Box, homography: Homography, size: Size) -> Box:
    """Return the non-empty bounding box of the transformed `box`, within an image of `size`."""
    homography = homography @ create_translation(box.x, box.y)
    corners = transform_points(homography, get_corners((box.width, box.height))) + 0.5
    start = np.clip(np.rint(corners.min(axis=0)), 0, np.subtract(size, 1)).astype(int)
    end = np.clip(np.rint(corners.max(axis=0)), start + 1, size).astype(int)
    return Box(*start.tolist(), *(end - start).tolist())
