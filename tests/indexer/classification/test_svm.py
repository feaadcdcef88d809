"""The SVM solver, with liblinear as the reference."""

import numpy as np
import pytest
lazy from sklearn.svm import LinearSVC

from indexer.classification.svm import cross_validate_svms, fit_svms


@pytest.fixture
def dataset():
    """Vectors of three overlapping classes, their Gram matrix with a bias, and their targets."""
    rng = np.random.default_rng(0)
    classes = np.arange(90) % 3
    vectors = (rng.normal(size=(90, 40)) + rng.normal(0, 0.4, (3, 40))[classes]) / 6
    return vectors, (vectors @ vectors.T + 1).astype(np.float32), np.eye(3, dtype=bool)[classes]


def fit_liblinear(vectors, targets, cost):
    return LinearSVC(C=cost, tol=1e-8).fit(vectors, targets.argmax(axis=1))


@pytest.mark.parametrize("cost", [0.25, 4])
def test_scores_match_liblinear(dataset, cost):
    vectors, gram, targets = dataset

    duals, scores = fit_svms(gram, targets, np.arange(90), cost)

    np.testing.assert_allclose(gram @ duals, scores, atol=1e-3)
    expected = fit_liblinear(vectors, targets, cost).decision_function(vectors)
    np.testing.assert_allclose(scores, expected, atol=0.08)


def test_cross_validation_holds_out_each_fold(dataset):
    vectors, gram, targets = dataset
    folds = np.arange(90) % 5

    scores = cross_validate_svms(gram, targets, folds, 1)

    for is_held_out in folds == np.arange(5)[:, None]:
        reference = fit_liblinear(vectors[~is_held_out], targets[~is_held_out], 1)
        expected = reference.decision_function(vectors[is_held_out])
        np.testing.assert_allclose(scores[is_held_out], expected, atol=0.08)
