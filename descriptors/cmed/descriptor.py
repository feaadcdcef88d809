"""Computation of an image's CMED vector."""

import cv2
import numpy as np
from numpy.typing import NDArray

from descriptors.cmed.feature_maps import compute_feature_maps
from descriptors.cmed.microstructures import (
    build_type_table,
    compute_microstructure_mask,
    compute_patterns,
    count_block_patterns,
    count_masked_values,
)
from descriptors.cmed.params import EDGE_BIN_COUNT, MAP_BIN_COUNTS, CmedParams
from descriptors.decoding import downscale_image
from descriptors.vectors import Vector

_BLOCK_SIDE = 3
_EDGE_IMAGE_SIDE = 128
_FIRST_OCTAVE_MAGNITUDE = 8
"""The Sobel magnitude at which the edge histogram's first octave starts."""
_ELEMENT_FRACTIONS = np.arange(9) / 8
_COHERENCE_WEIGHTS = np.repeat([1 / 3, 1, 1], MAP_BIN_COUNTS)
"""Prevents the 72 color bins from outweighing the bins of the two smaller maps."""


def compute_cmed(rgb: NDArray[np.uint8], params: CmedParams) -> Vector:
    """Compute the color and texture descriptor of Eq. 23.

    Takes (H, W, 3) RGB of any size. Returns (params.dimensions,), each value in 0..1: the three
    maps' structure histograms, their value histograms and, if enabled, their coherences and the
    edge histogram.
    """
    if rgb.ndim != 3 or rgb.shape[2] != 3 or rgb.size == 0 or rgb.dtype != np.uint8:
        raise ValueError(f"expected non-empty (H, W, 3) uint8 RGB, got {rgb.shape} {rgb.dtype}")
    rgb = downscale_image(rgb, params.side)
    pyramid = [rgb]
    while len(pyramid) < params.depth and min(pyramid[-1].shape[:2]) >= 2 * _BLOCK_SIDE:
        pyramid.append(np.asarray(cv2.pyrDown(pyramid[-1])))
    level_vectors = [_compute_level_vector(level, params) for level in pyramid]
    if params.concatenate_levels:
        # An image that is too small for `params.depth` levels repeats its coarsest one.
        vector = np.concatenate(level_vectors + level_vectors[-1:] * (params.depth - len(pyramid)))
    else:
        vector = np.mean(level_vectors, axis=0)
    if params.edges:
        histogram = _compute_edge_histogram(rgb)
        vector = np.concatenate([vector, np.sqrt(histogram) if params.root else histogram])
    return vector.astype(np.float32)


def _compute_level_vector(rgb: NDArray[np.uint8], params: CmedParams) -> NDArray[np.float64]:
    for axis in (0, 1):
        if rgb.shape[axis] < _BLOCK_SIDE:
            rgb = rgb.repeat(_BLOCK_SIDE, axis)
    feature_maps = compute_feature_maps(rgb, center_hue_bins=params.centred_hues)
    pattern_maps = [compute_patterns(feature_map) for feature_map in feature_maps]
    masks = [compute_microstructure_mask(patterns) for patterns in pattern_maps]

    structure_histograms, value_histograms, coherences = [], [], []
    for map_index, bin_count in enumerate(MAP_BIN_COUNTS):
        feature_map, patterns = feature_maps[map_index], pattern_maps[map_index]
        # The union of the other two maps' masks.
        correlation_mask = masks[map_index - 1] | masks[map_index - 2]
        counts = count_masked_values(feature_map, patterns, correlation_mask, bin_count)
        pixel_counts = counts.sum(axis=1)
        value_histograms.append(pixel_counts / feature_map.size)
        coherences.append(counts @ _ELEMENT_FRACTIONS / np.maximum(pixel_counts, 1))
        if params.structure_source == "correlation":
            patterns = (patterns & compute_patterns(correlation_mask)) * correlation_mask
        block_counts = count_block_patterns(patterns) @ build_type_table(params.structure_types)
        structure_histograms.append(block_counts / max(block_counts.sum(), 1))

    if params.coherence_histograms:
        value_histograms = coherences
    vector = np.concatenate(structure_histograms + value_histograms)
    if params.root:
        vector = np.sqrt(vector)
    if params.coherence:
        weighted_coherences = params.coherence * _COHERENCE_WEIGHTS * np.concatenate(coherences)
        vector = np.concatenate([vector, weighted_coherences])
    return vector


def _compute_edge_histogram(rgb: NDArray[np.uint8]) -> NDArray[np.float64]:
    """Bin pixels by gradient magnitude, and by whether the gradient is within 14° of an axis.

    Both axes share a bin, so the histogram is invariant to 90° rotations and to mirroring.
    """
    gray = cv2.cvtColor(downscale_image(rgb, _EDGE_IMAGE_SIDE), cv2.COLOR_RGB2GRAY)
    dx, dy = (np.abs(gradient).astype(np.float32) for gradient in cv2.spatialGradient(gray))
    magnitude = np.sqrt(dx * dx + dy * dy) / _FIRST_OCTAVE_MAGNITUDE
    octave = np.log2(magnitude.clip(1, 2 ** (EDGE_BIN_COUNT // 2 - 1)))
    is_axis_aligned = np.maximum(dx, dy) > 4 * np.minimum(dx, dy)
    bins = 2 * octave.astype(np.intp) + is_axis_aligned
    return np.bincount(bins.ravel(), minlength=EDGE_BIN_COUNT) / bins.size
