"""Trains the quantizer of the keypoint index, and builds an empty FAISS index from it."""

import math
from typing import NamedTuple

import faiss
import numpy as np
from numpy.typing import NDArray

from descriptors.keypoints.constants import load_constant

INITIAL_LIST_COUNT = 1024
SAMPLES_PER_LIST = 32
INSERT_PROBE_COUNT = 2
"""The number of centroid groups that are searched to assign a new vector to an inverted list."""

_MIN_PQ_DIMENSIONS = 16
"""Shorter vectors are stored as float16 instead of product quantization codes."""
_CODE_BITS = 4
_SUBVECTOR_DIMENSIONS = 2
_KMEANS_ITERATIONS = 8


class Quantizer(NamedTuple):
    """The field names are also the keys of the pretrained quantizer in constants.npz."""

    groups: NDArray[np.float32]
    """The centers of groups of centroids. With two levels, assignment costs about sqrt(n)."""
    centroids: NDArray[np.float32]
    """One for each inverted list."""
    codebook: NDArray[np.float32]
    """The product quantizer's centroids. Empty for vectors that are stored as float16."""


def load_initial_quantizer(dimensions: int) -> Quantizer:
    """Return the pretrained quantizer for steered descriptors, or a single list for short ones."""
    if _uses_product_quantization(dimensions):
        return Quantizer(*map(load_constant, Quantizer._fields))
    origin = np.zeros((1, dimensions), np.float32)
    return Quantizer(origin, origin, np.empty(0, np.float32))


def train_quantizer(vectors: NDArray[np.float32], list_count: int) -> Quantizer:
    """Run two-level k-means, with about `list_count` centroids divided among groups by size."""
    dimensions = vectors.shape[1]
    groups = _run_kmeans(vectors, math.isqrt(list_count))
    assignments = faiss.knn(vectors, groups, 1)[1].ravel()
    group_sizes = np.bincount(assignments, minlength=len(groups))
    group_members = np.split(np.argsort(assignments), np.cumsum(group_sizes)[:-1])
    centroids = [
        _run_kmeans(vectors[members], math.ceil(list_count * len(members) / len(vectors)))
        for members in group_members
        if len(members)
    ]
    codebook = np.empty(0, np.float32)
    if _uses_product_quantization(dimensions):
        subspaces = np.split(vectors, dimensions // _SUBVECTOR_DIMENSIONS, axis=1)
        codebook = np.ravel([_run_kmeans(subvectors, 2**_CODE_BITS) for subvectors in subspaces])
    return Quantizer(groups, np.vstack(centroids), codebook)


def create_faiss_index(quantizer: Quantizer) -> faiss.IndexIVF:
    list_count, dimensions = quantizer.centroids.shape
    # A group with no centroid assigned to it would yield no inverted list when probed.
    nonempty_groups = np.unique(faiss.knn(quantizer.centroids, quantizer.groups, 1)[1])
    group_index = faiss.IndexFlatL2(dimensions)
    group_index.add(quantizer.groups[nonempty_groups])
    coarse_index = faiss.IndexIVFFlat(group_index, dimensions, len(nonempty_groups))
    coarse_index.add(quantizer.centroids)
    coarse_index.nprobe = INSERT_PROBE_COUNT
    if _uses_product_quantization(dimensions):
        subvector_count = dimensions // _SUBVECTOR_DIMENSIONS
        index = faiss.IndexIVFPQFastScan(
            coarse_index, dimensions, list_count, subvector_count, _CODE_BITS
        )
        faiss.copy_array_to_vector(quantizer.codebook, index.pq.centroids)
    else:
        code_type = faiss.ScalarQuantizer.QT_fp16
        index = faiss.IndexIVFScalarQuantizer(
            coarse_index, dimensions, list_count, code_type, faiss.METRIC_L2, False
        )
    index.is_trained = True
    return index


def canonicalize_mirroring(
    vectors: NDArray[np.float32], odd_count: int
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Mirror the vectors whose first odd component is negative. Also returns which those were.

    A keypoint and its mirror image then have the same vector, so one search finds both.
    """
    if not odd_count:
        return vectors, np.zeros(len(vectors), bool)
    is_flipped = vectors[:, -odd_count] < 0
    canonical = vectors.astype(np.float32)
    canonical[:, -odd_count:] *= np.where(is_flipped, np.float32(-1), np.float32(1))[:, None]
    return canonical, is_flipped


def _uses_product_quantization(dimensions: int) -> bool:
    return dimensions >= _MIN_PQ_DIMENSIONS


def _run_kmeans(vectors: NDArray[np.float32], cluster_count: int) -> NDArray[np.float32]:
    kmeans = faiss.Kmeans(
        vectors.shape[1], cluster_count, niter=_KMEANS_ITERATIONS, min_points_per_centroid=1
    )
    kmeans.train(np.ascontiguousarray(vectors))
    return kmeans.centroids
