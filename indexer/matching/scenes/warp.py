"""Fits a smooth, locally affine warp to tentative matches, and computes the evidence for it.

The warp is a similarity plus a Gaussian process over complex positions, whose covariance allows
for shear, perspective and parallax. Starting from a seed, the match with the highest likelihood
ratio under the current posterior is added until none exceeds 1. The tolerance is thus tight near
the inliers and wide far from them. Unlike a fundamental matrix, which constrains one coordinate
and needs seven matches to do so, it tests both coordinates from the second match on.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from indexer.matching.scenes.tentative import TentativeMatches
from indexer.matching.votes import compute_squared_norm

# Prior standard deviations, in the units of `TentativeMatches`.
_SIMILARITY_SIGMA = 0.3
_SHEAR_SIGMA = 0.1
_PERSPECTIVE_SIGMA = 0.15
_PARALLAX_SIGMA = 0.02
_PARALLAX_LENGTH = 0.2
"""The distance over which parallax is correlated."""
_LOCALIZATION_SIGMA = 0.3
"""As a fraction of the keypoint's scale."""
_MIN_LOCALIZATION_SIGMA = 0.003
_FRAME_SIGMA = 0.25
"""Of a match's rotation and log scale around those of the similarity."""

_MATCH_PENALTY = 1.0
"""The log-likelihood ratio that a match must exceed to be an inlier."""
_DESCRIPTOR_WEIGHT = 1.5
_EXCLUSION_RADIUS = 4.0
"""Keypoints within this many scales of an inlier describe the same pixels, and are ignored."""
_MAX_INLIERS = 40
_MAX_SEEDS = 40
_MAX_SEED_VOTERS = 300
_MAX_HYPOTHESES = 3


class Warp(NamedTuple):
    """A mapping from query positions to candidate positions."""

    evidence: float
    """The log-likelihood ratio of the inliers, against matches that agree by chance."""
    inliers: TentativeMatches
    """The seed is first."""
    factor: complex
    """The rotation and scale of the similarity around the seed."""

    @property
    def inlier_count(self) -> int:
        return len(self.inliers.probabilities)

    def transform_positions(self, positions: NDArray[np.complex128]) -> NDArray[np.complex128]:
        """Return the posterior mean at each query position, in an array of the same shape."""
        offsets, displacements, covariance = self._build_system()
        targets = positions.ravel() - self.inliers.query_positions[0]
        targets += _compute_covariances(targets, offsets) @ np.linalg.solve(
            covariance, displacements
        )
        targets = self.inliers.candidate_positions[0] + self.factor * targets
        return np.asarray(targets.reshape(positions.shape), np.complex128)

    def compute_residuals(self) -> NDArray[np.float64]:
        """Return each inlier's leave-one-out error, as a fraction of its scale."""
        _, displacements, covariance = self._build_system()
        precision = np.linalg.inv(covariance)
        errors = precision @ displacements / precision.diagonal()
        return np.asarray(np.abs(errors / self.inliers.query_axes), np.float64)

    def _build_system(self) -> tuple[NDArray[np.complex128], ...]:
        """Return the offsets from the seed, their displacements, and the covariance of those."""
        query, axes, candidate, _, _ = self.inliers
        offsets = query - query[0]
        noise = np.abs(_LOCALIZATION_SIGMA * axes) ** 2 + _MIN_LOCALIZATION_SIGMA**2
        covariance = _compute_covariances(offsets, offsets) + np.diag(noise)
        return offsets, (candidate - candidate[0]) / self.factor - offsets, covariance


