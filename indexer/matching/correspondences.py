"""Guided matching: finds keypoint correspondences between two images, given a rough transform."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from descriptors.keypoints import Keypoints
from indexer.matching.votes import InitialTransform, compute_squared_norm

MAX_POSITION_ERROR = 0.45
"""The largest offset within a correspondence, as a fraction of its distance from the center."""

_BORDER_TOLERANCE = 0.15
"""How far outside the other image a keypoint may project, as a fraction of its longer side."""
_MAX_ANGLE_DIFFERENCE = math.radians(32)
_MAX_SCALE_RATIO = 1.55

# Squared descriptor distances, as fractions of the mean squared distance of a random pair.
_MAX_DISTANCE = 0.6
_MAX_UNCONSTRAINED_DISTANCE = 0.12
"""Descriptors this near correspond at any position, which reveals motion between two shots."""
_NOISE_FLOOR = 0.04
"""Distances below this are indistinguishable."""

QUERY_X, QUERY_Y, CANDIDATE_X, CANDIDATE_Y, SCALE, SIMILARITY, MARGIN = range(7)
"""The columns of `Correspondences.rows`. SIMILARITY is the log ratio of a random pair's squared
descriptor distance to this pair's. MARGIN is the same for the second-nearest descriptor at
another position of the candidate, as in Lowe's ratio test."""


class Correspondences(NamedTuple):
    """Tentative correspondences, in normalized coordinates.

    In those, the initial transform is the identity and its center is the origin.
    """

    rows: NDArray[np.float64]
    from_query: NDArray[np.float64]
    """3x3, from query pixels to normalized coordinates."""
    to_candidate: NDArray[np.float64]
    """3x3, from normalized coordinates to candidate pixels."""
    possible_count: int
    """The largest number of correspondences that the compared keypoints could have given."""


def find_correspondences(
    query: Keypoints, candidate: Keypoints, initial: InitialTransform, max_count: int
) -> Correspondences:
    """Match up to `max_count` query keypoints to their nearest descriptor that `initial` allows."""
    forward = initial.homography
    backward = invert_homography(forward)
    x, y = initial.center
    determinant = np.linalg.det(backward) / (backward[2] @ (x, y, 1)) ** 3
    # The unit is half the side of the largest possible overlap, in candidate pixels.
    query_area = query.width * query.height / abs(determinant)
    unit = math.sqrt(min(query_area, candidate.width * candidate.height)) / 2
    to_candidate = np.array([[unit, 0, x], [0, unit, y], [0, 0, 1]])
    from_candidate = invert_homography(to_candidate)
    from_query = from_candidate @ forward

    query_frames, query_vectors = _select_overlapping(
        query.frames, query.vectors, from_query, forward, _get_bounds(candidate), max_count
    )
    candidate_frames, candidate_vectors = _select_overlapping(
        candidate.frames,
        candidate.vectors,
        from_candidate,
        backward,
        _get_bounds(query),
        3 * max_count,
    )
    if determinant < 0:
        query_vectors[:, query_vectors.shape[1] - query.odd_count :] *= -1
    dot_products = query_vectors @ candidate_vectors.T
    rows = _match_descriptors(
        query_frames, candidate_frames, query_vectors, candidate_vectors, dot_products
    )
    possible_count = min(len(query_frames), len(candidate_frames))
    return Correspondences(rows, from_query, to_candidate, possible_count)


