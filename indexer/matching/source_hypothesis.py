"""Decides whether two aligned images share a source, or only a decoration or a silhouette.

A weak fit needs most of the overlap to agree. A strong fit shows that something is shared, and
needs only to rule out that this is a frame, a caption, a logo or a watermark: what differs must
be an overlay on one image, or a degradation of all of it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from descriptors.keypoints import Keypoints
from indexer.matching.model_fitting import ModelFit
from indexer.matching.occlusion import Occlusion, measure_occlusion
from indexer.matching.orientations import OrientationField
from indexer.matching.photometric import PhotometricAgreement, ThumbnailPair
from indexer.matching.relations import Alignment, has_same_corners, is_enclosed_in_perspective

_STRONG_FIT_EVIDENCE = 40.0
"""Chance agreement between unrelated images stays below this geometric evidence."""
_MIN_DISTINCT_FRACTION = 0.25
"""If fewer of the inliers pass the ratio test, only a repeated pattern agrees."""
_MIN_STRONG_DISTINCT_COUNT, _SUFFICIENT_DISTINCT_COUNT = 3, 12

_MIN_AGREEMENT = 0.53
_MIN_STRICT_AGREEMENT = 0.72
"""A tiled watermark or a similar shape makes about half of the blocks agree."""
_MAX_SHARED_OVERLAY_AGREEMENT = 0.55
_MIN_PRINT_AGREEMENT = 0.38
"""Glare, stickers and fingers occlude part of a print."""
_WEAK_NCC, _WEAK_INLIER_COUNT = 0.84, 30
"""Below both, two images may have only their layout in common."""
_MIN_WEAK_FIT_NCC = 0.88
"""The lines of two different pages of text correlate almost this well."""
_MIN_COVERAGE = 0.15
"""In two low-texture images that overlap fully, less agreeing area may be a shared watermark.
The minimum doubles if their colors differ."""
_SAME_COLOR_DIFFERENCE, _RECOLORED_COLOR_DIFFERENCE = 4, 25
_SMALL_OVERLAP, _MIN_SMALL_OVERLAP_AGREEMENT = 0.6, 0.65
"""A caption or logo can fill much of a small overlap, and its edges then dominate the blocks."""

_MAX_EXACT_RESIDUAL, _MIN_EXACT_INLIERS = 0.2, 16
"""A homography fits a few inliers closely whatever they are."""
_MIN_PRINT_DISTINCT_COUNT = 15
_MIN_BACKGROUND_FRACTION = 0.25
_MAX_SILHOUETTE_CONTAINMENT = 0.82
"""Two objects of one shape agree along their outlines, but not inside them."""

_MIN_OUTSIDE_AGREEMENT, _MIN_NOISY_OUTSIDE_AGREEMENT = 0.65, 0.55
_MIN_SEAM_CONTRAST = 1.3
"""An overlaid image's seam is this many times stronger than the other image's."""
_MAX_OVERLAY_FRACTION, _MAX_UNIFORM_OVERLAY_FRACTION = 0.55, 0.76
_MIN_UNIFORM_FRACTION = 0.6
_MAX_CONTINUOUS_SEAM = 1.3
_MAX_SEAM_UNDER_UNIFORM_OVERLAY = 2.0
"""A uniform region is no second photograph, so less proof of continuity is needed."""
_MAX_CENTER_OFFSET, _MAX_SEAM_UNDER_CENTERED_OVERLAY = 0.015, 1.05
"""The opening of a frame is centered, so more is needed there."""
_MIN_DECORATED_FRACTION, _MAX_TEXT_HULL_FRACTION = 0.3, 0.43
_MIN_FRAME_AGREEMENT = 0.93
_MAX_DECORATED_AGREEMENT = 0.25

_MIN_COARSE_QUARTILE, _MIN_SAME_FRAME_QUARTILE = 0.5, 0.33
_HIGH_AGREEMENT = 0.8
_MIN_OVERLAID_DISTINCT_COUNT, _MANY_DISTINCT_COUNT = 7, 25
_MIN_COARSE_CONTAINMENT = 0.6
_MAX_COARSE_BACKGROUND_FRACTION = 0.15
_MAX_OVERLAID_CONTAINMENT, _MAX_OVERLAID_EXCESS = 0.55, 0.15


def is_distinctive(fit: ModelFit) -> bool:
    """Whether enough inliers pass the ratio test, which those on a repeated pattern do not."""
    return fit.distinct_count >= min(max(2, fit.inlier_count / 6), _SUFFICIENT_DISTINCT_COUNT)


@dataclass(frozen=True)
class SourceHypothesis:
    """The hypothesis that `query` and `candidate` share a source under `alignment`."""

    query: Keypoints
    candidate: Keypoints
    fit: ModelFit
    alignment: Alignment
    thumbnails: ThumbnailPair
    agreement: PhotometricAgreement
    is_print: bool

    def is_supported(self) -> bool:
        if not self._is_overlap_sufficient():
            return False
        agrees = self._has_agreeing_majority() or self._agrees_at_coarse_scale()
        if agrees and not (self._is_silhouette_only() or self._is_decoration_only()):
            return True
        return self._has_opaque_overlay()

    def compute_evidence(self) -> float:
        """Blocks that disagree may be an overlay, so they count only against a weak fit."""
        if self._is_fit_strong():
            return self.fit.evidence + max(self.agreement.evidence, 0.0)
        return self.fit.evidence + self.agreement.evidence

    @cached_property
    def _field(self) -> OrientationField:
        return OrientationField.from_thumbnails(self.thumbnails)

    @cached_property
    def _occlusion(self) -> Occlusion | None:
        return measure_occlusion(self._field)

    @cached_property
    def _background_fraction(self) -> float:
        """The fraction of the overlap in which the candidate is plain."""
        return self._field.compute_background_fraction()

    def _is_fit_strong(self) -> bool:
        fit = self.fit
        return (
            fit.evidence >= _STRONG_FIT_EVIDENCE
            and fit.distinct_count >= _MIN_STRONG_DISTINCT_COUNT
        )

    def _is_overlap_sufficient(self) -> bool:
        return (
            max(self.alignment.query_overlap, self.alignment.image_overlap) > _SMALL_OVERLAP
            or self._field.compute_agreement() >= _MIN_SMALL_OVERLAP_AGREEMENT
        )

    def _has_agreeing_majority(self) -> bool:
        fit, agreement = self.fit, self.agreement
        min_overlap = min(self.alignment.query_overlap, self.alignment.image_overlap)
        if fit.distinct_count < _MIN_DISTINCT_FRACTION * fit.inlier_count:
            return False
        if min_overlap > 0.95 and agreement.coverage < self._compute_min_coverage():
            return False
        is_strong = self._is_fit_strong()
        min_ncc = _WEAK_NCC if is_strong else _MIN_WEAK_FIT_NCC
        is_rough = agreement.mean_ncc < min_ncc and fit.inlier_count < _WEAK_INLIER_COUNT
        if min_overlap > 0.5 and is_rough and not self._is_geometry_exact():
            return False
        if is_strong and (
            self.is_print or is_enclosed_in_perspective(self.query, self.candidate, self.alignment)
        ):
            min_agreement = _MIN_PRINT_AGREEMENT
        elif self._may_be_shared_overlay() or not (is_strong or self._is_geometry_exact()):
            min_agreement = _MIN_STRICT_AGREEMENT
        else:
            min_agreement = _MIN_AGREEMENT
        return agreement.agreeing_fraction >= min_agreement

    def _may_be_shared_overlay(self) -> bool:
        """Whether repetitive strong edges of both images agree, but half of the area does not."""
        return (
            self.fit.distinct_count < self.fit.inlier_count / 2
            and self._field.compute_agreement() < _MAX_SHARED_OVERLAY_AGREEMENT
            and not self._has_one_sided_edges()
        )

    def _compute_min_coverage(self) -> float:
        # Sorting the cells makes the difference independent of mirroring and rotation.
        query_colors, candidate_colors = (
            np.sort(image.color_grid.reshape(-1, 3).astype(int), axis=0)
            for image in (self.query, self.candidate)
        )
        difference = np.abs(query_colors - candidate_colors).mean()
        if difference <= _SAME_COLOR_DIFFERENCE and self.agreement.agreeing_fraction > 0.9:
            return 0.0
        return 2 * _MIN_COVERAGE if difference > _RECOLORED_COLOR_DIFFERENCE else _MIN_COVERAGE

    def _is_geometry_exact(self) -> bool:
        """Whether the alignment is that of the same pixels, rather than of a similar shape."""
        fit = self.fit
        return has_same_corners(self.candidate, self.alignment) or (
            fit.median_residual < _MAX_EXACT_RESIDUAL and fit.inlier_count >= _MIN_EXACT_INLIERS
        )

    def _is_silhouette_only(self) -> bool:
        """Whether only the outline of an object on a plain background agrees."""
        is_confirmed_print = self.is_print and self.fit.distinct_count >= _MIN_PRINT_DISTINCT_COUNT
        return (
            not (is_confirmed_print or self._is_geometry_exact())
            and self._background_fraction > _MIN_BACKGROUND_FRACTION
            and self._field.containments[1] < _MAX_SILHOUETTE_CONTAINMENT
        )

    def _has_opaque_overlay(self) -> bool:
        """Whether all that differs is a region that was pasted onto one of the images."""
        occlusion = self._occlusion if self._is_fit_strong() else None
        if occlusion is None:
            return False
        max_fraction, min_agreement = _MAX_OVERLAY_FRACTION, _MIN_OUTSIDE_AGREEMENT
        max_seam = _MAX_CONTINUOUS_SEAM
        if occlusion.uniform_fraction < _MIN_UNIFORM_FRACTION:
            if occlusion.center_offset < _MAX_CENTER_OFFSET:
                max_seam = _MAX_SEAM_UNDER_CENTERED_OVERLAY
        elif occlusion.area_fraction < _MAX_OVERLAY_FRACTION:
            max_seam, min_agreement = _MAX_SEAM_UNDER_UNIFORM_OVERLAY, _MIN_NOISY_OUTSIDE_AGREEMENT
        elif min(self.alignment.query_overlap, self.alignment.image_overlap) > 0.5:
            max_fraction = _MAX_UNIFORM_OVERLAY_FRACTION
        return (
            occlusion.area_fraction < max_fraction
            and occlusion.outside_agreement >= min_agreement
            and occlusion.weaker_seam < min(max_seam, occlusion.stronger_seam / _MIN_SEAM_CONTRAST)
            and (occlusion.outside_agreement > _HIGH_AGREEMENT or self._has_one_sided_edges())
        )

    def _agrees_at_coarse_scale(self) -> bool:
        """Whether the images agree throughout, under noise, stripes, text or a blended image."""
        if not self._is_fit_strong():
            return False
        coarse_field = self._field.to_coarse_scale()
        containment, quartile = coarse_field.containments[1], coarse_field.compute_lower_quartile()
        is_same_frame = has_same_corners(self.candidate, self.alignment)
        min_quartile = _MIN_SAME_FRAME_QUARTILE if is_same_frame else _MIN_COARSE_QUARTILE
        if containment < _MIN_COARSE_CONTAINMENT or quartile < min_quartile:
            return False
        is_overlaid = self._has_one_sided_edges()
        if quartile < _HIGH_AGREEMENT and not (
            is_overlaid and self.fit.distinct_count >= _MIN_OVERLAID_DISTINCT_COUNT
        ):
            return False
        # On a plain background, a watermark or a silhouette is all there is at a coarse scale.
        is_textured = self._background_fraction < _MAX_COARSE_BACKGROUND_FRACTION
        if not self._is_geometry_exact():
            return is_textured
        if is_overlaid:
            return is_textured or containment >= _HIGH_AGREEMENT
        is_mostly_textured = self._background_fraction < 0.5
        return is_textured or (
            is_mostly_textured and self.fit.distinct_count >= _MANY_DISTINCT_COUNT
        )

    def _has_one_sided_edges(self) -> bool:
        """Whether one image has many strong edges of its own. Shared text would be in both."""
        # Shared text also makes the strong edges agree far better than the whole area does.
        containment = self._field.containments[0]
        limit = self._field.compute_agreement() + _MAX_OVERLAID_EXCESS
        return containment < min(max(limit, _MAX_OVERLAID_CONTAINMENT), _HIGH_AGREEMENT)

    def _is_decoration_only(self) -> bool:
        """Whether the images agree only around a large region that has a seam in both."""
        if self.is_print or self.agreement.agreeing_fraction > 0.9:
            return False
        occlusion = self._occlusion
        if (
            occlusion is None
            or occlusion.area_fraction < _MIN_DECORATED_FRACTION
            or occlusion.inside_agreement > _MAX_DECORATED_AGREEMENT
            or occlusion.outside_agreement < _MIN_OUTSIDE_AGREEMENT
            or occlusion.weaker_seam < _MAX_CONTINUOUS_SEAM
        ):
            return False
        # The hull of overlaid text leaves some of the text outside. A frame agrees exactly.
        may_be_overlay = occlusion.area_fraction < _MAX_TEXT_HULL_FRACTION and (
            occlusion.outside_agreement < _MIN_FRAME_AGREEMENT
            or occlusion.uniform_fraction > _MIN_UNIFORM_FRACTION
        )
        return not (may_be_overlay and self._agrees_at_coarse_scale())
