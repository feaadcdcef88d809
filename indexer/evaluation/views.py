"""Synthetic views of an image, with the ground-truth transform between the two."""

import io
import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

_NOISE_STD = 3.0
_JPEG_QUALITY = 75


@dataclass(frozen=True, slots=True)
class View:
    """The parameters of a random transform. Sensor noise and JPEG compression always apply."""

    name: str
    area_fraction: float = 1.0
    """The fraction of the image's area that is visible, at a random position."""
    max_rotation_degrees: float = 0.0
    """The largest rotation in either direction."""
    scale: float = 1.0
    """View pixels per image pixel."""
    is_mirrored: bool = False
    lighting_change: float = 0.0
    """From 0 to 1. At 1, the gain falls to as little as 0.5, the offset reaches 40 gray levels in
    either direction, and gamma reaches 1.4 or its inverse."""
    tilt_degrees: float = 20.0
    """The angle between the two lines of sight, as between the paper's aerial photographs."""
    edit: str | None = None
    """A key of `edits.registry.EDITS`. The query is then that edit instead of this transform."""


class RenderedView(NamedTuple):
    jpeg: bytes
    homography: NDArray[np.float64]
    """From view coordinates to image coordinates."""


def render_view(rgb: NDArray[np.uint8], view: View, rng: np.random.Generator) -> RenderedView:
    image_size = np.array(rgb.shape[1::-1])
    tilt_axes = _build_rotation_matrix(rng.uniform(0, math.pi))
    tilt_stretch = np.diag([1 / math.cos(math.radians(view.tilt_degrees)), 1])
    rotation_degrees = rng.uniform(-view.max_rotation_degrees, view.max_rotation_degrees)
    linear = tilt_axes @ tilt_stretch @ tilt_axes.T
    linear = linear @ _build_rotation_matrix(math.radians(rotation_degrees))
    linear = linear @ np.diag([-1 if view.is_mirrored else 1, 1]) / view.scale

    view_size = image_size * math.sqrt(view.area_fraction / abs(np.linalg.det(linear)))
    view_size = np.maximum(np.rint(view_size), 1).astype(int)
    max_translation = np.maximum(image_size - np.abs(linear) @ view_size, 0) / 2
    center = (image_size - 1) / 2 + rng.uniform(-max_translation, max_translation)
    affine = np.column_stack([linear, center - linear @ (view_size - 1) / 2])

    pixels = rgb.astype(np.float32)
    if view.scale < 1:
        antialiasing_sigma = math.sqrt(view.scale**-2 - 1) / 2
        pixels = np.asarray(cv2.GaussianBlur(pixels, (0, 0), antialiasing_sigma))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped = cv2.warpAffine(pixels, affine, view_size.tolist(), None, flags, cv2.BORDER_REPLICATE)

    gain = 2 ** -rng.uniform(0, view.lighting_change)
    offset, log_gamma = rng.uniform(-view.lighting_change, view.lighting_change, 2).tolist()
    relit = 255 * gain * (warped / 255) ** 1.4**log_gamma + 128 * (1 - gain) + 40 * offset
    noisy = relit + _NOISE_STD * rng.standard_normal(relit.shape, np.float32)
    buffer = io.BytesIO()
    image = Image.fromarray(np.rint(noisy).clip(0, 255).astype(np.uint8))
    image.save(buffer, "JPEG", quality=_JPEG_QUALITY)
    return RenderedView(buffer.getvalue(), np.vstack([affine, [0, 0, 1]]))


def project_points(
    homography: NDArray[np.float64], positions: NDArray[np.floating]
) -> NDArray[np.float64]:
    """Apply a 3x3 `homography` to (N, 2) `positions`."""
    homogeneous = positions @ homography[:, :2].T + homography[:, 2]
    return homogeneous[:, :2] / homogeneous[:, 2:]


def _build_rotation_matrix(angle: float) -> NDArray[np.float64]:
    return np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
