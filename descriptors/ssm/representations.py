"""The paper's image representations, which align two images' regions for an inner product.

Every function takes a batch of images along the first axis.
"""

import numpy as np
from numpy.typing import NDArray

from descriptors.ssm.codebook import compute_centroids, find_nearest_centroids
from descriptors.ssm.params import PYRAMID_LEVELS, Representation, count_regions
from descriptors.ssm.regions import apply_root_normalization


def compute_spatial_vectors(
    codes: NDArray[np.float32], representation: Representation
) -> NDArray[np.float32]:
    """Align regions by position. Takes (N, regions, code_length); returns rows of unit length.

    `bovw` keeps only the whole image's code. `reordered` sorts each dimension across the regions
    of a level (Li et al., 2011), which discards position. The spatial half of `ssm` is `spm`.
    """
    if representation == "bovw":
        return codes[:, 0].copy()
    vectors = codes.copy()
    levels = [level for level in range(PYRAMID_LEVELS) if count_regions(level) < codes.shape[1]]
    for level in levels:
        level_codes = vectors[:, count_regions(level) : count_regions(level + 1)]
        if representation == "reordered":
            level_codes.sort(axis=1)
        # The pyramid match kernel's weights: 1/4, 1/4 and 1/2 for three levels.
        level_codes *= (2.0 ** (max(level, 1) - len(levels)) / 4**level) ** 0.5
    return vectors.reshape(len(codes), -1)


def learn_semantic_space(
    counts: NDArray[np.float32], centroid_count: int, seed: int
) -> NDArray[np.float32]:
    """Cluster the regions of (N, 21, words) `counts` (Eq. 1). Returns (centroid_count, words)."""
    histograms = apply_root_normalization(counts).reshape(-1, counts.shape[2])
    return compute_centroids(histograms, centroid_count, seed)


def compute_semantic_vectors(
    counts: NDArray[np.float32], centroids: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Align regions by content, summing those with the same nearest centroid (Eq. 2).

    Takes (N, 21, words). Returns (N, len(centroids) * words), each row of unit length.
    """
    assignments = find_nearest_centroids(apply_root_normalization(counts), centroids)
    membership = (assignments[:, None, :] == np.arange(len(centroids))[:, None]).astype(np.float32)
    return apply_root_normalization((membership @ counts).reshape(len(counts), -1))
