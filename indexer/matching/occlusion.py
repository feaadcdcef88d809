"""Finds the regions in which two aligned thumbnails differ, and which image has a seam there.

A sticker and a shared frame both leave an agreeing area around a differing one. The sticker's
outline is an edge in one image only, whereas the frame's opening is an edge in both.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from indexer.matching.orientations import OrientationField, compute_gradient, smooth_image

_WINDOW_SIGMA = 2.0
_MIN_LOCAL_AGREEMENT = 0.7
_MIN_LOCAL_WEIGHT = 0.4
_MIN_AGREEING_PIXELS = 10
_MIN_DIFFERENCE, _UNIFORM_TOLERANCE = 6.0, 2.0
"""In gray levels."""
_MIN_REGION_FRACTION = 0.02
_GRADIENT_FLOOR = 0.3
"""Keeps a seam ratio finite on a plain background."""


class Occlusion(NamedTuple):
    """Describes the convex hulls of the differing regions."""

    area_fraction: float
    outside_agreement: float
    """The orientation agreement in the rest of the overlap."""
    weaker_seam: float
    """The gradient across the outline divided by the gradient along it, in the image where that
    is lower. About 1 if that image continues across the outline."""
    stronger_seam: float
    uniform_fraction: float
    """The fraction of the regions with one gray level, in the image with the stronger seam."""
    inside_agreement: float
    center_offset: float
    """The horizontal distance of the centroid from the middle, as a fraction of the width."""


def measure_occlusion(field: OrientationField) -> Occlusion | None:
    """Return None if nothing agrees, or if no region differs."""
    regions = _find_differing_regions(field)
    if regions is None or not regions.any():
        return None
    normals = compute_gradient(smooth_image(regions, 1.2)) * field.interior
    # Each term is weighted by the squared length of the normal, which peaks on the outline.
    projections = field.gradients * normals.conj() * np.abs(normals)
    floor = _GRADIENT_FLOOR * (np.abs(normals) ** 2).sum() + 1e-6
    across, along = (np.abs(part).sum(axis=(1, 2)) for part in (projections.real, projections.imag))
    seams = across / (along + floor)
    levels = (field.query, field.candidate)[seams.argmax()][regions > 0]
    centroid_x = np.nonzero(regions)[1].mean() + 0.5
    return Occlusion(
        area_fraction=float((regions * field.overlap).sum() / field.area),
        outside_agreement=field.compute_agreement(regions == 0),
        weaker_seam=float(seams.min()),
        stronger_seam=float(seams.max()),
        uniform_fraction=float(np.mean(np.abs(levels - np.median(levels)) < _UNIFORM_TOLERANCE)),
        inside_agreement=field.compute_agreement(regions > 0),
        center_offset=float(abs(centroid_x / regions.shape[1] - 0.5)),
    )


def _find_differing_regions(field: OrientationField) -> NDArray[np.uint8] | None:
    """Fit gain and offset where the orientations agree, and mask the hulls of the outliers."""
    local_weights = smooth_image(field.weights, _WINDOW_SIGMA)
    local_sums = smooth_image(field.similarities * field.weights, _WINDOW_SIGMA)
    agrees = (local_sums > _MIN_LOCAL_AGREEMENT * local_weights) & field.interior
    agrees &= local_weights > _MIN_LOCAL_WEIGHT
    if agrees.sum() <= _MIN_AGREEING_PIXELS:
        return None
    query_contrast, candidate_contrast = field.magnitudes[:, agrees].sum(axis=1)
    differences = field.candidate - candidate_contrast / query_contrast * field.query
    differences = np.abs(differences - np.median(differences[agrees]))
    threshold = max(4 * float(np.median(differences[agrees])), _MIN_DIFFERENCE)
    outliers = ((differences > threshold) & ~agrees) * field.overlap
    for operation in cv2.MORPH_OPEN, cv2.MORPH_CLOSE:
        outliers = cv2.morphologyEx(outliers, operation, np.ones((3, 3)))

    regions = np.zeros_like(field.overlap)
    for contour in cv2.findContours(outliers, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        if cv2.contourArea(contour) > _MIN_REGION_FRACTION * field.area:
            cv2.fillConvexPoly(regions, cv2.convexHull(contour), [1])
    return regions
