"""Unverified keypoint evidence, which reorders the pages that a global descriptor ranks."""

import numpy as np

from descriptors.keypoints import Keypoints
from indexer.index.id_map import Scope
from indexer.index.keypoints import KeypointIndex
from indexer.matching.votes import compute_votes, score_candidates
from indexer.models import PageRef

_MAX_KEYPOINTS = 400
_NEIGHBOR_COUNT = 24
_PROBE_COUNT = 8
_MAX_PAGES = 100
_VOTE_WEIGHT = 0.25
"""The reduction of a page's log distance for each unit of its vote score."""


def compute_distance_factors(
    query: Keypoints, index: KeypointIndex, scope: Scope
) -> dict[PageRef, float]:
    """Return a factor from 0 to 1 for the distance of each page with the most consistent votes."""
    keypoint_ids = np.arange(min(len(query), _MAX_KEYPOINTS))
    if not len(keypoint_ids):
        return {}
    neighbors = index.search_neighbors(
        query.vectors[keypoint_ids],
        _NEIGHBOR_COUNT,
        scope,
        odd_count=query.odd_count,
        probe_count=_PROBE_COUNT,
    )
    candidates = score_candidates(query, compute_votes(neighbors, keypoint_ids))
    # Two photographs of a scene are never mirror images, so those votes are chance.
    row_ids = candidates.row_ids[~candidates.mirrored][:_MAX_PAGES]
    scores = candidates.scores[~candidates.mirrored][:_MAX_PAGES]
    # The last score is what chance gives, and stands for that of every page that is omitted.
    chance_score = scores[-1] if len(scores) == _MAX_PAGES else 0.0
    factors = np.exp(-_VOTE_WEIGHT * (scores - chance_score))
    return dict(zip(map(index.id_map.get_ref, row_ids.tolist()), factors.tolist(), strict=True))
