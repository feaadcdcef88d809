"""Computes the overlap of a match, and classifies the query's relation to the candidate."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from descriptors.keypoints import Keypoints
from indexer.matching.correspondences import invert_homography
from indexer.matching.model_fitting import ModelFit
from indexer.matching.photometric import PhotometricAgreement, blur_image, create_resize_homography

Relation = Literal[
    "identical", "copy", "edited", "same_frame", "part_of", "contains", "shared_part", "same_scene"
]
"""Geometry alone gives `copy` for equal frames. `matching.content.verdict` then narrows it."""

SAME_PIXELS_MIN_NCC = 0.98
"""A mean NCC that two different shots of a scene almost never reach."""

_FULL_OVERLAP = 0.99
"""An overlap that omits no more than the rounding in a resize does."""
_CONTAINMENT_OVERLAP = 0.9
_SIMILAR_FRAMING_OVERLAP = 0.75
_ALIGNMENT_TOLERANCE = 0.004
"""As a fraction of the candidate's longer side."""
_MAX_FRAME_OFFSET = 0.45
"""How far a poor fit can displace a corner, as a fraction of the candidate's sides."""
_MIN_EXACT_NCC = 0.84
_MAX_EXACT_RESIDUAL = 0.3
_MAX_EXACT_RESIDUAL_STRICT = 0.2
_LOW_NCC = 0.88
_LOW_AGREEING_FRACTION = 0.85
_MIN_PRINT_AGREEING_FRACTION = 0.73
_MIN_PRINT_INLIERS = 40
_MIN_PRINT_OVERLAP = 0.7
_MARGIN_TOLERANCE = 4
"""In gray levels."""
_MIN_CONTENT_FILL = 0.85
"""Content that fills less of its bounding box is an object, not a rectangular print."""
_MIN_EDGE_RATIO = 1.45
"""At an edge, the gradient across an outline is this many times the gradient along it."""
_MAX_DISPLACED_COUNT = 3


@dataclass(frozen=True, slots=True)
class Match:
    relation: Relation
    probability: float
    inliers: int
    mirrored: bool
    homography: tuple[tuple[float, ...], ...]
    """From query pixels to the stored image's. Pixel centers have integer coordinates."""
    polygon: tuple[tuple[float, ...], ...]
    """The query's outline on the stored image, whose corners are (0, 0) and (width, height)."""
    query_overlap: float
    image_overlap: float
    query_polygon: tuple[tuple[float, ...], ...] = ()
    """The stored image's outline on the query, whose corners are (0, 0) and (width, height)."""
    inverted: bool = False
    """Whether the query is a negative of the stored image."""
    differences: tuple[tuple[int, int, int, int], ...] | None = None
    """(x, y, width, height) boxes on the stored image. None if the content was not compared."""
    changed_fraction: float | None = None


class Alignment(NamedTuple):
    """A homography from the query to the candidate, and the overlap that it implies."""

    homography: NDArray[np.float64]
    query_outline: NDArray[np.float64]
    """The query's corners, in candidate pixels."""
    candidate_outline: NDArray[np.float64]
    """The candidate's corners, in query pixels."""
    overlap_in_candidate: NDArray[np.float64]
    """The overlap as a convex polygon, in candidate pixels."""
    overlap_in_query: NDArray[np.float64]
    query_overlap: float
    """The overlap as a fraction of the query's area."""
    image_overlap: float
    """The overlap as a fraction of the candidate's area."""
    scale: float
    """Candidate pixels per query pixel."""

    def create_match(
        self, relation: Relation, probability: float, inlier_count: int, *, inverted: bool = False
    ) -> Match:
        return Match(
            relation,
            probability,
            inlier_count,
            bool(np.linalg.det(self.homography) < 0),
            tuple(map(tuple, self.homography.tolist())),
            tuple(map(tuple, (self.query_outline + 0.5).tolist())),
            self.query_overlap,
            self.image_overlap,
            tuple(map(tuple, (self.candidate_outline + 0.5).tolist())),
            inverted,
        )


def compute_alignment(
    query: Keypoints, candidate: Keypoints, homography: NDArray[np.float64]
) -> Alignment | None:
    """Return None if `homography` has an implausible perspective, or leaves no overlap."""
    query_corners = _get_corners(query)
    depths = query_corners @ homography[2, :2] + homography[2, 2]
    if not depths.min() > 0.05 * depths.max():
        return None
    homography = homography / homography[2, 2]
    query_outline = _transform_points(homography, query_corners)
    area_in_candidate, polygon = cv2.intersectConvexConvex(
        query_outline.astype(np.float32), _get_corners(candidate).astype(np.float32)
    )
    if not area_in_candidate > 0:
        return None
    overlap_in_candidate = polygon.reshape(-1, 2).astype(np.float64)
    backward = invert_homography(homography)
    overlap_in_query = _transform_points(backward, overlap_in_candidate)
    area_in_query = cv2.contourArea(overlap_in_query.astype(np.float32))
    if not area_in_query > 0:
        return None
    return Alignment(
        homography,
        query_outline,
        _transform_points(backward, _get_corners(candidate)),
        overlap_in_candidate,
        overlap_in_query,
        min(area_in_query / (query.width * query.height), 1.0),
        min(area_in_candidate / (candidate.width * candidate.height), 1.0),
        math.sqrt(area_in_candidate / area_in_query),
    )


