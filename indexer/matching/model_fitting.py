"""Robustly fits a homography to tentative correspondences, and computes the evidence for it.

The homography is near the identity in normalized coordinates, and has eight parameters:
translation (2), scale and rotation (2), stretch and shear (2) and perspective (2). Each has a
Gaussian prior, so two correspondences give a similarity, and the other parameters depart from zero
only when more correspondences support that.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from indexer.matching.correspondences import (
    CANDIDATE_X,
    CANDIDATE_Y,
    MARGIN,
    MAX_POSITION_ERROR,
    QUERY_X,
    QUERY_Y,
    SCALE,
    SIMILARITY,
    Correspondences,
    compute_squared_radius,
    invert_homography,
)

_SIMILARITY_DOF, _AFFINE_DOF, _HOMOGRAPHY_DOF = 4, 6, 8
"""The degrees of freedom of each model, which uses that many leading parameters."""

_PRIOR_SIGMAS = np.array([0.1, 0.1, 0.15, 0.15, 0.08, 0.08, 0.05, 0.05])
_TOLERANCES = np.array([0.16, 0.11, 0.07, 0.045, 0.03, 0.015, 0.0, 0.0])
"""The extra tolerance in each iteration, as a fraction of the distance from the origin."""
_LOCALIZATION_SIGMA = 0.25
"""The standard deviation of a keypoint's position between views, as a fraction of its scale."""
_DISTORTION_SIGMA = 0.004
"""What lens distortion and curved paper add to that, in normalized units."""
_COST_PER_PARAMETER = 4.0
"""The weighted squared residual that each additional parameter must explain."""
_MIN_DISTINCT_MARGIN = math.log(1.5)
_CHANCE_SIMILARITY = 1.2
"""About the highest descriptor similarity that an unrelated keypoint reaches."""
_MAX_POSITION_EVIDENCE = 4.0
_OVERLAP_DISCOUNT = 0.7
"""The fraction of an inlier's evidence that is redundant if another inlier's patch covers it."""
_RESIDUAL_BINS = 100
_MAX_EXCESS_COST = 40.0
"""Above the chi-squared quantiles for 8 parameters, because nearby inliers have related errors."""


class ModelFit(NamedTuple):
    homography: NDArray[np.float64]
    """From query pixels to candidate pixels."""
    distortion: float
    """The magnitude of stretch, shear and perspective relative to the initial transform."""
    inlier_count: int
    evidence: float
    """The log-likelihood ratio of the inliers, against correspondences that agree by chance."""
    distinct_count: int
    """Inliers that pass the ratio test, which those on a repeated pattern do not."""
    displaced_count: int
    """Outliers that pass the ratio test. They indicate object motion or parallax."""
    median_residual: float
    """The inliers' median residual, as a fraction of their scale."""
    correspondences: Correspondences


def fit_homography(correspondences: Correspondences) -> ModelFit:
    normalized, *statistics = _fit_model(correspondences.rows)
    homography = correspondences.to_candidate @ normalized @ correspondences.from_query
    return ModelFit._make([homography, *statistics, correspondences])


