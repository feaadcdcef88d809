"""Radius matching and the semi-local constraint."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from indexer.matching.voting_rules.semilocal import (
    MAX_MATCHES,
    find_neighborhoods,
    find_radius_matches,
    find_semilocal_matches,
)


@pytest.mark.parametrize("count", [0, 1, 7, 8, 9, 100])
def test_radius_matches_equal_brute_force(count):
    rng = np.random.default_rng(0)
    query, candidate = rng.random((30, 7), np.float32), rng.random((count, 7), np.float32)

    matches, _ = find_radius_matches(query, candidate.T.copy(), 0.8)

    for actual, distances in zip(matches, cdist(query, candidate), strict=True):
        expected = [n for n in np.argsort(distances) if distances[n] < 0.8][:MAX_MATCHES]
        assert actual[actual >= 0].tolist() == expected


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        pytest.param({0: 0, 1: 1, 2: 2}, [0, 1, 2], id="two neighbors match"),
        pytest.param({0: 0, 1: 1}, [], id="one neighbor matches"),
        pytest.param({0: 0, 1: 1, 2: 15}, [], id="distant in the candidate"),
        pytest.param({0: 0, 1: 1, 15: 2}, [], id="distant in the query"),
        pytest.param({0: 0, 1: 1, 2: 1}, [], id="same keypoint twice"),
    ],
)
def test_semilocal_match_requires_two_of_five_neighbors(pairs, expected):
    frames = np.float32([10 * np.arange(20), np.zeros(20), np.ones(20), np.zeros(20)])
    matches = np.full((20, MAX_MATCHES), -1, np.int32)
    matches[list(pairs), 0] = list(pairs.values())

    is_matched = find_semilocal_matches(matches, find_neighborhoods(frames), frames)

    assert np.flatnonzero(is_matched).tolist() == expected
