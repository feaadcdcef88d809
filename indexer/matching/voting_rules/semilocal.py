"""Radius matching of descriptors against one page, and the paper's semi-local constraint."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

MAX_MATCHES = 8
NEIGHBORHOOD_SIZE = 5
MIN_MATCHED_NEIGHBORS = 2

_MIN_SCALE_RATIO = 0.92
"""Stored scales are quantized, so two scales count as equal down to this ratio."""


@njit(nogil=True, cache=True, fastmath=True)
def find_radius_matches(
    query: NDArray[np.float32], candidate: NDArray[np.float32], radius: float
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Find the MAX_MATCHES nearest candidate vectors within `radius` of each query vector.

    `candidate` is transposed: (d, n). Returns their indexes and squared distances, both
    (len(query), MAX_MATCHES), nearest first, and padded with -1 and the squared radius.
    """
    dimensions, candidate_count = candidate.shape
    matches = np.full((len(query), MAX_MATCHES), -1, np.int32)
    match_distances = np.full((len(query), MAX_MATCHES), np.float32(radius * radius), np.float32)
    distances = np.empty(candidate_count, np.float32)
    for i in range(len(query)):
        distances[:] = 0
        for d in range(dimensions):
            component = query[i, d]
            for j in range(candidate_count):
                distances[j] += (candidate[d, j] - component) * (candidate[d, j] - component)
        _select_smallest(distances, matches[i], match_distances[i])
    return matches, match_distances


@njit(fastmath=True)
def _select_smallest(
    values: NDArray[np.float32], indexes: NDArray[np.int32], smallest: NDArray[np.float32]
) -> None:
    """Merge `values` into the ascending array `smallest`, and their indexes into `indexes`."""
    last = len(smallest) - 1
    threshold = smallest[last]
    for index in range(len(values)):
        if values[index] < threshold:
            k = last
            while k and smallest[k - 1] > values[index]:
                indexes[k], smallest[k] = indexes[k - 1], smallest[k - 1]
                k -= 1
            indexes[k], smallest[k] = index, values[index]
            threshold = smallest[last]


@njit(nogil=True, cache=True, fastmath=True)
def _find_neighborhood(frames: NDArray[np.float32], keypoint: int, out: NDArray[np.int32]) -> None:
    """Write the nearest keypoints of equal or coarser scale to `out`. `frames` is (4, n).

    Finer keypoints depend on the image's resolution. A keypoint within its own scale of this one
    is the same corner at another scale, and so no independent evidence.
    """
    x, y, scale = frames[0, keypoint], frames[1, keypoint], frames[2, keypoint]
    excluded_distance = np.float32(1e30)
    distances = np.empty(frames.shape[1], np.float32)
    for j in range(len(distances)):
        distance = (frames[0, j] - x) ** 2 + (frames[1, j] - y) ** 2
        is_coarse_enough = frames[2, j] >= np.float32(_MIN_SCALE_RATIO) * scale
        is_eligible = is_coarse_enough & (distance > frames[2, j] ** 2)
        distances[j] = distance if is_eligible else excluded_distance
    out[:] = -1
    _select_smallest(distances, out, np.full(NEIGHBORHOOD_SIZE, excluded_distance, np.float32))


@njit(nogil=True, cache=True)
def find_neighborhoods(frames: NDArray[np.float32]) -> NDArray[np.int32]:
    """Return (n, NEIGHBORHOOD_SIZE) spatial neighbors, padded with -1. `frames` is (4, n)."""
    neighborhoods = np.empty((frames.shape[1], NEIGHBORHOOD_SIZE), np.int32)
    for keypoint in range(len(neighborhoods)):
        _find_neighborhood(frames, keypoint, neighborhoods[keypoint])
    return neighborhoods


@njit(nogil=True, cache=True)
def find_semilocal_matches(
    matches: NDArray[np.int32],
    query_neighborhoods: NDArray[np.int32],
    candidate_frames: NDArray[np.float32],
) -> NDArray[np.bool_]:
    """Flag each query keypoint of which enough neighbors match neighbors of one of its `matches`.

    `candidate_frames` is transposed: (4, n).
    """
    is_matched = np.zeros(len(matches), np.bool_)
    candidate_neighbors = np.empty(NEIGHBORHOOD_SIZE, np.int32)
    for i in range(len(matches)):
        upper_bound = 0
        for neighbor in query_neighborhoods[i]:
            upper_bound += neighbor >= 0 and matches[neighbor, 0] >= 0
        for match in matches[i]:
            if match < 0 or upper_bound < MIN_MATCHED_NEIGHBORS or is_matched[i]:
                break
            _find_neighborhood(candidate_frames, match, candidate_neighbors)
            count = _count_matched_neighbors(matches, query_neighborhoods[i], candidate_neighbors)
            is_matched[i] = count >= MIN_MATCHED_NEIGHBORS
    return is_matched


@njit
def _count_matched_neighbors(
    matches: NDArray[np.int32],
    query_neighbors: NDArray[np.int32],
    candidate_neighbors: NDArray[np.int32],
) -> int:
    """Count one-to-one matches between the neighborhoods. Overwrites `candidate_neighbors`."""
    count = 0
    for neighbor in query_neighbors:
        for k in range(NEIGHBORHOOD_SIZE):
            other = candidate_neighbors[k]
            if neighbor >= 0 and other >= 0 and other in matches[neighbor]:
                candidate_neighbors[k] = -1
                count += 1
                break
    return count