def is_consistent_with(fit: ModelFit, homography: NDArray[np.float64]) -> bool:
    """Whether `homography` explains the inliers as well as the fit does, by an F-test."""
    rows, from_query, to_candidate, _ = fit.correspondences
    variances = (_LOCALIZATION_SIGMA * rows[:, SCALE]) ** 2 + _DISTORTION_SIGMA**2
    costs = []
    for hypothesis in fit.homography, homography:
        normalized = invert_homography(to_candidate) @ hypothesis @ invert_homography(from_query)
        mapped = cv2.perspectiveTransform(rows[None, :, [QUERY_X, QUERY_Y]], normalized)[0]
        costs.append(((mapped - rows[:, [CANDIDATE_X, CANDIDATE_Y]]) ** 2).sum(axis=1) / variances)
    fitted_costs, fixed_costs = np.compress(costs[0] <= 9, costs, axis=1)
    noise_variance = fitted_costs.sum() / max(2 * len(fitted_costs) - _HOMOGRAPHY_DOF, 1)
    return bool(fixed_costs.sum() - fitted_costs.sum() <= _MAX_EXCESS_COST * noise_variance)


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _compute_residuals(
    rows: NDArray[np.float64], model: NDArray[np.float64], out: NDArray[np.float64]
) -> None:
    """Write the squared transfer error of each correspondence under `model` to `out`."""
    translation_x, translation_y, scale, rotation, stretch, shear, tilt_x, tilt_y = model
    for i in range(len(rows)):
        x, y = rows[i, QUERY_X], rows[i, QUERY_Y]
        depth = max(1 + tilt_x * x + tilt_y * y, 0.05)
        mapped_x = ((1 + scale + stretch) * x + (shear - rotation) * y + translation_x) / depth
        mapped_y = ((shear + rotation) * x + (1 + scale - stretch) * y + translation_y) / depth
        out[i] = (mapped_x - rows[i, CANDIDATE_X]) ** 2 + (mapped_y - rows[i, CANDIDATE_Y]) ** 2


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _solve_least_squares(
    rows: NDArray[np.float64], weights: NDArray[np.float64], parameter_count: int
) -> NDArray[np.float64]:
    """Solve for the first `parameter_count` parameters by weighted least squares with the prior."""
    # Columns 0 to 7 are the normal equations, and column 8 is their right-hand side.
    system = np.zeros((8, 9))
    for k in range(8):
        system[k, k] = 1 / _PRIOR_SIGMAS[k] ** 2
    for i in range(len(rows)):
        if weights[i] == 0:
            continue
        x, y = rows[i, QUERY_X], rows[i, QUERY_Y]
        u, v = rows[i, CANDIDATE_X], rows[i, CANDIDATE_Y]
        x_terms = (1.0, 0.0, x, -y, x, y, -x * u, -y * u, u - x)
        y_terms = (0.0, 1.0, y, x, -y, x, -x * v, -y * v, v - y)
        for j in range(8):
            for k in range(9):
                system[j, k] += weights[i] * (x_terms[j] * x_terms[k] + y_terms[j] * y_terms[k])
    # The matrix is positive definite, so Gauss-Jordan elimination needs no pivoting.
    for j in range(parameter_count):
        for other in range(parameter_count):
            factor = system[other, j] / system[j, j] if other != j else 0.0
            for k in range(9):
                system[other, k] -= factor * system[j, k]
    model = np.zeros(8)
    for j in range(parameter_count):
        model[j] = system[j, 8] / system[j, j]
    return model


@njit(nogil=True, cache=True, fastmath=True, inline="always")
def _compute_variance(rows: NDArray[np.float64], i: int) -> float:
    return (_LOCALIZATION_SIGMA * rows[i, SCALE]) ** 2 + _DISTORTION_SIGMA**2


