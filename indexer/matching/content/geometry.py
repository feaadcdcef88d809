"""Homographies between pixel grids."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from indexer.matching.content.models import Homography, Pixels, Size


def get_size(pixels: Pixels) -> Size:
    return pixels.shape[1], pixels.shape[0]


def create_scaling(source: Size, target: Size) -> Homography:
    """Return the homography of a resize from `source` to `target`."""
    x, y = target[0] / source[0], target[1] / source[1]
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def create_translation(x: float, y: float) -> Homography:
    return np.array([[1.0, 0, x], [0, 1, y], [0, 0, 1]])


def get_corners(size: Size, margin: float = 0.0) -> NDArray[np.float64]:
    """Return the (4, 2) outer corners of an image, moved inward by `margin` pixels."""
    start, right, bottom = margin - 0.5, size[0] - 0.5 - margin, size[1] - 0.5 - margin
    return np.array([[start, start], [right, start], [right, bottom], [start, bottom]])


def transform_points(homography: Homography, points: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(cv2.perspectiveTransform(points[None], homography)[0], np.float64)


def is_bounded(homography: Homography, size: Size) -> bool:
    """Return whether `homography` maps an image of `size` to a finite convex quadrilateral."""
    depths = get_corners(size) @ homography[2, :2] + homography[2, 2]
    return bool(depths.min() * depths.max() > 0)


def compute_scale(homography: Homography, size: Size) -> float:
    """Return the mean length, in target pixels, of a pixel of a source image of `size`."""
    outline = transform_points(homography, get_corners(size))
    return math.sqrt(cv2.contourArea(outline.astype(np.float32)) / (size[0] * size[1]))


def snap_to_frame(
    homography: Homography, source: Size, target: Size, tolerance: float
) -> Homography:
    """Return the exact corner-to-corner mapping if it is within `tolerance` target pixels."""
    source_corners, target_corners = get_corners(source), get_corners(target)
    outline = transform_points(homography, source_corners)
    distances = np.abs(outline[:, None] - target_corners).max(axis=2)
    nearest = distances.argmin(axis=1)
    if distances.min(axis=1).max() > tolerance or len(set(nearest.tolist())) < 4:
        return homography
    affine = cv2.getAffineTransform(
        source_corners[:3].astype(np.float32), target_corners[nearest[:3]].astype(np.float32)
    )
    return np.vstack([affine, [0.0, 0.0, 1.0]])


def fill_polygon(polygon: NDArray[np.float64], size: Size) -> Pixels:
    """Return a mask of `size` that is 255 inside the convex `polygon`."""
    mask = np.zeros((size[1], size[0]), np.uint8)
    return cv2.fillConvexPoly(mask, np.rint(polygon * 16).astype(np.int32), (255,), shift=4)
