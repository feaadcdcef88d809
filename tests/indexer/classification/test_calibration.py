"""Calibration of SVM scores."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from indexer.classification.calibration import fit_calibration


def test_calibration_recovers_single_label_probabilities():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(5000, 4)).astype(np.float32)
    expected = softmax(2.5 * scores.astype(float), axis=1)

    calibration = fit_calibration(scores, rng.multinomial(1, expected) > 0, is_multilabel=False)

    assert np.abs(calibration.compute_probabilities(scores) - expected).mean() < 0.01


def test_calibration_recovers_multilabel_probabilities():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(5000, 4)).astype(np.float32)
    expected = expit(2 * scores - 1)

    calibration = fit_calibration(scores, rng.random(expected.shape) < expected, is_multilabel=True)

    assert np.abs(calibration.compute_probabilities(scores) - expected).mean() < 0.01


def test_probabilities_are_smoothed_for_six_separable_examples():
    targets = np.eye(2, dtype=bool)[[0, 1] * 3]
    scores = np.where(targets, 1, -1).astype(np.float32)

    calibration = fit_calibration(scores, targets, is_multilabel=False)

    assert calibration.compute_probabilities(scores).max() == pytest.approx(7 / 8, abs=0.01)


def test_rare_label_is_assigned_although_it_never_scores_highest():
    targets = np.eye(3, dtype=bool)[[0] * 100 + [1] * 100 + [2] * 8]
    mean_scores = np.array([[1, -1, -1], [-1, 1, -1], [0, -0.8, -0.2]], np.float32)
    scores = targets @ mean_scores + np.random.default_rng(0).normal(0, 0.05, targets.shape)

    calibration = fit_calibration(scores, targets, is_multilabel=False)

    np.testing.assert_array_equal(calibration.select_labels(mean_scores, 0.6), np.eye(3))
