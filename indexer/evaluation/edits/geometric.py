"""Edits that move or resample pixels."""

import math

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageOps

from indexer.evaluation.edits.graphics import Edit, sample_color, scale_size


def crop_image(image: Image.Image, rng: Generator) -> Image.Image:
    """Keep 40% to 85% of the width and of the height."""
    width, height = scale_size(image.size, *rng.uniform(0.4, 0.85, 2))
    x, y = rng.integers(0, (image.width - width + 1, image.height - height + 1)).tolist()
    return image.crop((x, y, x + width, y + height))


def stretch_image(image: Image.Image, rng: Generator) -> Image.Image:
    """Change the aspect ratio by a factor of 1.3 to 2.5."""
    factor = math.sqrt(rng.uniform(1.3, 2.5)) ** rng.choice([-1, 1])
    return image.resize(scale_size(image.size, factor, 1 / factor))


def rotate_image(image: Image.Image, rng: Generator) -> Image.Image:
    angle, expands = rng.uniform(0, 360), rng.random() < 0.5
    return image.rotate(angle, Image.Resampling.BICUBIC, expands, fillcolor=sample_color(rng))


def flip_image(image: Image.Image, rng: Generator) -> Image.Image:
    return ImageOps.mirror(image) if rng.random() < 0.7 else ImageOps.flip(image)


def warp_perspective(image: Image.Image, rng: Generator) -> Image.Image:
    """Move each corner by up to 22% of the width and of the height."""
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * image.size
    moved_corners = corners + rng.uniform(-0.22, 0.22, (4, 2)) * image.size
    homography = cv2.getPerspectiveTransform(
        corners.astype(np.float32), moved_corners.astype(np.float32)
    )
    return Image.fromarray(cv2.warpPerspective(np.asarray(image), homography, image.size))


def pad_image(image: Image.Image, rng: Generator) -> Image.Image:
    left, top, right, bottom = (rng.uniform(0, 0.35, 4) * (image.size * 2)).astype(int).tolist()
    return ImageOps.expand(image, (left, top, right, bottom), sample_color(rng))


def create_thumbnail(image: Image.Image, rng: Generator) -> Image.Image:
    """Resize to a longer side of 56 to 128 pixels."""
    factor = rng.uniform(56, 128) / max(image.size)
    return image.resize(scale_size(image.size, factor, factor))


GEOMETRIC_EDITS: frozendict[str, Edit] = frozendict(
    crop=crop_image,
    stretch=stretch_image,
    rotation=rotate_image,
    flip=flip_image,
    perspective=warp_perspective,
    padding=pad_image,
)