def fit_warp(matches: TentativeMatches) -> Warp | None:
    """Return the best of the warps grown from the best-supported seeds, or None without a match."""
    supports, factors = _score_seeds(*matches)
    is_explained = np.zeros(len(matches.probabilities), bool)
    hypotheses = []
    for seed in np.argsort(-supports, kind="stable").tolist():
        if is_explained[seed]:
            continue
        evidence, rows = _grow_inliers(*matches, seed, factors[seed])
        is_explained[rows] = True
        hypotheses.append(Warp(evidence, matches.select_rows(rows), factors[seed]))
        if len(hypotheses) == _MAX_HYPOTHESES or len(rows) == _MAX_INLIERS:
            break
    return max(hypotheses, key=lambda warp: warp.evidence, default=None)


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy", inline="always")
def _compute_covariance(a: complex, b: complex) -> complex:
    """Return the prior covariance of the displacements at offsets `a` and `b` from the seed."""
    product = a * b.conjugate()
    linear = _SIMILARITY_SIGMA**2 * product + _SHEAR_SIGMA**2 * product.conjugate()
    parallax = _PARALLAX_SIGMA**2 / (1 + compute_squared_norm(a - b) / _PARALLAX_LENGTH**2)
    return linear + (1.0 + (_PERSPECTIVE_SIGMA * product.real) ** 2 + parallax)


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _compute_covariances(
    first: NDArray[np.complex128], second: NDArray[np.complex128]
) -> NDArray[np.complex128]:
    covariances = np.empty((len(first), len(second)), np.complex128)
    for i in range(len(first)):
        for j in range(len(second)):
            covariances[i, j] = _compute_covariance(first[i], second[j])
    return covariances


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _score_seeds(
    query: NDArray[np.complex128],
    query_axes: NDArray[np.complex128],
    candidate: NDArray[np.complex128],
    candidate_axes: NDArray[np.complex128],
    probabilities: NDArray[np.float64],
) -> tuple[NDArray[np.float64], NDArray[np.complex128]]:
    """Return each leading match's support, and the mean factor of the matches that support it."""
    factors = candidate_axes / query_axes
    seed_count = min(len(factors), _MAX_SEEDS)
    supports = probabilities[:seed_count].copy()
    factor_sums = factors[:seed_count] * supports
    for seed in range(seed_count):
        for i in range(min(len(factors), _MAX_SEED_VOTERS)):
            factor = (factors[i] + factors[seed]) / 2
            if compute_squared_norm(factors[i] - factors[seed]) > 0.3 * compute_squared_norm(
                factor
            ):
                continue
            offset, target = query[i] - query[seed], candidate[i] - candidate[seed]
            if compute_squared_norm(offset) < 4 * compute_squared_norm(query_axes[seed]):
                continue
            if compute_squared_norm(
                target - factor * offset
            ) < _SIMILARITY_SIGMA**2 * compute_squared_norm(target):
                supports[seed] += probabilities[i]
                factor_sums[seed] += probabilities[i] * target / offset
    return supports, factor_sums / supports


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _grow_inliers(
    query: NDArray[np.complex128],
    query_axes: NDArray[np.complex128],
    candidate: NDArray[np.complex128],
    candidate_axes: NDArray[np.complex128],
    probabilities: NDArray[np.float64],
    seed: int,
    factor: complex,
) -> tuple[float, NDArray[np.int64]]:
    """Return the evidence and the rows of the inliers. Each adds a row to a Cholesky factor."""
    frame_costs = np.abs(np.log(candidate_axes / query_axes / factor)) ** 2 / (2 * _FRAME_SIGMA**2)
    frame_costs[seed] = 0
    rows = np.nonzero(frame_costs < 5)[0]
    offsets, targets = query[rows] - query[seed], (candidate[rows] - candidate[seed]) / factor
    residuals = targets - offsets
    # A chance match is uniform over the candidate, whose area is 1 / |factor|^2 in query units.
    priors = _DESCRIPTOR_WEIGHT * np.log(probabilities[rows]) - frame_costs[rows]
    priors -= _MATCH_PENALTY + math.log(math.pi * compute_squared_norm(factor))
    squared_scales, variances = np.empty(len(rows)), np.empty(len(rows))
    for i, row in enumerate(rows):
        squared_scales[i] = max(
            compute_squared_norm(query_axes[row]),
            compute_squared_norm(candidate_axes[row] / factor),
        )
        noise = _LOCALIZATION_SIGMA**2 * squared_scales[i] + _MIN_LOCALIZATION_SIGMA**2
        variances[i] = _compute_covariance(offsets[i], offsets[i]).real + noise

    cholesky = np.empty((_MAX_INLIERS, len(rows)), np.complex128)
    inliers = np.empty(_MAX_INLIERS, np.int64)
    is_available = np.ones(len(rows), np.bool_)
    best, best_gain = int(np.searchsorted(rows, seed)), 0.0
    evidence, count = 0.0, 0
    while best >= 0 and count < _MAX_INLIERS:
        added, column = best, cholesky[count]
        inliers[count] = rows[added]
        evidence += best_gain
        for i in range(len(rows)):
            column[i] = _compute_covariance(offsets[i], offsets[added])
        for k in range(count):
            weight = cholesky[k, added].conjugate()
            for i in range(len(rows)):
                column[i] -= cholesky[k, i] * weight
        inverse_sigma = 1 / math.sqrt(variances[added])
        innovation = residuals[added] * inverse_sigma
        min_separation = _EXCLUSION_RADIUS**2 * squared_scales[added]
        best, best_gain = -1, 0.0
        for i in range(len(rows)):
            column[i] *= inverse_sigma
            is_available[i] &= compute_squared_norm(offsets[i] - offsets[added]) > min_separation
            is_available[i] &= compute_squared_norm(targets[i] - targets[added]) > min_separation
            if not is_available[i]:
                continue
            residuals[i] -= column[i] * innovation
            variances[i] -= compute_squared_norm(column[i])
            gain = (
                priors[i]
                - math.log(variances[i])
                - compute_squared_norm(residuals[i]) / variances[i]
            )
            if gain > best_gain:
                best, best_gain = i, gain
        count += 1
    return evidence, inliers[:count]
