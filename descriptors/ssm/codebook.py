"""Learning a codebook of visual words, and assigning patches to them."""

import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Prediction must not load scikit-learn, whose OpenMP runtime conflicts with FAISS's.
lazy from sklearn.cluster import KMeans
lazy from sklearn.exceptions import ConvergenceWarning

from descriptors.ssm.dense_sift import SIFT_LENGTH
from descriptors.ssm.params import SsmParams

# Added to each word's variances, as a fraction of the mean variance, so that a word of identical
# patches (a white background) does not amplify small differences.
_VARIANCE_FLOOR = 0.02
_KMEANS_ITERATIONS = 15
# 0 is no whitening. 1 is full whitening, which amplifies the noisy last components.
_WHITENING_POWER = 0.3


class Codebook(NamedTuple):
    """The field names are the keys of these arrays in a stored classifier."""

    projection: NDArray[np.float32]
    """(130, components): projects patches into the space of the words."""
    words: NDArray[np.float32]
    """(words, components): the centroids."""
    spreads: NDArray[np.float32]
    """(words, components): the standard deviation of each word's patches."""


def learn_codebook(patches: NDArray[np.float32], params: SsmParams, seed: int) -> Codebook:
    """Learn a codebook from (N, 130) patches, ideally several hundred per word."""
    projection = _learn_projection(patches, params)
    projected = patches @ projection
    words = compute_centroids(projected, params.words, seed)
    assignments = find_nearest_centroids(projected, words)
    squared_errors = np.zeros_like(words)
    np.add.at(squared_errors, assignments, (projected - words[assignments]) ** 2)
    patch_counts = np.bincount(assignments, minlength=len(words)).clip(min=1)
    variances = squared_errors / patch_counts[:, None]
    variance_floor = _VARIANCE_FLOOR * projected.var(axis=0).mean() + 1e-8
    return Codebook(projection, words, np.sqrt(variances + variance_floor).astype(np.float32))


def compute_centroids(vectors: NDArray[np.float32], count: int, seed: int) -> NDArray[np.float32]:
    """Return `count` k-means centroids. Some repeat if there are fewer distinct vectors."""
    kmeans = KMeans(
        min(count, len(vectors)),
        init="random",
        n_init=1,
        max_iter=_KMEANS_ITERATIONS,
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        centroids = kmeans.fit(vectors).cluster_centers_
    return np.resize(centroids, (count, vectors.shape[1]))


def find_nearest_centroids(
    vectors: NDArray[np.float32], centroids: NDArray[np.float32]
) -> NDArray[np.intp]:
    """Return the index of each vector's nearest centroid."""
    scores = vectors @ centroids.T
    scores -= np.einsum("ij,ij->i", centroids, centroids) / 2
    return scores.argmax(axis=-1)


def _learn_projection(patches: NDArray[np.float32], params: SsmParams) -> NDArray[np.float32]:
    projection = np.eye(SIFT_LENGTH + 2, params.components, dtype=np.float32)
    pca_count = params.components - (2 if params.place_weight else 0)
    if pca_count < SIFT_LENGTH:
        variances, axes = np.linalg.eigh(np.cov(patches[:, :SIFT_LENGTH], rowvar=False))
        variances = variances[::-1][:pca_count] + 1e-6
        axes = axes[:, ::-1][:, :pca_count]
        gains = variances ** (-_WHITENING_POWER / 2)
        projection[:] = 0
        projection[:SIFT_LENGTH, :pca_count] = axes * gains / np.sqrt(np.mean(variances * gains**2))
    if params.place_weight:
        # Positions are uniform from 0 to 1, so their variance is 1/12.
        projection[SIFT_LENGTH:, pca_count:] = np.eye(2) * params.place_weight * np.sqrt(12)
    return projection