@njit(nogil=True, cache=True, fastmath=True, inline="always")
def _compute_tukey_weight(squared_residual: float, variance: float) -> float:
    """Return Tukey's biweight, which reaches zero at four standard deviations."""
    return max(1 - squared_residual / (16 * variance), 0.0) ** 2


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _fit_model(
    rows: NDArray[np.float64],
) -> tuple[NDArray[np.float64], float, int, float, int, int, float]:
    """Run iteratively reweighted least squares, then select the model's degrees of freedom.

    Returns the leading fields of `ModelFit`, with the homography in normalized coordinates.
    """
    model = np.zeros(8)
    residuals, weights = np.empty(len(rows)), np.empty(len(rows))
    for tolerance in _TOLERANCES:
        _compute_residuals(rows, model, residuals)
        for i in range(len(rows)):
            widening = tolerance**2 * compute_squared_radius(rows[i, QUERY_X], rows[i, QUERY_Y])
            variance = _compute_variance(rows, i) + widening / 2
            confidence = min(max(0.3 + rows[i, MARGIN], 0.05), 1.0) if tolerance else 1.0
            weights[i] = confidence * _compute_tukey_weight(residuals[i], variance) / variance
        model = _solve_least_squares(rows, weights, _HOMOGRAPHY_DOF)

    min_cost = np.inf
    for parameter_count in (_SIMILARITY_DOF, _AFFINE_DOF, _HOMOGRAPHY_DOF):
        constrained_model = _solve_least_squares(rows, weights, parameter_count)
        _compute_residuals(rows, constrained_model, residuals)
        cost = _COST_PER_PARAMETER * parameter_count
        for i in range(len(rows)):
            cost += weights[i] * residuals[i]
        if cost < min_cost:
            min_cost, model = cost, constrained_model
    _compute_residuals(rows, model, residuals)

    translation_x, translation_y, scale, rotation, stretch, shear, tilt_x, tilt_y = model
    matrix = np.array(
        (
            (1 + scale + stretch, shear - rotation, translation_x),
            (shear + rotation, 1 + scale - stretch, translation_y),
            (tilt_x, tilt_y, 1.0),
        )
    )
    inlier_count, evidence, distinct_count, displaced_count, median = _score_fit(rows, residuals)
    distortion = math.hypot(stretch, shear) + math.hypot(tilt_x, tilt_y)
    return matrix, distortion, inlier_count, evidence, distinct_count, displaced_count, median


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy", inline="always")
def _compute_evidence(rows: NDArray[np.float64], i: int, squared_residual: float) -> float:
    """Return the log-likelihood ratio of inlier `i`, from its position and its descriptor."""
    variance = _compute_variance(rows, i)
    # A random correspondence is uniform over the region that guided matching searched.
    search_area = MAX_POSITION_ERROR**2 * compute_squared_radius(rows[i, QUERY_X], rows[i, QUERY_Y])
    position_term = min(math.log(1 + search_area / (2 * variance)), _MAX_POSITION_EVIDENCE)
    descriptor_term = rows[i, SIMILARITY] - _CHANCE_SIMILARITY
    descriptor_term += min(max(rows[i, MARGIN], -0.5), 1.0)
    return max(position_term - squared_residual / (2 * variance) + 2 * descriptor_term, 0.0)


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _score_fit(
    rows: NDArray[np.float64], squared_residuals: NDArray[np.float64]
) -> tuple[int, float, int, int, float]:
    """Return `ModelFit`'s `inlier_count` to `median_residual`. Coincident inliers count once."""
    inliers = np.empty(len(rows), np.int64)
    inlier_count = distinct_count = displaced_count = 0
    evidence = 0.0
    histogram = np.zeros(_RESIDUAL_BINS + 1, np.int64)
    for i in range(len(rows)):
        variance = _compute_variance(rows, i)
        if squared_residuals[i] > 9 * variance:
            is_unambiguous = rows[i, MARGIN] > 2 * _MIN_DISTINCT_MARGIN
            displaced_count += is_unambiguous and squared_residuals[i] > 25 * variance
            continue
        overlap = 0.0
        for j in inliers[:inlier_count]:
            squared_distance = (rows[i, QUERY_X] - rows[j, QUERY_X]) ** 2
            squared_distance += (rows[i, QUERY_Y] - rows[j, QUERY_Y]) ** 2
            overlap = max(overlap, 1 - squared_distance / (16 * rows[i, SCALE] * rows[j, SCALE]))
        if overlap > 0.9:
            continue
        inliers[inlier_count] = i
        inlier_count += 1
        distinct_count += rows[i, MARGIN] > _MIN_DISTINCT_MARGIN
        relative_residual = min(math.sqrt(squared_residuals[i]) / rows[i, SCALE], 1.0)
        histogram[int(relative_residual * _RESIDUAL_BINS)] += 1
        inlier_evidence = _compute_evidence(rows, i, squared_residuals[i])
        evidence += inlier_evidence * (1 - _OVERLAP_DISCOUNT * overlap)
    median_bin, cumulative_count = 0, histogram[0]
    while 2 * cumulative_count < inlier_count:
        median_bin += 1
        cumulative_count += histogram[median_bin]
    return inlier_count, evidence, distinct_count, displaced_count, median_bin / _RESIDUAL_BINS
