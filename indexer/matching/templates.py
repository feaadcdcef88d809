"""Discards the keypoints of a query that lie on a template: a logo, a frame or a blank form."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from descriptors.decoding import Page
from descriptors.keypoints import Keypoints
from indexer.matching.correspondences import find_correspondences
from indexer.matching.matcher import iterate_initial_transforms
from indexer.matching.model_fitting import fit_homography
from indexer.matching.relations import Match

MIN_TEMPLATE_KEYPOINTS = 8

_MIN_EDGE_GRADIENT = 24
"""The 3 x 3 Sobel response to a step of 6 gray levels, which is above JPEG noise."""
_SUPPORT_RADIUS = 2.0
"""In units of a keypoint's scale: structure within it determines where the keypoint is."""
_MAX_OCCURRENCES = 12
_MAX_CORRESPONDENCES = 400
_MIN_TEMPLATE_INLIERS = 6
_MIN_TEMPLATE_EVIDENCE = 20.0
_MIN_OWN_INLIERS = 6
_MIN_OWN_SCENE_INLIERS = 20
"""The looser scene model is satisfied by a few equal letters in the fields of two forms."""


@dataclass(frozen=True, slots=True)
class TemplateModel:
    keypoints: Keypoints
    edge_distances: NDArray[np.float32]
    """For each pixel, the distance to the nearest edge. A frame's opening is far from any."""

    @classmethod
    def from_page(cls, page: Page, keypoints: Keypoints) -> Self:
        """`page` must be decoded at its full size."""
        gray = cv2.cvtColor(page.rgb, cv2.COLOR_RGB2GRAY)
        is_flat = np.hypot(*cv2.spatialGradient(gray)) < _MIN_EDGE_GRADIENT
        distances = cv2.distanceTransform(is_flat.astype(np.uint8), cv2.DIST_L2, 3)
        return cls(keypoints, np.asarray(distances, np.float32))


def mask_templates(query: Keypoints, templates: Sequence[TemplateModel]) -> Keypoints | None:
    """Return `query` without its keypoints on `templates`, or None if it contains no template."""
    masked = query
    for template in templates:
        for _ in range(_MAX_OCCURRENCES):
            homography = _locate_template(masked, template)
            if homography is None:
                break
            is_kept = ~_is_on_template(masked, template, homography)
            if is_kept.all():
                break
            masked = replace(masked, frames=masked.frames[is_kept], vectors=masked.vectors[is_kept])
    return None if masked is query else masked


def has_own_evidence(match: Match) -> bool:
    """Whether a match of a masked query holds without the template.

    Thumbnails agree wherever a template does, so only keypoints count.
    """
    is_scene = match.relation == "same_scene"
    return match.inliers >= (_MIN_OWN_SCENE_INLIERS if is_scene else _MIN_OWN_INLIERS)


def _locate_template(query: Keypoints, template: TemplateModel) -> NDArray[np.float64] | None:
    """Use geometry only: a template's blank areas differ from the query by design."""
    for initial in iterate_initial_transforms(query, template.keypoints):
        fit = fit_homography(
            find_correspondences(query, template.keypoints, initial, _MAX_CORRESPONDENCES)
        )
        if fit.distinct_count >= _MIN_TEMPLATE_INLIERS and fit.evidence >= _MIN_TEMPLATE_EVIDENCE:
            return fit.homography
    return None


def _is_on_template(
    query: Keypoints, template: TemplateModel, homography: NDArray[np.float64]
) -> NDArray[np.bool_]:
    centers = query.frames[None, :, :2]
    positions = cv2.perspectiveTransform(centers, homography)[0]
    offsets = query.frames[:, 2:3] * np.array([_SUPPORT_RADIUS, 0], np.float32)
    rims = cv2.perspectiveTransform(centers + offsets, homography)[0]
    radii = np.linalg.norm(rims - positions, axis=1)
    rows, columns = template.edge_distances.shape
    nearest = np.rint(positions).clip(0, (columns - 1, rows - 1)).astype(np.intp)
    distances = template.edge_distances[nearest[:, 1], nearest[:, 0]]
    outside_distances = np.linalg.norm(positions - nearest, axis=1)
    return np.asarray(distances + outside_distances <= radii + 1)
