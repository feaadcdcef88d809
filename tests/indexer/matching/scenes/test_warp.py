"""The warp, on tentative matches whose true correspondences are known."""

import numpy as np
import pytest

from indexer.matching.scenes.tentative import TentativeMatches
from indexer.matching.scenes.warp import fit_warp

FACTOR = 0.8 * np.exp(0.5j)


def transform_positions(positions):
    return FACTOR * (positions + 0.03 * np.sin(8 * positions.imag)) + 0.1j


def generate_matches(true_count, false_count, seed):
    """The true matches are the last rows, and have the same probability as the false ones."""
    rng = np.random.default_rng(seed)
    count = true_count + false_count
    query, candidate = rng.uniform(-0.5, 0.5, (2, count, 2)) @ (1, 1j)
    query_axes, candidate_axes = 0.006 * np.exp(1j * rng.uniform(0, 2 * np.pi, (2, count)))
    candidate[false_count:] = transform_positions(query[false_count:])
    candidate_axes[false_count:] = FACTOR * query_axes[false_count:]
    return TentativeMatches(query, query_axes, candidate, candidate_axes, np.full(count, 0.5))


@pytest.mark.parametrize("seed", range(3))
def test_warp_follows_parallax_and_excludes_outliers(seed):
    matches = generate_matches(30, 30, seed)

    warp = fit_warp(matches)

    assert set(warp.inliers.query_positions) <= set(matches.query_positions[30:])
    assert warp.inlier_count >= 25
    assert warp.evidence > 60
    positions = matches.query_positions[30:]
    errors = np.abs(warp.transform_positions(positions) - transform_positions(positions))
    assert errors.max() < 0.005


@pytest.mark.parametrize("seed", range(3))
def test_random_matches_give_little_evidence(seed):
    assert fit_warp(generate_matches(0, 200, seed)).evidence < 10


def test_no_matches_give_no_warp():
    assert fit_warp(generate_matches(0, 0, 0)) is None
