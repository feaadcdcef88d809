"""Derives the keypoints of an image's negative from those of the image."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from descriptors.keypoints.constants import load_constant
from descriptors.keypoints.keypoint_set import Keypoints
from descriptors.keypoints.patches import INVERSION_PERMUTATION
from descriptors.keypoints.steered import DIMENSIONS


def invert_keypoints(keypoints: Keypoints) -> Keypoints | None:
    """Return the keypoints of the negative image, or None if the descriptors are not `steered`.

    Inversion keeps every blob and reverses every gradient, so each frame rotates by 180 degrees.
    """
    if keypoints.vectors.shape[1] != DIMENSIONS:
        return None
    matrix, offset = _compute_vector_transform()
    frames = keypoints.frames.copy()
    frames[:, 3] = (frames[:, 3] + math.pi) % math.tau
    return replace(
        keypoints,
        frames=frames,
        vectors=keypoints.vectors @ matrix + offset,
        thumbnail=255 - keypoints.thumbnail,
        color_grid=255 - keypoints.color_grid,
    )


@cache
def _compute_vector_transform() -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Express `INVERSION_PERMUTATION` as an affine map of whitened vectors, by least squares."""
    mean, whitening = load_constant("mean"), load_constant("whitening")
    matrix = np.linalg.pinv(whitening)[:, INVERSION_PERMUTATION] @ whitening
    return matrix.astype(np.float32), (mean[INVERSION_PERMUTATION] - mean) @ whitening
