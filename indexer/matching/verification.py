"""Geometric and photometric verification of one candidate page against a query."""

import math
from typing import NamedTuple

import numpy as np

from descriptors.keypoints import Keypoints
from descriptors.keypoints.thumbnail import resize_by_area
from indexer.matching.correspondences import find_correspondences
from indexer.matching.model_fitting import ModelFit, fit_homography, is_consistent_with
from indexer.matching.photometric import (
    align_thumbnails,
    blur_image,
    compare_blocks,
    create_resize_homography,
)
from indexer.matching.relations import (
    Alignment,
    Match,
    classify_relation,
    compute_alignment,
    find_frame_homography,
    is_photographed_print,
)
from indexer.matching.source_hypothesis import SourceHypothesis, is_distinctive
from indexer.matching.votes import InitialTransform

_EVEN_ODDS_EVIDENCE = 27.0
"""The evidence that gives a match probability of 0.5 in a collection of one page."""
_MAX_CORRESPONDENCES = 200
_MAX_REFINED_CORRESPONDENCES = 400
_MAX_REFINEMENTS = 3
_MIN_INLIERS = 3
_SPARSE_INLIER_COUNT = 40
_MIN_GEOMETRIC_EVIDENCE = 12.0
_MIN_OVERLAP = 0.25
"""A smaller overlap in both images may be a caption or logo that they have at opposite borders."""
_COPY_PROBABILITY = 0.99
"""The probability reported for a copy that is verified by its thumbnail only."""


class VerifiedMatch(NamedTuple):
    evidence: float
    """The log-likelihood ratio of a true match against chance agreement."""
    alignment: Alignment
    agreeing_fraction: float
    match: Match

    @property
    def explains_overlap(self) -> bool:
        """Whether the whole overlap agrees, so that it cannot contain another source image."""
        return self.agreeing_fraction > 0.9


def verify_candidate(
    query: Keypoints,
    candidate: Keypoints,
    initial: InitialTransform,
    page_count: int,
    *,
    inverted: bool = False,
) -> VerifiedMatch | None:
    """Verify `initial`. `page_count` is the number of pages that could have matched by chance.

    `inverted` means that `query` is the result of `invert_keypoints`.
    """
    if not len(query) or not len(candidate):
        return None
    fit = _fit_with_refinement(query, candidate, initial)
    if (
        fit.inlier_count < _MIN_INLIERS
        or fit.evidence < _MIN_GEOMETRIC_EVIDENCE
        or not is_distinctive(fit)
    ):
        return None
    alignment = _align_images(query, candidate, fit)
    if alignment is None or max(alignment.query_overlap, alignment.image_overlap) < _MIN_OVERLAP:
        return None
    thumbnails = align_thumbnails(query, candidate, alignment.homography, alignment.scale)
    agreement = compare_blocks(thumbnails)
    is_print = is_photographed_print(query, candidate, alignment)
    hypothesis = SourceHypothesis(query, candidate, fit, alignment, thumbnails, agreement, is_print)
    if not hypothesis.is_supported():
        return None
    evidence = hypothesis.compute_evidence()
    probability = compute_probability(evidence, page_count)
    relation = classify_relation(query, candidate, alignment, fit, agreement, is_print=is_print)
    match = alignment.create_match(relation, probability, fit.inlier_count, inverted=inverted)
    return VerifiedMatch(evidence, alignment, agreement.agreeing_fraction, match)


def verify_copy(query: Keypoints, candidate: Keypoints, page_count: int) -> VerifiedMatch | None:
    """Verify that one image is the other resized or recompressed. It needs no keypoints."""
    if not _are_thumbnails_equivalent(query, candidate):
        return None
    resize = create_resize_homography(
        candidate.width / query.width, candidate.height / query.height
    )
    initial = InitialTransform(resize, (candidate.width / 2, candidate.height / 2))
    verified = verify_candidate(query, candidate, initial, page_count)
    if verified and verified.match.probability >= _COPY_PROBABILITY:
        return verified

    inlier_count = 0
    if len(query) and len(candidate):
        correspondences = find_correspondences(query, candidate, initial, _MAX_CORRESPONDENCES)
        inlier_count = fit_homography(correspondences).inlier_count
        possible_count = correspondences.possible_count
        # Two pages of text can have equal thumbnails, and differ only in their keypoints.
        if possible_count > 100 and inlier_count < 0.1 * possible_count and has_detail(query, 3.0):
            return None
    alignment = compute_alignment(query, candidate, resize)
    if alignment is None:
        return None
    likelihood_ratio = page_count * _COPY_PROBABILITY / (1 - _COPY_PROBABILITY)
    evidence = _EVEN_ODDS_EVIDENCE + math.log(likelihood_ratio)
    match = alignment.create_match("copy", _COPY_PROBABILITY, inlier_count)
    return VerifiedMatch(evidence, alignment, 1.0, match)


