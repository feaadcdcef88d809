"""Tentative correspondences between two images, from their descriptors alone."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from descriptors.keypoints import Keypoints

_MAX_QUERY_KEYPOINTS = 600
_MAX_CANDIDATE_KEYPOINTS = 1000
_NOISE_FLOOR = 0.04
"""Squared distances below this fraction of a random pair's are indistinguishable."""
_UNMATCHED_DISTANCE = 0.3
"""Having no counterpart is as likely as having one at this fraction of a random pair's distance."""
_MIN_PROBABILITY = 0.02


class TentativeMatches(NamedTuple):
    """Positions are complex, in units of the square root of their image's area, from its center.

    An axis is a keypoint's `scale * exp(i * angle)`, in the same units.
    """

    query_positions: NDArray[np.complex128]
    query_axes: NDArray[np.complex128]
    candidate_positions: NDArray[np.complex128]
    candidate_axes: NDArray[np.complex128]
    probabilities: NDArray[np.float64]
    """That the pair corresponds, given the descriptors. In descending order."""

    def select_rows(self, rows: NDArray[np.int64]) -> TentativeMatches:
        return TentativeMatches._make(column[rows] for column in self)


def find_tentative_matches(query: Keypoints, candidate: Keypoints) -> TentativeMatches:
    """Pair the keypoints by dual softmax, so that a repeated pattern gets a low probability."""
    query_vectors = query.vectors[:_MAX_QUERY_KEYPOINTS]
    candidate_vectors = candidate.vectors[:_MAX_CANDIDATE_KEYPOINTS]
    query_ids, candidate_ids, probabilities = _match_descriptors(
        query_vectors @ candidate_vectors.T,
        np.einsum("ij,ij->i", query_vectors, query_vectors),
        np.einsum("ij,ij->i", candidate_vectors, candidate_vectors),
    )
    order = np.argsort(-probabilities, kind="stable")
    return TentativeMatches(
        *_normalize_frames(query, query_ids[order]),
        *_normalize_frames(candidate, candidate_ids[order]),
        probabilities[order],
    )


def get_extent(image: Keypoints) -> complex:
    """Return `width + i * height` in the units of `TentativeMatches`."""
    return complex(image.width, image.height) / math.sqrt(image.width * image.height)


def convert_to_pixels(image: Keypoints, positions: NDArray[np.complex128]) -> NDArray[np.float64]:
    """Return (n, 2) pixel coordinates for positions in the units of `TentativeMatches`."""
    pixels = positions * math.sqrt(image.width * image.height) + _get_center(image)
    return np.column_stack([pixels.real, pixels.imag])


def _get_center(image: Keypoints) -> complex:
    return complex(image.width - 1, image.height - 1) / 2


def _normalize_frames(
    image: Keypoints, keypoint_ids: NDArray[np.int64]
) -> tuple[NDArray[np.complex128], NDArray[np.complex128]]:
    x, y, scale, angle = image.frames[keypoint_ids].astype(np.float64).T
    unit = math.sqrt(image.width * image.height)
    return (x + 1j * y - _get_center(image)) / unit, scale / unit * np.exp(1j * angle)


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _match_descriptors(
    dot_products: NDArray[np.float32],
    query_norms: NDArray[np.float32],
    candidate_norms: NDArray[np.float32],
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
    """Return the query ids, candidate ids and probabilities. `dot_products` is overwritten."""
    query_count, candidate_count = dot_products.shape
    row_sums = np.zeros(query_count, np.float32)
    column_sums = np.zeros(candidate_count, np.float32)
    for i in range(query_count):
        row, total = dot_products[i], np.float32(0)
        for j in range(candidate_count):
            row[j] = max(query_norms[i] + candidate_norms[j] - row[j] - row[j], np.float32(0))
            total += row[j]
        mean_distance = total / candidate_count + 1e-9
        floor = np.float32(_NOISE_FLOOR * mean_distance)
        reference = np.float32((_UNMATCHED_DISTANCE + _NOISE_FLOOR) * mean_distance)
        total = np.float32(0)
        for j in range(candidate_count):
            # The likelihood falls with the sixth power of the squared distance.
            ratio = reference / (row[j] + floor)
            squared = ratio * ratio
            row[j] = squared * squared * squared
            total += row[j]
            column_sums[j] += row[j]
        row_sums[i] = total
    capacity = int(query_count / _MIN_PROBABILITY) + 1
    query_ids, candidate_ids = np.empty(capacity, np.int64), np.empty(capacity, np.int64)
    probabilities = np.empty(capacity)
    count = 0
    for i in range(query_count):
        row = dot_products[i]
        min_likelihood = _MIN_PROBABILITY * (1 + row_sums[i])
        for j in range(candidate_count):
            if row[j] > min_likelihood:
                probability = row[j] / (1 + row_sums[i] + column_sums[j] - row[j])
                if probability > _MIN_PROBABILITY:
                    query_ids[count], candidate_ids[count] = i, j
                    probabilities[count] = probability
                    count += 1
    return query_ids[:count], candidate_ids[:count], probabilities[:count]
