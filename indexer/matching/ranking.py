"""Orders verified hits so that every page of results is a slice of one ranking."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np

from indexer.matching.relations import Match
from indexer.matching.verification import VerifiedMatch
from indexer.models import PageRef

_OUTLINE_TOLERANCE = 0.02
"""Two outlines on the query coincide if no corner differs by this fraction of their extent."""
_AGREEMENT_TOLERANCE = 0.03
_MIN_REDUCTION = 1.05
"""A smaller ratio of two resolutions may be an error of the fit."""


@dataclass(frozen=True, slots=True)
class MatchHit:
    ref: PageRef
    score: float
    match: Match


def rank_hits(hits: Iterable[tuple[PageRef, VerifiedMatch]], block_size: int) -> Iterator[MatchHit]:
    """Sort each block of `block_size` hits. A score is capped at that of the preceding hit."""
    max_score = math.inf
    for block in batched(hits, block_size, strict=False):
        scores = _compute_scores([verified for _, verified in block])
        ranked = sorted(
            zip(scores, block, strict=True),
            key=lambda row: (-row[0], -row[1][1].alignment.scale, row[1][0]),
        )
        for score, (ref, verified) in ranked:
            max_score = min(max_score, score)
            yield MatchHit(ref, max_score, verified.match)


def _compute_scores(hits: Sequence[VerifiedMatch]) -> list[float]:
    """Return for each hit the highest evidence among itself and its downscaled copies.

    A downscaled copy spends its keypoints on the scales that a query has, so it can collect more
    inliers than its original. A copy at the query's own resolution keeps its evidence to itself:
    it is probably the file that the query came from, and the larger image may be an enlargement.
    """
    evidence = np.array([hit.evidence for hit in hits])
    scales = np.array([hit.alignment.scale for hit in hits])
    agreements = np.array([hit.agreeing_fraction for hit in hits])
    outlines = np.array([hit.alignment.candidate_outline for hit in hits])
    tolerances = _OUTLINE_TOLERANCE * np.ptp(outlines, axis=1).max(axis=1)
    # Element [i, j] tells whether hit j is a downscaled copy of hit i.
    is_downscaled_copy = (
        (np.abs(outlines[:, None] - outlines).max(axis=(2, 3)) < tolerances)
        & (scales[:, None] > _MIN_REDUCTION * scales)
        & (agreements[:, None] > agreements - _AGREEMENT_TOLERANCE)
        & (np.abs(np.log(scales)) > 0.01)
    )
    scores: list[float] = np.maximum(evidence, (is_downscaled_copy * evidence).max(axis=1)).tolist()
    return scores
