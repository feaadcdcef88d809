"""Test images: the demo's photographs, and generated images in any number."""

import io
from functools import cache

import cv2
import numpy as np
from PIL import Image

from app.demo import photographs

PHOTOGRAPHS = ("astronaut", "coffee", "cat", "rocket", "cameraman", "galaxies")


def load_photograph(name="astronaut"):
    """Return (H, W, 3) RGB."""
    return np.array(photographs.load_photograph(name))


def generate_image(seed, width=320, height=240):
    """Return (H, W, 3) RGB: overlapping triangles, rich in corners and unique to `seed`."""
    rng = np.random.default_rng(seed)
    rgb = np.full((height, width, 3), rng.integers(0, 256, 3), np.uint8)
    palette = rng.integers(0, 256, (12, 3))
    for size in np.sort(4 + rng.exponential(9, width * height // 120))[::-1]:
        corners = rng.uniform((0, 0), (width, height)) + rng.normal(0, size, (3, 2))
        color = palette[rng.integers(12)] * rng.uniform(0.4, 1)
        cv2.fillConvexPoly(rgb, corners.astype(np.int32), color.tolist(), cv2.LINE_AA)
    return rgb


def encode_image(rgb, format="JPEG", **options):
    buffer = io.BytesIO()
    Image.fromarray(rgb).save(buffer, format, **{"quality": 90, **options})
    return buffer.getvalue()


@cache
def generate_jpeg(seed):
    """Return a generated 200 x 150 image as JPEG bytes."""
    return encode_image(generate_image(seed, 200, 150))
