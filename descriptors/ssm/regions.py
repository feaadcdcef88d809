"""Pooling of an image's patches over the regions of a spatial pyramid (Lazebnik et al., 2006)."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from descriptors.ssm.codebook import Codebook, find_nearest_centroids
from descriptors.ssm.dense_sift import SIFT_LENGTH, compute_dense_sift
from descriptors.ssm.params import PYRAMID_LEVELS, SsmParams, count_regions


class RegionFeatures(NamedTuple):
    """Regions are ordered from the coarsest level to the finest, and row-major within a level."""

    counts: NDArray[np.float32]
    """(21, words): word histograms, the input of semantic matching."""
    codes: NDArray[np.float32]
    """(regions, code_length), each of unit length or zero: the input of spatial matching."""


def encode_regions(rgb: NDArray[np.uint8], codebook: Codebook, params: SsmParams) -> RegionFeatures:
    """Encode each pyramid region of (H, W, 3) RGB of any size.

    The paper does not specify a normalization. We take square roots, without which linear SVMs
    score five points below its results. Fisher coding (Perronnin et al., 2010) is not in the
    paper; it uses hard assignment, because soft assignment did not improve accuracy.
    """
    patches = compute_dense_sift(rgb, params)
    projected = patches @ codebook.projection
    word_ids = find_nearest_centroids(projected, codebook.words)
    positions = patches[:, SIFT_LENGTH:].copy()

    bins = _assign_finest_regions(positions, PYRAMID_LEVELS) * params.words + word_ids
    finest_counts = np.bincount(bins, minlength=4 ** (PYRAMID_LEVELS - 1) * params.words)
    counts = _sum_pyramid(finest_counts.astype(np.float32), PYRAMID_LEVELS)
    if params.coding == "counts":
        codes = apply_root_normalization(counts[: count_regions(params.levels)])
        return RegionFeatures(counts, codes)

    region_ids = _assign_finest_regions(positions, params.levels)
    moments = np.zeros((4 ** (params.levels - 1), params.words, 2, params.components), np.float32)
    inverse_stds = 1 / codebook.spreads
    _accumulate_moments(projected, word_ids, region_ids, codebook.words, inverse_stds, moments)
    sums = _sum_pyramid(moments, params.levels)
    # Each word is normalized separately, so that a large repetitive texture does not dominate.
    codes = apply_root_normalization(sums.reshape(-1, params.components)).reshape(len(sums), -1)
    codes /= np.sqrt(np.vecdot(codes, codes).clip(min=1))[:, None]
    return RegionFeatures(counts, codes)


def apply_root_normalization(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return signed square roots with unit length along the last axis. Zero rows stay zero."""
    magnitudes = np.abs(rows)
    magnitudes /= np.maximum(magnitudes.sum(axis=-1, keepdims=True), 1e-12)
    return np.copysign(np.sqrt(magnitudes, out=magnitudes), rows, out=magnitudes)


def _assign_finest_regions(positions: NDArray[np.float32], levels: int) -> NDArray[np.intp]:
    grid_side = 2 ** (levels - 1)
    cells = (positions * grid_side).astype(np.intp)
    return cells[:, 1] * grid_side + cells[:, 0]


def _sum_pyramid(finest_sums: NDArray[Any], levels: int) -> NDArray[np.float32]:
    """Return the sums of every level's regions, given those of the finest level."""
    grid_side = 2 ** (levels - 1)
    grids = [finest_sums.reshape(grid_side, grid_side, -1)]
    while len(grid := grids[0]) > 1:
        grids.insert(0, grid[::2, ::2] + grid[::2, 1::2] + grid[1::2, ::2] + grid[1::2, 1::2])
    return np.concatenate([grid.reshape(len(grid) ** 2, -1) for grid in grids])


@njit(nogil=True, cache=True, fastmath=True)
def _accumulate_moments(
    patches: NDArray[np.float32],
    word_ids: NDArray[np.intp],
    region_ids: NDArray[np.intp],
    means: NDArray[np.float32],
    inverse_stds: NDArray[np.float32],
    moments: NDArray[np.float32],
) -> None:
    """Add each patch's log-likelihood gradients, by its word's mean and standard deviation."""
    for patch_index in range(len(patches)):
        word_id, region_id = word_ids[patch_index], region_ids[patch_index]
        patch, mean, inverse_std = patches[patch_index], means[word_id], inverse_stds[word_id]
        first_order, second_order = moments[region_id, word_id, 0], moments[region_id, word_id, 1]
        for i in range(len(patch)):
            residual = (patch[i] - mean[i]) * inverse_std[i]
            first_order[i] += residual
            second_order[i] += (residual * residual - np.float32(1)) * np.float32(0.5**0.5)
