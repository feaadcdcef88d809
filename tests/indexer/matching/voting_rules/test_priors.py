"""The match probabilities of the Bayesian rules, checked against sampled frequencies."""

import numpy as np
import pytest

from descriptors.keypoints.differential import load_whitening_transform
from indexer.matching.voting_rules.priors import (
    CollectionPrior,
    MatchBoxes,
    compute_histogram_probabilities,
)


def whiten_values(values):
    return (values @ load_whitening_transform(7).whitening).astype(np.float32)


def test_prior_and_histograms_predict_fraction_in_box():
    rng, size = np.random.default_rng(0), 100_000
    normal, laplace = rng.normal(0, 0.3, (2, size)), rng.laplace(0, 0.3, (4, size))
    values = np.vstack([normal, rng.weibull(1.5, size), laplace]).T
    sample = whiten_values(values)
    boxes = MatchBoxes(sample[:20], 60)
    is_inside = (boxes.low.T[:, None] < values) & (values < boxes.high.T[:, None])
    expected = is_inside.mean(axis=1).prod(axis=1)

    prior = CollectionPrior(sample[:10_000])

    families = [marginal.dist.name for marginal in prior.marginals]
    assert families == ["norm", "norm", "weibull_min", *["laplace"] * 4]
    assert prior.compute_probabilities(boxes) == pytest.approx(expected, rel=0.15)
    assert compute_histogram_probabilities(sample, boxes) == pytest.approx(expected, rel=0.35)


def test_prior_can_be_fitted_to_one_vector():
    vector = whiten_values(np.ones((1, 7)))
    assert CollectionPrior(vector).compute_probabilities(MatchBoxes(vector, 18)) == pytest.approx(1)


def test_match_fraction_counts_a_cluster_of_correlated_descriptors():
    sample = np.random.default_rng(0).normal(0, 30, (1000, 9)).astype(np.float32)
    sample[:200] = 0
    queries = np.array([[0] * 9, [500] * 9], np.float32)

    assert CollectionPrior(sample).compute_match_fractions(queries, 1.0).tolist() == [0.2, 0]
