"""Random colors, text and backgrounds for the edits."""

import io
import string
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

type Edit = Callable[[Image.Image, Generator], Image.Image]
"""Returns a new RGB image, and does not modify its argument."""
type Color = tuple[int, ...]


def sample_color(rng: Generator) -> Color:
    return tuple(rng.integers(0, 256, 3).tolist())


def scale_size(size: tuple[int, int], x_factor: float, y_factor: float) -> tuple[int, int]:
    """Scale (width, height), to at least 1 pixel each."""
    return max(round(size[0] * x_factor), 1), max(round(size[1] * y_factor), 1)


def encode_jpeg(image: Image.Image, quality: int) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def draw_random_text(
    canvas: Image.Image,
    position: tuple[float, float],
    font_size: float,
    color: Color | int,
    rng: Generator,
    *,
    word_count: int = 4,
    outline_color: Color | None = None,
) -> None:
    alphabet = list(string.ascii_uppercase if rng.random() < 0.5 else string.ascii_lowercase)
    words = ("".join(rng.choice(alphabet, length)) for length in rng.integers(2, 9, word_count))
    font = ImageFont.load_default(max(font_size, 6))
    stroke_width = 0 if outline_color is None else max(round(font_size / 16), 1)
    ImageDraw.Draw(canvas).text(
        position, " ".join(words), color, font, stroke_width=stroke_width, stroke_fill=outline_color
    )


def generate_background(size: tuple[int, int], rng: Generator) -> Image.Image:
    """Draw overlapping shapes of all sizes, which have keypoints that match no stored image."""
    canvas = Image.new("RGB", size, sample_color(rng))
    draw = ImageDraw.Draw(canvas)
    for radius in 0.3 * max(size) / np.sqrt(np.arange(1, 300)):
        vertices = rng.random(2) * size + radius * rng.normal(size=(rng.integers(3, 6), 2))
        draw.polygon(vertices.ravel().tolist(), sample_color(rng))
    return canvas