def find_frame_homography(
    query: Keypoints, candidate: Keypoints, homography: NDArray[np.float64]
) -> NDArray[np.float64] | None:
    """Return the resize, with any flip or quarter turn, that is near `homography`, if one is."""
    query_corners, corners = _get_corners(query), _get_corners(candidate)
    outline = _transform_points(homography, query_corners)
    offsets = np.abs((outline[:, None] - corners) / (candidate.width, candidate.height)).max(axis=2)
    nearest = offsets.argmin(axis=1)
    if len(set(nearest.tolist())) < 4 or offsets.min(axis=1).max() > _MAX_FRAME_OFFSET:
        return None
    source = np.column_stack([query_corners, np.ones(4)])
    return np.vstack([np.linalg.solve(source[:3], corners[nearest[:3]]).T, (0, 0, 1)])


def classify_relation(
    query: Keypoints,
    candidate: Keypoints,
    alignment: Alignment,
    fit: ModelFit,
    agreement: PhotometricAgreement,
    *,
    is_print: bool,
) -> Relation:
    """Classify a verified match. `is_print` is the result of `is_photographed_print`.

    An edit leaves most of an image exactly as it was, whereas a second shot of the scene changes
    all of it slightly.
    """
    agreeing_fraction, mean_ncc = agreement.agreeing_fraction, agreement.mean_ncc
    has_motion = fit.displaced_count > _MAX_DISPLACED_COUNT + 0.02 * fit.inlier_count
    if has_motion and agreeing_fraction < 0.98:
        return "same_scene"
    # Glare and occlusion lower the agreement, but this many coplanar inliers confirm a print.
    if is_print and fit.inlier_count >= _MIN_PRINT_INLIERS:
        return "contains"
    if has_same_corners(candidate, alignment):
        return "copy"
    # Heavy compression lowers the NCC and an overlay the agreeing fraction; neither lowers both.
    if mean_ncc < _LOW_NCC and agreeing_fraction < _LOW_AGREEING_FRACTION:
        return "same_scene"

    query_overlap, image_overlap = alignment.query_overlap, alignment.image_overlap
    has_similar_framing = min(query_overlap, image_overlap) > _SIMILAR_FRAMING_OVERLAP
    # The shots of a burst have similar framing, and a handheld camera always rotates slightly.
    may_be_burst = has_similar_framing and not is_axis_aligned(alignment)
    has_low_agreement = agreeing_fraction < _MIN_PRINT_AGREEING_FRACTION
    is_doubtful = may_be_burst or has_low_agreement
    max_residual = _MAX_EXACT_RESIDUAL_STRICT if is_doubtful else _MAX_EXACT_RESIDUAL
    is_exact = (
        _is_affine(alignment) and mean_ncc > _MIN_EXACT_NCC and fit.median_residual < max_residual
    )
    if is_exact and _is_rotation_about_center(query, candidate, alignment):
        return "copy"

    min_containment = _FULL_OVERLAP if has_similar_framing else _CONTAINMENT_OVERLAP
    if max(query_overlap, image_overlap) < min_containment:
        are_crops = is_exact and (not has_similar_framing or mean_ncc > SAME_PIXELS_MIN_NCC)
        return "shared_part" if are_crops else "same_scene"

    relation: Relation = "part_of" if query_overlap > image_overlap else "contains"
    if is_exact:
        return relation
    if has_similar_framing or has_low_agreement:
        return "same_scene"
    # The inner image is a print only if the outer image has an edge along its outline.
    if relation == "part_of":
        return relation if _has_edge_along(candidate, alignment.query_outline) else "same_scene"
    return relation if is_print else "same_scene"


def is_photographed_print(query: Keypoints, candidate: Keypoints, alignment: Alignment) -> bool:
    """Whether the query shows the whole candidate as a print on some background.

    A scan or catalog image may have plain margins that the print lacks.
    """
    if alignment.image_overlap < _MIN_PRINT_OVERLAP:
        return False
    if _is_print_outline(query, alignment.candidate_outline):
        return True
    corners = _find_content_corners(candidate)
    # Between two images that both have plain margins, the edge of the content proves nothing.
    if corners is None or _find_content_corners(query) is not None:
        return False
    return _is_print_outline(
        query, _transform_points(invert_homography(alignment.homography), corners)
    )


def _is_print_outline(query: Keypoints, outline: NDArray[np.float64]) -> bool:
    polygon = outline.astype(np.float32)
    visible_area, _ = cv2.intersectConvexConvex(polygon, _get_corners(query).astype(np.float32))
    return (
        visible_area >= _CONTAINMENT_OVERLAP * cv2.contourArea(polygon)
        and visible_area <= _SIMILAR_FRAMING_OVERLAP * query.width * query.height
        and _has_edge_along(query, outline)
    )


