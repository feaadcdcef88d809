"""The criterion for two images to share a group, and the geometry of their link."""

from dataclasses import dataclass, replace
from typing import Self, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from descriptors.keypoints import Keypoints
from indexer.catalog.duplicates import PairRow
from indexer.matching.content import has_plain_border
from indexer.matching.content.verdict import MIN_CROP_COVERAGE, get_thumbnail
from indexer.matching.photometric import measure_agreement
from indexer.matching.relations import (
    SAME_PIXELS_MIN_NCC,
    Match,
    Relation,
    compute_alignment,
    is_axis_aligned,
)

type Affine = NDArray[np.floating]
"""A 3 x 3 transform in normalized coordinates, where every image is the unit square."""

FULL_COPY_RELATIONS: tuple[Relation, ...] = ("identical", "copy")
DOMINANT_COVERAGE = 0.7
"""A region that covers this fraction of two images is the main content of both."""
MIN_BURST_COVERAGE = 0.8
MIN_CONTAINED_FRACTION = 0.95
"""An image with at least this fraction inside another image is contained in it."""
MIN_AGREEING_FRACTION = 0.7
"""Low enough to allow a watermark or a caption."""
MIN_MEAN_NCC = 0.9

_MAX_PIXEL_RATIO = 1.3
_UNIT_SQUARE = np.array([[0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]], np.float64)


@dataclass(frozen=True, slots=True)
class Link:
    """Evidence that the query image has the frame of the candidate, or a large part of it."""

    query_id: int
    candidate_id: int
    relation: Relation
    probability: float
    coverage: float
    """The smaller of the two images' overlapping fractions; 1 for a full copy."""
    evidence: float
    affine: Affine
    """From the query to the candidate."""

    @classmethod
    def from_identical_files(cls, query_id: int, candidate_id: int) -> Self:
        return cls(query_id, candidate_id, "identical", 1.0, 1.0, 0.0, np.eye(3))

    @classmethod
    def from_match(
        cls, query_id: int, candidate_id: int, candidate: Keypoints, match: Match, evidence: float
    ) -> Self:
        """`candidate` holds the keypoints of the candidate's page that was matched."""
        polygon = np.divide(match.polygon, (candidate.width, candidate.height))
        affine = np.linalg.lstsq(_UNIT_SQUARE, np.column_stack([polygon, np.ones(4)]))[0].T
        coverage = _compute_coverage(match)
        return cls(
            query_id, candidate_id, match.relation, match.probability, coverage, evidence, affine
        )

    @classmethod
    def from_row(cls, row: PairRow) -> Self:
        return cls(
            query_id=row.query_id,
            candidate_id=row.candidate_id,
            relation=cast(Relation, row.relation),
            probability=row.probability,
            coverage=row.coverage,
            evidence=row.evidence,
            affine=row.affine,
        )

    def to_row(self) -> PairRow:
        return PairRow(
            query_id=self.query_id,
            candidate_id=self.candidate_id,
            relation=self.relation,
            probability=self.probability,
            coverage=self.coverage,
            evidence=self.evidence,
            affine=self.affine,
        )

    @property
    def is_full_copy(self) -> bool:
        return self.relation in FULL_COPY_RELATIONS

    @property
    def strength(self) -> tuple[bool, float, float]:
        """A sort key: a stronger link has a greater value."""
        return self.relation == "identical", self.coverage, self.evidence


def is_variant(query: Keypoints, candidate: Keypoints, match: Match) -> bool:
    """Return whether the two belong to one group. `partition` compares their content later."""
    is_full_copy = match.relation in FULL_COPY_RELATIONS
    if is_full_copy and min(match.query_overlap, match.image_overlap) >= MIN_CONTAINED_FRACTION:
        return True
    min_coverage = {"shared_part": DOMINANT_COVERAGE, "same_scene": MIN_BURST_COVERAGE}.get(
        match.relation, MIN_CROP_COVERAGE
    )
    if _compute_coverage(match) < min_coverage and not _is_padded(query, candidate, match):
        return False

    # A crop has the same pixels. Two products of one brand, or two signs, are only similar.
    alignment = compute_alignment(query, candidate, np.array(match.homography))
    if alignment is None:
        return False
    if match.inverted:
        query = replace(query, thumbnail=255 - query.thumbnail)
    agreement = measure_agreement(query, candidate, alignment.homography, alignment.scale)
    # A slightly rotated crop is more often a second, zoomed photograph than a straightened copy.
    is_rotated_crop = not (
        is_full_copy or match.relation == "same_scene" or is_axis_aligned(alignment)
    )
    min_mean_ncc = SAME_PIXELS_MIN_NCC if is_rotated_crop else MIN_MEAN_NCC
    return (
        agreement.agreeing_fraction >= MIN_AGREEING_FRACTION and agreement.mean_ncc >= min_mean_ncc
    )


def is_redundant(member: Keypoints, keeper: Keypoints, match: Match) -> bool:
    """Return whether deleting `member` loses nothing, if it equals `keeper` in their overlap.

    It must have only padding outside the overlap. A part must have no higher resolution, as the
    source of a collage's tile does.
    """
    if match.relation == "copy":
        return True
    homography = np.array(match.homography)
    if match.query_overlap >= MIN_CONTAINED_FRACTION:
        keeper_pixels = match.image_overlap * keeper.width * keeper.height
        return match.query_overlap * member.width * member.height < _MAX_PIXEL_RATIO * keeper_pixels
    inverse = np.linalg.inv(homography).astype(np.float64)
    return has_plain_border(get_thumbnail(member), (keeper.width, keeper.height), inverse)


def compute_signed_area(transform: Affine) -> float:
    """Return the area of the transformed unit square, which is negative for a reflection."""
    return float(transform[0, 0] * transform[1, 1] - transform[0, 1] * transform[1, 0])


def compute_overlaps(first: Affine, second: Affine) -> tuple[float, float]:
    """Return the fraction of each image that the other covers, from transforms into one frame."""
    first_to_second = np.linalg.solve(second, first)
    outline = (_UNIT_SQUARE @ first_to_second.T)[:, :2].astype(np.float32)
    square = _UNIT_SQUARE[:, :2].astype(np.float32)
    # OpenCV misses the intersection of polygons with nearly coincident edges, so one is dilated.
    area, _ = cv2.intersectConvexConvex(1000 * outline, 1000.74 * square - 0.37)
    second_fraction = area / 1e6
    return second_fraction / abs(compute_signed_area(first_to_second)), second_fraction


def classify_relation(first: Affine, second: Affine) -> Relation:
    """Return the first image's relation to the second, from their transforms into one frame."""
    first_fraction, second_fraction = compute_overlaps(first, second)
    is_second_contained = second_fraction >= MIN_CONTAINED_FRACTION
    if first_fraction >= MIN_CONTAINED_FRACTION:
        return "copy" if is_second_contained else "part_of"
    return "contains" if is_second_contained else "shared_part"


def _is_padded(query: Keypoints, candidate: Keypoints, match: Match) -> bool:
    """Return whether one image is the other with a plain border, such as a letterbox."""
    homography = np.array(match.homography)
    if match.relation == "part_of":
        return has_plain_border(get_thumbnail(candidate), (query.width, query.height), homography)
    return match.relation == "contains" and has_plain_border(
        get_thumbnail(query),
        (candidate.width, candidate.height),
        np.linalg.inv(homography).astype(np.float64),
    )


def _compute_coverage(match: Match) -> float:
    if match.relation in FULL_COPY_RELATIONS:
        return 1.0
    return min(match.query_overlap, match.image_overlap)
