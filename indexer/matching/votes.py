"""Scores candidate pages by the votes that agree on one similarity transform."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from descriptors.keypoints import Keypoints
from indexer.index.keypoints import Neighbors

_MIN_WEIGHT = 0.15
"""The weight of a neighbor that is no nearer than the others: a common pattern, or one of many
copies."""
_MAX_WEIGHT = 1.5
_MIN_SEED_COUNT = 6
"""At least this many of a page's highest-weighted votes are tried as a transform hypothesis."""
_MAX_FACTOR_DIFFERENCE = 0.55
"""The tolerance in rotation and scale, as the relative distance between two complex factors."""
_MAX_POSITION_ERROR = 0.3
"""The tolerance in position, as a fraction of a keypoint's distance from the seed."""
_AXIS_WEIGHT = 4.0
"""A keypoint's own orientation and scale weigh as much as a second keypoint two scales away."""

# The columns of the array of one page's votes, all complex numbers.
_QUERY_POSITION, _QUERY_AXIS, _CANDIDATE_POSITION, _CANDIDATE_AXIS = range(4)


class Votes(NamedTuple):
    """Weighted pairs of a query keypoint and a stored keypoint."""

    row_ids: NDArray[np.int64]
    mirrored: NDArray[np.bool_]
    query_keypoint_ids: NDArray[np.int64]
    frames: NDArray[np.float32]
    """The stored keypoints' frames, in units of their page's longer side."""
    weights: NDArray[np.float32]


class InitialTransform(NamedTuple):
    """An approximate transform from the query to a candidate page."""

    homography: NDArray[np.float64]
    """From query pixels to candidate pixels."""
    center: tuple[float, float]
    """The position on the candidate at which the transform is most accurate."""


class Candidates(NamedTuple):
    """The pages that received votes, in descending order of score."""

    row_ids: NDArray[np.int64]
    scores: NDArray[np.float64]
    mirrored: NDArray[np.bool_]
    similarities: NDArray[np.complex128]
    """(n, 3): complex (center, target, factor). They map `z` in query pixels, conjugated if
    mirrored, to `target + factor * (z - center)`, in units of the page's longer side."""

    def get_initial_transform(self, rank: int, candidate: Keypoints) -> InitialTransform:
        center, target, factor = self.similarities[rank].tolist()
        target = target * candidate.longer_side - (0.5 + 0.5j)
        factor = factor * candidate.longer_side
        translation = target - factor * center
        sign = -1 if self.mirrored[rank] else 1
        matrix = [
            [factor.real, -sign * factor.imag, translation.real],
            [factor.imag, sign * factor.real, translation.imag],
            [0.0, 0.0, 1.0],
        ]
        return InitialTransform(np.array(matrix), (target.real, target.imag))


def compute_votes(neighbors: Neighbors, query_keypoint_ids: NDArray[np.int64]) -> Votes:
    """Weight each neighbor by the log-likelihood ratio of a true against a random correspondence.

    The background distribution is estimated from the neighbors: the fraction of all keypoints
    within a distance is a power of that distance, and the farthest neighbor fixes the constant.
    """
    is_valid = neighbors.row_ids >= 0
    query_indexes = np.nonzero(is_valid)[0]
    max_distances = neighbors.distances.max(axis=1, where=is_valid, initial=0)
    ratios = (max_distances[query_indexes] + 1e-6) / (neighbors.distances[is_valid] + 1e-6)
    return Votes(
        neighbors.row_ids[is_valid],
        neighbors.mirrored[is_valid],
        query_keypoint_ids[query_indexes],
        neighbors.frames[is_valid],
        np.minimum(np.log(ratios) + _MIN_WEIGHT, _MAX_WEIGHT),
    )


def concatenate_votes(first: Votes, second: Votes) -> Votes:
    pairs: Iterable[Any] = zip(first, second, strict=True)
    return Votes._make(np.concatenate(pair) for pair in pairs)