def _find_content_corners(image: Keypoints) -> NDArray[np.float64] | None:
    """Return the corners of the rectangle between uniform margins, if there is one."""
    thumbnail = image.thumbnail.astype(np.int16)
    is_content = np.abs(thumbnail - thumbnail[0, 0]) > _MARGIN_TOLERANCE
    x, y, width, height = cv2.boundingRect(is_content.astype(np.uint8))
    area = width * height
    if not 0 < area < thumbnail.size or is_content.sum() < _MIN_CONTENT_FILL * area:
        return None
    corners = np.array([[x, y], [x + width, y], [x + width, y + height], [x, y + height]])
    return np.asarray(corners * np.divide((image.width, image.height), thumbnail.shape[::-1]) - 0.5)


def is_enclosed_in_perspective(
    query: Keypoints, candidate: Keypoints, alignment: Alignment
) -> bool:
    """Whether the query shows the candidate in perspective, with a margin on every side."""
    corners = alignment.candidate_outline / (query.width, query.height)
    return not _is_affine(alignment) and bool(np.abs(corners - 0.5).max() < 0.49)


def is_axis_aligned(alignment: Alignment) -> bool:
    """Whether the query's sides are parallel to the candidate's, within 1/6 of a degree."""
    sides = np.abs(alignment.homography[:2, :2])
    return bool((sides.min(axis=0) < 0.003 * sides.max(axis=0)).all())


def _get_corners(keypoints: Keypoints) -> NDArray[np.float64]:
    right, bottom = keypoints.width - 0.5, keypoints.height - 0.5
    return np.array([[-0.5, -0.5], [right, -0.5], [right, bottom], [-0.5, bottom]])


def _transform_points(
    homography: NDArray[np.float64], points: NDArray[np.float64]
) -> NDArray[np.float64]:
    return cv2.perspectiveTransform(points[None], homography)[0]


def _compute_tolerance(candidate: Keypoints, alignment: Alignment) -> float:
    """Return the alignment error of an edited copy, in candidate pixels. Camera shake is larger."""
    return _ALIGNMENT_TOLERANCE * candidate.longer_side + max(alignment.scale, 1)


def has_same_corners(candidate: Keypoints, alignment: Alignment) -> bool:
    offsets = np.abs(alignment.query_outline[:, None] - _get_corners(candidate))
    corner_errors = offsets.max(axis=2).min(axis=1)
    return bool(corner_errors.max() < _compute_tolerance(candidate, alignment))


def _is_affine(alignment: Alignment) -> bool:
    depths = alignment.overlap_in_query @ alignment.homography[2, :2] + 1
    return bool(depths.max() < 1.005 * depths.min())


def _is_rotation_about_center(query: Keypoints, candidate: Keypoints, alignment: Alignment) -> bool:
    """Whether one image is the other rotated about its center, with corners cropped or padded."""
    max_overlap = max(alignment.query_overlap, alignment.image_overlap)
    if is_axis_aligned(alignment) and max_overlap > _FULL_OVERLAP:
        return False
    query_center = _get_corners(query).mean(axis=0, keepdims=True)
    candidate_center = _get_corners(candidate).mean(axis=0)
    offset = _transform_points(alignment.homography, query_center) - candidate_center
    if np.abs(offset).max() > _compute_tolerance(candidate, alignment):
        return False
    spans_candidate = _spans_image(alignment.overlap_in_candidate, candidate)
    return spans_candidate and _spans_image(alignment.overlap_in_query, query)


def _spans_image(polygon: NDArray[np.float64], image: Keypoints) -> bool:
    """Whether `polygon` extends over more than 75% of the image's width and of its height."""
    return bool((np.ptp(polygon, axis=0) > np.multiply(0.75, (image.width, image.height))).all())


def _has_edge_along(image: Keypoints, outline: NDArray[np.float64]) -> bool:
    """Whether the thumbnail's gradient across `outline` clearly exceeds the gradient along it.

    A photographed print ends at its outline. A wider shot of the same scene continues across it.
    """
    rows, columns = image.thumbnail.shape
    to_thumbnail = create_resize_homography(columns / image.width, rows / image.height)
    corners = _transform_points(to_thumbnail, outline)
    sides = np.roll(corners, -1, axis=0) - corners
    tangents = 1.5 * sides / np.linalg.norm(sides, axis=1, keepdims=True)
    normals = tangents[:, ::-1] * (1, -1)
    side_points = corners[:, None] + np.linspace(0.1, 0.9, 24)[:, None] * sides[:, None]
    offsets = np.stack([normals, -normals, tangents, -tangents])[:, :, None]
    sample_points = (side_points + offsets).reshape(4, -1, 2).astype(np.float32)
    samples = cv2.remap(
        blur_image(image.thumbnail, 0.7),
        sample_points[..., 0],
        sample_points[..., 1],
        cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REPLICATE,
    ).reshape(2, 2, 4, -1)
    across, along = np.abs(samples[:, 0] - samples[:, 1]).mean(axis=2) + 1
    return math.exp(np.log(across / along).mean()) > _MIN_EDGE_RATIO
