"""Serialization of global descriptors as 16-bit fixed point, for values from -1 to 1."""

import numpy as np
from numpy.typing import NDArray

type Vector = NDArray[np.float32]

FIXED_POINT_SCALE = 32767
"""The integer that represents 1.0."""
STORED_DTYPE = np.dtype("<i2")


def quantize_vector(vector: Vector) -> NDArray[np.int16]:
    scaled = np.rint(vector * FIXED_POINT_SCALE)
    if not np.all(np.abs(scaled) <= FIXED_POINT_SCALE):
        raise ValueError(
            f"vector values must be from -1 to 1, got {vector.min()} to {vector.max()}"
        )
    return scaled.astype(STORED_DTYPE)


def serialize_vector(vector: Vector) -> bytes:
    return quantize_vector(vector).tobytes()


def deserialize_vector(data: bytes) -> Vector:
    return np.divide(np.frombuffer(data, STORED_DTYPE), FIXED_POINT_SCALE, dtype=np.float32)
