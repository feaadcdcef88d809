"""The demo's queries: edited versions of its photographs."""

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from app.demo.photographs import load_photograph


def create_crop() -> Image.Image:
    return load_photograph("astronaut").crop((110, 30, 350, 270))


def create_phone_photo() -> Image.Image:
    """Part of a print, seen at a slant under a warm lamp, a little blurred and noisy."""
    width, height = 640, 480
    source_corners = np.array([(150, 75), (430, 12), (490, 260), (175, 335)], np.float32)
    target_corners = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    rgb = np.asarray(load_photograph("coffee"))
    warped = cv2.warpPerspective(
        rgb, cv2.getPerspectiveTransform(source_corners, target_corners), (width, height)
    )
    illumination = np.linspace(1.05, 0.7, width)[:, None] * (1, 0.96, 0.85)
    noisy = warped * illumination + np.random.default_rng(0).normal(14, 7, warped.shape)
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).filter(ImageFilter.BoxBlur(1))


def create_mirrored_copy() -> Image.Image:
    return ImageOps.mirror(load_photograph("rocket")).resize((480, 320))


def create_screenshot() -> Image.Image:
    """A web page with the image in it. Gray bars represent its text."""
    screen = Image.new("RGB", (800, 600), "white")
    draw = ImageDraw.Draw(screen)
    draw.rectangle((0, 0, 800, 52), "#e4e7ec")
    draw.rounded_rectangle((130, 12, 670, 40), 14, "white")
    for index, color in enumerate(("#ee6a5f", "#f5bd4f", "#61c454")):
        draw.circle((28 + 26 * index, 26), 8, color)
    draw.rounded_rectangle((48, 88, 430, 112), 6, "#39414d")
    screen.paste(load_photograph("cat"), (48, 140))
    lengths = iter(np.random.default_rng(0).uniform(0.6, 1, 20))
    for left, tops in ((530, range(144, 440, 28)), (48, range(472, 580, 28))):
        for top in tops:
            right = left + (752 - left) * next(lengths)
            draw.rounded_rectangle((left, top, right, top + 10), 5, "#ccd1d9")
    return screen


def create_unrelated_image() -> Image.Image:
    return load_photograph("handwriting")