def score_candidates(query: Keypoints, votes: Votes) -> Candidates:
    """Score each page, and its mirror image, by its highest-weighted consensus set of votes."""
    group_ids = 2 * votes.row_ids + votes.mirrored
    # Weights are below 2, so this sorts by group and then by descending weight.
    order = np.argsort(2.0 * group_ids - votes.weights)
    scored_ids, scores, similarities = _score_groups(
        order, group_ids, query.frames, votes.query_keypoint_ids, votes.frames, votes.weights
    )
    ranking = np.argsort(-scores)
    ranked_ids = scored_ids[ranking]
    return Candidates(ranked_ids // 2, scores[ranking], ranked_ids % 2 == 1, similarities[ranking])


@njit(nogil=True, cache=True, fastmath=True, inline="always")
def _convert_frame(frame: NDArray[np.float32], mirrored: bool) -> tuple[complex, complex]:
    """Return a frame as complex numbers: its position, and its axis, scale * exp(i * angle)."""
    sign = -1.0 if mirrored else 1.0
    position = complex(frame[0], sign * frame[1])
    return position, frame[2] * complex(np.cos(frame[3]), sign * np.sin(frame[3]))


@njit(nogil=True, cache=True, fastmath=True, inline="always")
def compute_squared_norm(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


@njit(nogil=True, cache=True, fastmath=True)
def _score_groups(
    order: NDArray[np.int64],
    group_ids: NDArray[np.int64],
    query_frames: NDArray[np.float32],
    query_keypoint_ids: NDArray[np.int64],
    frames: NDArray[np.float32],
    weights: NDArray[np.float32],
) -> tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.complex128]]:
    """Return each distinct group id, its score and its similarity transform."""
    scored_ids = np.empty(len(order), np.int64)
    scores = np.zeros(len(order))
    similarities = np.empty((len(order), 3), np.complex128)
    pairs = np.empty((len(order), 4), np.complex128)
    pair_weights = np.empty(len(order))
    inliers = np.empty(len(order), np.int64)
    group_count = start = 0
    while start < len(order):
        group_id, size = group_ids[order[start]], 0
        while start + size < len(order) and group_ids[order[start + size]] == group_id:
            vote = order[start + size]
            query_frame = query_frames[query_keypoint_ids[vote]]
            position, axis = _convert_frame(query_frame, group_id % 2 == 1)
            pairs[size, _QUERY_POSITION], pairs[size, _QUERY_AXIS] = position, axis
            position, axis = _convert_frame(frames[vote], False)
            pairs[size, _CANDIDATE_POSITION], pairs[size, _CANDIDATE_AXIS] = position, axis
            pair_weights[size] = weights[vote]
            size += 1
        for seed in range(min(size, _MIN_SEED_COUNT + size // 8)):
            inlier_count = _find_inliers(pairs, size, seed, inliers)
            score = 0.0
            for i in range(inlier_count):
                score += pair_weights[inliers[i]]
            if score > scores[group_count]:
                scores[group_count] = score
                similarity = similarities[group_count]
                _fit_similarity(pairs, pair_weights, inliers, inlier_count, similarity)
        scored_ids[group_count] = group_id
        group_count, start = group_count + 1, start + size
    return scored_ids[:group_count], scores[:group_count], similarities[:group_count]


@njit(nogil=True, cache=True, fastmath=True, inline="always")
def _find_inliers(
    pairs: NDArray[np.complex128], pair_count: int, seed: int, inliers: NDArray[np.int64]
) -> int:
    """Write the pairs that agree with `seed` to `inliers`, one per position, and count them."""
    factor = pairs[seed, _CANDIDATE_AXIS] / pairs[seed, _QUERY_AXIS]
    inliers[0], inlier_count = seed, 1
    for i in range(pair_count):
        squared_scale = compute_squared_norm(pairs[i, _CANDIDATE_AXIS])
        mapped_axis = factor * pairs[i, _QUERY_AXIS]
        tolerance = (
            _MAX_FACTOR_DIFFERENCE**2 * 0.5 * (squared_scale + compute_squared_norm(mapped_axis))
        )
        if compute_squared_norm(mapped_axis - pairs[i, _CANDIDATE_AXIS]) > tolerance:
            continue
        offset = factor * (pairs[i, _QUERY_POSITION] - pairs[seed, _QUERY_POSITION])
        error = pairs[seed, _CANDIDATE_POSITION] + offset - pairs[i, _CANDIDATE_POSITION]
        if (
            compute_squared_norm(error)
            > _MAX_POSITION_ERROR**2 * compute_squared_norm(offset) + squared_scale
        ):
            continue
        for j in range(min(inlier_count, 16)):
            other = inliers[j]
            if pairs[other, _QUERY_POSITION] == pairs[i, _QUERY_POSITION]:
                break
            separation = pairs[other, _CANDIDATE_POSITION] - pairs[i, _CANDIDATE_POSITION]
            if compute_squared_norm(separation) < squared_scale:
                break
        else:
            inliers[inlier_count] = i
            inlier_count += 1
    return inlier_count


@njit(nogil=True, cache=True, fastmath=True, inline="always")
def _fit_similarity(
    pairs: NDArray[np.complex128],
    weights: NDArray[np.float64],
    inliers: NDArray[np.int64],
    inlier_count: int,
    out: NDArray[np.complex128],
) -> None:
    """Fit (center, target, factor) to the inliers' positions and axes by weighted least squares."""
    total_weight, center, target = 0.0, 0j, 0j
    for i in inliers[:inlier_count]:
        total_weight += weights[i]
        center += weights[i] * pairs[i, _QUERY_POSITION]
        target += weights[i] * pairs[i, _CANDIDATE_POSITION]
    center, target = center / total_weight, target / total_weight
    covariance, variance = 0j, 0.0
    for i in inliers[:inlier_count]:
        query_offset = pairs[i, _QUERY_POSITION] - center
        candidate_offset = pairs[i, _CANDIDATE_POSITION] - target
        axis_term = _AXIS_WEIGHT * pairs[i, _QUERY_AXIS].conjugate() * pairs[i, _CANDIDATE_AXIS]
        covariance += weights[i] * (query_offset.conjugate() * candidate_offset + axis_term)
        axis_variance = _AXIS_WEIGHT * compute_squared_norm(pairs[i, _QUERY_AXIS])
        variance += weights[i] * (compute_squared_norm(query_offset) + axis_variance)
    out[0], out[1], out[2] = center, target, covariance / variance