def invert_homography(homography: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(cv2.invert(homography)[1], np.float64)


def _get_bounds(keypoints: Keypoints) -> tuple[float, float, float]:
    """Return an image's width, its height and its smallest keypoint scale."""
    return float(keypoints.width), float(keypoints.height), float(keypoints.frames[:, 2].min())


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy", inline="always")
def _transform_point(
    h: NDArray[np.float64], x: float, y: float
) -> tuple[float, float, tuple[float, float, float, float]]:
    """Return the image of (x, y) under homography `h`, and the Jacobian there, row by row."""
    depth = max(h[2, 0] * x + h[2, 1] * y + h[2, 2], 1e-9)
    u = (h[0, 0] * x + h[0, 1] * y + h[0, 2]) / depth
    v = (h[1, 0] * x + h[1, 1] * y + h[1, 2]) / depth
    a, b = (h[0, 0] - u * h[2, 0]) / depth, (h[0, 1] - u * h[2, 1]) / depth
    c, d = (h[1, 0] - v * h[2, 0]) / depth, (h[1, 1] - v * h[2, 1]) / depth
    return u, v, (a, b, c, d)


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _select_overlapping(
    frames: NDArray[np.float32],
    vectors: NDArray[np.float32],
    to_normalized: NDArray[np.float64],
    to_other_image: NDArray[np.float64],
    other_bounds: tuple[float, float, float],
    max_count: int,
) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
    """Select the first `max_count` keypoints that are within the other image's bounds.

    Returns their frames in normalized coordinates, and their vectors.
    """
    width, height, min_scale = other_bounds
    tolerance = _BORDER_TOLERANCE * max(width, height)
    selected_frames = np.empty((max_count, 4))
    selected_vectors = np.empty((max_count, vectors.shape[1]), np.float32)
    count = 0
    for i in range(len(frames)):
        x, y, scale, angle = frames[i, 0], frames[i, 1], frames[i, 2], frames[i, 3]
        u, v, (a, b, c, d) = _transform_point(to_other_image, x, y)
        is_inside = -tolerance < u < width + tolerance and -tolerance < v < height + tolerance
        if not is_inside or scale**2 * abs(a * d - b * c) < (0.8 * min_scale) ** 2:
            continue
        u, v, (a, b, c, d) = _transform_point(to_normalized, x, y)
        determinant = a * d - b * c
        # The angle is that of a gradient, which transforms with the inverse transpose.
        cos, sin = math.cos(angle) * determinant, math.sin(angle) * determinant
        selected_frames[count, 0], selected_frames[count, 1] = u, v
        selected_frames[count, 2] = scale * math.sqrt(abs(determinant))
        selected_frames[count, 3] = math.atan2(a * sin - b * cos, d * cos - c * sin)
        for j in range(vectors.shape[1]):
            selected_vectors[count, j] = vectors[i, j]
        count += 1
        if count == max_count:
            break
    return selected_frames[:count], selected_vectors[:count]


@njit(nogil=True, cache=True, fastmath=True, inline="always")
def compute_squared_radius(x: float, y: float) -> float:
    """Return the squared distance from the origin, plus a floor. Transform errors grow with it."""
    return x * x + y * y + 0.05


@njit(nogil=True, cache=True, fastmath=True, inline="always")
def _are_frames_consistent(
    query: NDArray[np.float64],
    i: int,
    candidate: NDArray[np.float64],
    j: int,
    ignore_position: bool,
) -> bool:
    """Whether frames `query[i]` and `candidate[j]` agree in angle, position and scale."""
    angle_difference = abs(query[i, 3] - candidate[j, 3])
    squared_offset = (query[i, 0] - candidate[j, 0]) ** 2 + (query[i, 1] - candidate[j, 1]) ** 2
    squared_radius = compute_squared_radius(query[i, 0], query[i, 1])
    max_squared_offset = MAX_POSITION_ERROR**2 * squared_radius + 4 * candidate[j, 2] ** 2
    return (
        (min(angle_difference, math.tau - angle_difference) < _MAX_ANGLE_DIFFERENCE)
        & ((squared_offset < max_squared_offset) | ignore_position)
        & (query[i, 2] < _MAX_SCALE_RATIO * candidate[j, 2])
        & (candidate[j, 2] < _MAX_SCALE_RATIO * query[i, 2])
    )


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _match_descriptors(
    query_frames: NDArray[np.float64],
    candidate_frames: NDArray[np.float64],
    query_vectors: NDArray[np.float32],
    candidate_vectors: NDArray[np.float32],
    dot_products: NDArray[np.float32],
) -> NDArray[np.float64]:
    """Return `Correspondences.rows`, at most one per candidate keypoint.

    `dot_products` is overwritten with squared distances.
    """
    candidate_count = len(candidate_frames)
    norms = np.zeros(candidate_count, np.float32)
    for j in range(candidate_count):
        norm = np.float32(0)
        for k in range(candidate_vectors.shape[1]):
            norm += candidate_vectors[j, k] ** 2
        norms[j] = norm
    rows = np.empty((len(query_frames), 7))
    assigned_rows = np.full(candidate_count, -1)
    near_ids = np.empty(candidate_count + 1, np.uint32)
    row_count = 0
    for i in range(len(query_frames)):
        distances = dot_products[i]
        norm = total = np.float32(0)
        for k in range(query_vectors.shape[1]):
            norm += query_vectors[i, k] ** 2
        for j in range(len(distances)):
            distances[j] = max(norm + norms[j] - distances[j] - distances[j], np.float32(0))
            total += distances[j]
        mean_distance = total / max(candidate_count, 1) + 1e-9
        max_distance, near_count = np.float32(_MAX_DISTANCE * mean_distance), np.uint32(0)
        for j in range(len(distances)):
            near_ids[near_count] = j
            near_count = np.uint32(near_count + (distances[j] < max_distance))

        best, best_distance = -1, max_distance
        for j in near_ids[:near_count]:
            ignore_position = distances[j] < _MAX_UNCONSTRAINED_DISTANCE * mean_distance
            is_valid = _are_frames_consistent(query_frames, i, candidate_frames, j, ignore_position)
            if is_valid & (distances[j] < best_distance):
                best, best_distance = j, distances[j]
        if best < 0:
            continue
        best_x, best_y = candidate_frames[best, 0], candidate_frames[best, 1]
        best_scale = candidate_frames[best, 2]
        second_distance = max_distance
        for j in near_ids[:near_count]:
            offset = complex(candidate_frames[j, 0] - best_x, candidate_frames[j, 1] - best_y)
            is_elsewhere = compute_squared_norm(offset) > 4 * best_scale**2
            if (distances[j] < second_distance) & is_elsewhere:
                second_distance = distances[j]

        floor = _NOISE_FLOOR * mean_distance
        similarity = math.log(mean_distance / (best_distance + floor))
        row = assigned_rows[best]
        if row < 0:
            row = assigned_rows[best] = row_count
            row_count += 1
        elif rows[row, SIMILARITY] >= similarity:
            continue
        rows[row, QUERY_X], rows[row, QUERY_Y] = query_frames[i, 0], query_frames[i, 1]
        rows[row, CANDIDATE_X], rows[row, CANDIDATE_Y] = best_x, best_y
        rows[row, SCALE] = max(query_frames[i, 2], best_scale)
        rows[row, SIMILARITY] = similarity
        rows[row, MARGIN] = math.log((second_distance + floor) / (best_distance + floor))
    return rows[:row_count]