def compute_probability(evidence: float, page_count: int) -> float:
    """Return the probability that a match with `evidence`, among `page_count` pages, is true."""
    log_odds = evidence - _EVEN_ODDS_EVIDENCE - math.log(page_count)
    return (1 + math.tanh(log_odds / 2)) / 2


def has_detail(keypoints: Keypoints, min_contrast: float) -> bool:
    """Whether over 0.5% of the band-pass filtered thumbnail exceeds `min_contrast` gray levels."""
    band_pass = blur_image(keypoints.thumbnail, 0.7) - blur_image(keypoints.thumbnail, 2.5)
    return bool(np.mean(np.abs(band_pass) > min_contrast) > 0.005)


def _fit_with_refinement(
    query: Keypoints, candidate: Keypoints, initial: InitialTransform
) -> ModelFit:
    """Repeat guided matching with each fit, so that the result barely depends on `initial`.

    A similarity misses the matches of a stretched or slanted view, and a few votes give an
    imprecise one. Most edits keep the frame, so a sparse fit near that is also tried from there.
    """
    fit = fit_homography(find_correspondences(query, candidate, initial, _MAX_CORRESPONDENCES))
    if _MIN_INLIERS <= fit.inlier_count < _SPARSE_INLIER_COUNT:
        frame_homography = find_frame_homography(query, candidate, fit.homography)
        if frame_homography is not None:
            frame = InitialTransform(frame_homography, (candidate.width / 2, candidate.height / 2))
            if (frame_fit := _refit(query, candidate, frame)).evidence > fit.evidence:
                fit, initial = frame_fit, frame
    for _ in range(_MAX_REFINEMENTS):
        if fit.distinct_count < 4 or fit.distortion < 0.04:
            break
        refined_fit = _refit(query, candidate, InitialTransform(fit.homography, initial.center))
        if refined_fit.evidence <= fit.evidence:
            break
        fit = refined_fit
    return fit


def _refit(query: Keypoints, candidate: Keypoints, initial: InitialTransform) -> ModelFit:
    return fit_homography(
        find_correspondences(query, candidate, initial, _MAX_REFINED_CORRESPONDENCES)
    )


def _align_images(query: Keypoints, candidate: Keypoints, fit: ModelFit) -> Alignment | None:
    """Prefer the exact corner-to-corner transform, if the fit differs from it only by noise."""
    frame_homography = find_frame_homography(query, candidate, fit.homography)
    if frame_homography is not None and is_consistent_with(fit, frame_homography):
        return compute_alignment(query, candidate, frame_homography)
    return compute_alignment(query, candidate, fit.homography)


def _are_thumbnails_equivalent(query: Keypoints, candidate: Keypoints) -> bool:
    """Whether aspect ratios, colors and thumbnails differ by no more than resampling explains."""
    aspect_error = abs(math.log(query.width * candidate.height / (query.height * candidate.width)))
    shortest_side = min(query.width, query.height, candidate.width, candidate.height)
    if aspect_error > 0.02 + 1 / max(shortest_side, 8):
        return False
    rows, columns = np.minimum(query.thumbnail.shape, candidate.thumbnail.shape).tolist()
    query_gray = blur_image(resize_by_area(query.thumbnail, columns, rows), 1.0)
    candidate_gray = blur_image(resize_by_area(candidate.thumbnail, columns, rows), 1.0)
    difference = np.abs(query_gray - candidate_gray)
    deviation = min(query_gray.std(), candidate_gray.std())
    value_range = min(np.ptp(query_gray), np.ptp(candidate_gray))
    return bool(
        difference.mean() <= 1 + 0.06 * deviation
        and difference.max() <= 3 + 0.12 * value_range
        and _compute_color_difference(query, candidate) <= 2 + 0.08 * deviation
    )


def _compute_color_difference(query: Keypoints, candidate: Keypoints) -> float:
    """Return the mean absolute difference of the two color grids."""
    return float(np.abs(query.color_grid.astype(int) - candidate.color_grid).mean())
