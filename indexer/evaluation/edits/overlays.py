"""Edits that cover part of an image, or embed it in other content."""

import math

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageOps

from indexer.evaluation.edits.graphics import (
    Edit,
    draw_random_text,
    generate_background,
    sample_color,
    scale_size,
)

_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)


def overlay_text(image: Image.Image, rng: Generator) -> Image.Image:
    canvas = image.copy()
    for _ in range(rng.integers(2, 5)):
        position = rng.uniform(0, 0.3) * image.width, rng.uniform(0, 0.85) * image.height
        font_size = rng.uniform(0.08, 0.2) * min(image.size)
        draw_random_text(canvas, position, font_size, sample_color(rng), rng, outline_color=_BLACK)
    return canvas


def overlay_watermark(image: Image.Image, rng: Generator) -> Image.Image:
    """Tile one translucent line of text over the image, at an angle."""
    font_size = max(rng.uniform(0.04, 0.09) * max(image.size), 6)
    tile = Image.new("L", (round(7 * font_size), round(2.5 * font_size)))
    draw_random_text(tile, (0, 0), font_size, int(rng.integers(90, 200)), rng, word_count=2)
    repeat_counts = image.height // tile.height + 1, image.width // tile.width + 1
    tiled = np.tile(np.asarray(tile), repeat_counts)[: image.height, : image.width]
    mask = Image.fromarray(tiled).rotate(rng.uniform(-45, 45), Image.Resampling.BILINEAR)
    return Image.composite(Image.new("RGB", image.size, _WHITE), image, mask)


def overlay_stickers(image: Image.Image, rng: Generator) -> Image.Image:
    """Cover up to 45% of the area with 1 to 3 ellipses or rectangles, plain or textured."""
    canvas, sticker_count = image.copy(), int(rng.integers(1, 4))
    area_fraction = rng.uniform(0.2, 0.45) / sticker_count
    for _ in range(sticker_count):
        is_ellipse, elongation = rng.random() < 0.5, rng.uniform(0.8, 1.25)
        factor = math.sqrt(area_fraction * (4 / math.pi if is_ellipse else 1))
        size = scale_size(image.size, factor * elongation, factor / elongation)
        mask = Image.new("L", size, 0 if is_ellipse else 255)
        ImageDraw.Draw(mask).ellipse((0, 0, *size), 255)
        sticker = Image.new("RGB", size, sample_color(rng))
        if rng.random() < 0.5:
            sticker = generate_background(size, rng)
        canvas.paste(sticker, _sample_position(canvas, sticker, rng), mask)
    return canvas


def overlay_stripes(image: Image.Image, rng: Generator) -> Image.Image:
    y, x = np.ogrid[: image.height, : image.width]
    angle, period = rng.uniform(0, math.pi), max(image.size) / rng.uniform(5, 25)
    phases = (x * math.cos(angle) + y * math.sin(angle)) / period % 1
    mask = (phases < rng.uniform(0.1, 0.35)) * rng.uniform(140, 255)
    stripes = Image.new("RGB", image.size, sample_color(rng))
    return Image.composite(stripes, image, Image.fromarray(mask.astype(np.uint8)))


def overlay_scribbles(image: Image.Image, rng: Generator) -> Image.Image:
    canvas = image.copy()
    for _ in range(rng.integers(2, 6)):
        vertices = (rng.random((5, 2)) * image.size).ravel().tolist()
        line_width = math.ceil(rng.uniform(0.008, 0.03) * min(image.size))
        ImageDraw.Draw(canvas).line(vertices, sample_color(rng), line_width, "curve")
    return canvas


def add_caption(image: Image.Image, rng: Generator) -> Image.Image:
    """Add a banner with text above the image, and outlined text over its bottom."""
    banner_height = round(rng.uniform(0.15, 0.45) * image.height)
    canvas = ImageOps.expand(image, (0, banner_height, 0, 0), _WHITE)
    font_size = rng.uniform(0.07, 0.13) * min(image.size)
    draw_random_text(canvas, (font_size / 2, banner_height / 4), font_size, _BLACK, rng)
    position = font_size, canvas.height - 1.5 * font_size
    draw_random_text(canvas, position, font_size, _WHITE, rng, outline_color=_BLACK)
    return canvas


def embed_in_screenshot(image: Image.Image, rng: Generator) -> Image.Image:
    """Paste the image on a page of text, of a phone's or a laptop's size."""
    size = (720, 1440) if rng.random() < 0.5 else (1366, 768)
    page_color, text_color = (_WHITE, _BLACK) if rng.random() < 0.6 else (_BLACK, _WHITE)
    canvas, font_size = Image.new("RGB", size, page_color), int(rng.integers(14, 30))
    for y in range(font_size, size[1], 2 * font_size):
        word_count = int(rng.integers(2, 14))
        draw_random_text(canvas, (font_size, y), font_size, text_color, rng, word_count=word_count)
    factor = rng.uniform(280, 600) / max(image.size)
    inset = image.resize(scale_size(image.size, factor, factor))
    canvas.paste(inset, _sample_position(canvas, inset, rng))
    return canvas


def paste_on_background(image: Image.Image, rng: Generator) -> Image.Image:
    """Rotate the image and paste it on a textured background, at 36% to 64% of its width."""
    canvas = generate_background((720, 540), rng)
    factor = rng.uniform(260, 460) / max(image.size)
    inset = image.resize(scale_size(image.size, factor, factor)).convert("RGBA")
    inset = inset.rotate(rng.uniform(-40, 40), Image.Resampling.BICUBIC, expand=True)
    canvas.paste(inset, _sample_position(canvas, inset, rng), inset)
    return canvas


def _sample_position(canvas: Image.Image, inset: Image.Image, rng: Generator) -> tuple[int, int]:
    x, y = (rng.random(2) * np.subtract(canvas.size, inset.size)).astype(int).tolist()
    return x, y


OVERLAY_EDITS: frozendict[str, Edit] = frozendict(
    text=overlay_text,
    watermark=overlay_watermark,
    stickers=overlay_stickers,
    stripes=overlay_stripes,
    scribbles=overlay_scribbles,
    caption=add_caption,
    screenshot=embed_in_screenshot,
    inset=paste_on_background,
)
