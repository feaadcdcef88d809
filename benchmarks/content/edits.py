"""Local edits that change the content of a photograph."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from PIL import Image, ImageDraw

from benchmarks.content.graphics import Rng, load_font, sample_color, sample_words


def _sample_position(image: Image.Image, rng: Rng, width: int, height: int) -> tuple[int, int]:
    x, y = rng.integers(0, np.maximum(1, np.subtract(image.size, (width, height)))).tolist()
    return x, y


def _select_object(image: Image.Image, rng: Rng, side: int) -> tuple[int, int, int, int]:
    """Return the most varied of 8 random squares; editing a blank region would change nothing."""
    positions = [_sample_position(image, rng, side + 8, side + 8) for _ in range(8)]
    boxes = [(x, y, x + side, y + side) for x, y in positions]
    return max(boxes, key=lambda box: float(np.std(np.asarray(image.crop(box).convert("L")))))


def add_patch(image: Image.Image, rng: Rng) -> Image.Image:
    x, y = _sample_position(image, rng, 32, 32)
    edited = image.copy()
    edited.paste(sample_color(rng), (x, y, x + 32, y + 32))
    return edited


def add_text(image: Image.Image, rng: Rng, *, size: int, opacity: float) -> Image.Image:
    size = max(size, size * max(image.size) // 500)
    x, y = _sample_position(image, rng, 6 * size, 2 * size)
    mask = Image.new("L", image.size)
    font = load_font(size, int(rng.integers(4)))
    ImageDraw.Draw(mask).text((x, y), sample_words(rng, 2), round(255 * opacity), font)
    is_bright = np.asarray(image.convert("L"))[np.asarray(mask) > 0].mean() > 150
    ink = Image.new("RGB", image.size, "black" if is_bright else "white")
    return Image.composite(ink, image, mask)


def remove_object(image: Image.Image, rng: Rng) -> Image.Image:
    mask = Image.new("L", image.size)
    ImageDraw.Draw(mask).ellipse(_select_object(image, rng, 28), 255)
    return Image.fromarray(cv2.inpaint(np.asarray(image), np.asarray(mask), 3, cv2.INPAINT_TELEA))


def move_object(image: Image.Image, rng: Rng) -> Image.Image:
    """Simulate the next shot of a burst: one part moves by 3 to 6 pixels, and noise is added."""
    box, (dx, dy) = _select_object(image, rng, 32), rng.integers(3, 7, 2).tolist()
    edited = image.copy()
    edited.paste(image.crop(box), (box[0] + dx, box[1] + dy))
    noisy = np.asarray(edited) + rng.normal(0, 2, (image.height, image.width, 1))
    return Image.fromarray(np.clip(np.rint(noisy), 0, 255).astype(np.uint8))


def recolor_object(image: Image.Image, rng: Rng) -> Image.Image:
    """Shift the chroma of a region by 30 levels and keep its luminance."""
    x, y = _sample_position(image, rng, 48, 48)
    angle = rng.uniform(0, 2 * np.pi)
    planes = cv2.cvtColor(np.asarray(image), cv2.COLOR_RGB2YCrCb).astype(np.float64)
    planes[y : y + 48, x : x + 48, 1:] += 30 * np.array([np.cos(angle), np.sin(angle)])
    recolored = np.clip(planes, 0, 255).astype(np.uint8)
    return Image.fromarray(cv2.cvtColor(recolored, cv2.COLOR_YCrCb2RGB))


EDITS: dict[str, Callable[[Image.Image, Rng], Image.Image]] = {
    "patch": add_patch,
    "caption": partial(add_text, size=20, opacity=1.0),
    "small_watermark": partial(add_text, size=11, opacity=0.6),
    "faint_watermark": partial(add_text, size=32, opacity=0.1),
    "retouching": remove_object,
    "burst": move_object,
    "recoloring": recolor_object,
}
