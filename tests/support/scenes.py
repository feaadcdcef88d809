"""Synthetic second views of a 3D scene."""

import cv2
import numpy as np


def compute_source_positions(x, y, shape):
    """Map view pixels to scene pixels: a camera motion, plus parallax from an undulating depth."""
    height, width = shape[:2]
    u, v = x / width, y / height
    disparity = 0.045 * np.sin(9 * u + 1) * np.cos(8 * v)
    return (0.12 + 0.85 * u + 0.05 * v + disparity) * width, (0.08 + 0.85 * v - 0.05 * u) * height


def render_second_view(rgb):
    """Return another view of `rgb`, with a different exposure, which no homography explains."""
    y, x = np.indices(rgb.shape[:2], np.float32)
    view = cv2.remap(rgb, *compute_source_positions(x, y, rgb.shape), cv2.INTER_LINEAR)
    noise = np.random.default_rng(0).normal(0, 3, view.shape)
    return (0.8 * view + 10 + noise).clip(0, 255).astype(np.uint8)
