"""Verifies that two images are photographs of one scene."""

import math
from collections.abc import Iterator, Mapping

import cv2
import numpy as np
from numpy.typing import NDArray

from descriptors.keypoints import Keypoints
from indexer.matching.keypoint_loader import KeypointLoader
from indexer.matching.relations import Alignment, compute_alignment
from indexer.matching.scenes.context import Context, compare_context, measure_plain_fraction
from indexer.matching.scenes.tentative import convert_to_pixels, find_tentative_matches, get_extent
from indexer.matching.scenes.warp import Warp, fit_warp
from indexer.matching.verification import VerifiedMatch
from indexer.models import PageRef

_MIN_VOTE_SCORE = 2.0
"""Few queries without a match give any page this score, so they pay nothing for this search."""
_MAX_FAILED_VERIFICATIONS = 3
_MIN_INLIERS = 5
_EVEN_ODDS_EVIDENCE = 14.0
"""The evidence at which a warp is as likely as not to be chance, in a collection of one page."""
_MIN_WARP_EVIDENCE = 12.0
_MAX_CONTEXT_EVIDENCE = 6.0
_BORDER_WIDTH = 0.15
"""As a fraction of the image's width and height."""
_MAX_BORDER_FRACTION = 0.8
_MIN_AXIS_ALIGNED_RESIDUAL = 0.3
"""Below this the camera has not moved. Planar verification then tells a copy from an overlay."""
_MAX_PLAIN_FRACTION = 0.3
"""An image above this is a document, a graphic or an object on a backdrop."""


def find_scene_matches(
    query: Keypoints,
    vote_scores: Mapping[PageRef, float],
    load_keypoints: KeypointLoader,
    page_count: int,
    min_probability: float,
) -> Iterator[tuple[PageRef, VerifiedMatch]]:
    """Verify the pages that no homography explained, in descending order of `vote_scores`."""
    refs = [ref for ref, score in vote_scores.items() if score >= _MIN_VOTE_SCORE]
    remaining_failures = _MAX_FAILED_VERIFICATIONS
    for ref in sorted(refs, key=lambda ref: (-vote_scores[ref], ref)):
        if (candidate := load_keypoints([ref]).get(ref)) is None:
            continue
        verified = verify_scene(query, candidate, page_count)
        if verified and verified.match.probability >= min_probability:
            yield ref, verified
        elif not (remaining_failures := remaining_failures - 1):
            return


def verify_scene(query: Keypoints, candidate: Keypoints, page_count: int) -> VerifiedMatch | None:
    """Return a `same_scene` match, whose homography only approximates the warp.

    `page_count` is the number of pages that could have matched by chance.
    """
    plain_fractions = measure_plain_fraction(query), measure_plain_fraction(candidate)
    if max(plain_fractions) > _MAX_PLAIN_FRACTION or min(len(query), len(candidate)) < _MIN_INLIERS:
        return None
    warp = fit_warp(find_tentative_matches(query, candidate))
    if warp is None or warp.inlier_count < _MIN_INLIERS or warp.evidence < _MIN_WARP_EVIDENCE:
        return None
    if _is_confined_to_border(query, warp.inliers.query_positions) or _is_confined_to_border(
        candidate, warp.inliers.candidate_positions
    ):
        return None
    if _measure_axis_aligned_residual(warp) < _MIN_AXIS_ALIGNED_RESIDUAL:
        return None
    context = compare_context(query, candidate, warp)
    if context is None or (alignment := _fit_alignment(query, candidate, context)) is None:
        return None
    # The inliers must be neither a shared graphic nor chance. The context counts against both.
    scene_log_odds = _compute_scene_log_odds(warp, context, min(plain_fractions))
    evidence = warp.evidence + min(scene_log_odds, _MAX_CONTEXT_EVIDENCE)
    log_odds = min(scene_log_odds, evidence - _EVEN_ODDS_EVIDENCE - math.log(page_count))
    probability = (1 + math.tanh(log_odds / 2)) / 2
    match = alignment.create_match("same_scene", probability, warp.inlier_count)
    # This evidence is lower than that of a planar match, so a scene ranks below a source.
    return VerifiedMatch(max(log_odds + math.log(page_count), 0.0), alignment, 0.0, match)


def _is_confined_to_border(image: Keypoints, positions: NDArray[np.complex128]) -> bool:
    """Whether nearly all of `positions` are where frames, captions and signatures are."""
    extent = get_extent(image)
    offsets = np.maximum(np.abs(positions.real) / extent.real, np.abs(positions.imag) / extent.imag)
    return bool(np.mean(offsets > 0.5 - _BORDER_WIDTH) > _MAX_BORDER_FRACTION)


def _measure_axis_aligned_residual(warp: Warp) -> float:
    """Return the inliers' median error, in scales, under a resize and translation of the query."""
    source, target = warp.inliers.query_positions, warp.inliers.candidate_positions
    source, target = source - source.mean(), target - target.mean()
    errors = [
        b - a * (a @ b) / (a @ a + 1e-9)
        for a, b in [(source.real, target.real), (source.imag, target.imag)]
    ]
    return float(np.median(np.hypot(*errors) / np.abs(warp.inliers.candidate_axes)))


def _compute_scene_log_odds(warp: Warp, context: Context, plain_fraction: float) -> float:
    """Return the log odds that the inliers lie on a scene, not on a graphic that both images bear.

    A graphic is reproduced exactly, whereas a second photograph moves every keypoint slightly.
    Each cue is divided by the value at which it is neutral, and clipped so that none decides alone.
    """
    residual = min(float(np.median(warp.compute_residuals())) + 0.02, 0.6)
    return (
        4.0 * math.log(residual / 0.3)
        - 4.5 * math.log((1.02 - context.correlation) / 0.29)
        - 3.5 * math.log(max(plain_fraction, 0.04) / 0.08)
        - 2.5 * math.log(max(context.texture_difference, 0.2))
    )


def _fit_alignment(query: Keypoints, candidate: Keypoints, context: Context) -> Alignment | None:
    """Approximate the warp over the overlap by a homography, or else by an affine transform."""
    source = convert_to_pixels(query, context.query_positions[::7])
    target = convert_to_pixels(candidate, context.candidate_positions[::7])
    homography, _ = cv2.findHomography(source, target)
    if homography is not None and (
        alignment := compute_alignment(query, candidate, np.asarray(homography, np.float64))
    ):
        return alignment
    affine = np.linalg.lstsq(np.column_stack([source, np.ones(len(source))]), target)[0].T
    return compute_alignment(query, candidate, np.vstack([affine, (0, 0, 1)]))
