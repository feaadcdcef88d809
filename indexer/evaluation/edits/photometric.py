"""Edits that change pixel values and keep the frame."""

import io

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from indexer.evaluation.edits.graphics import Edit, encode_jpeg, generate_background, scale_size


def blur_image(image: Image.Image, rng: Generator) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(rng.uniform(0.004, 0.012) * max(image.size)))


def add_motion_blur(image: Image.Image, rng: Generator) -> Image.Image:
    length = max(round(rng.uniform(0.015, 0.04) * max(image.size)), 1)
    kernel_size = (length, 1) if rng.random() < 0.5 else (1, length)
    return Image.fromarray(cv2.blur(np.asarray(image), kernel_size))


def sharpen_image(image: Image.Image, rng: Generator) -> Image.Image:
    return image.filter(ImageFilter.UnsharpMask(rng.uniform(1, 5), int(rng.integers(200, 600))))


def pixelate_image(image: Image.Image, rng: Generator) -> Image.Image:
    factor = rng.uniform(44, 110) / max(image.size)
    reduced = image.resize(scale_size(image.size, factor, factor), Image.Resampling.BOX)
    return reduced.resize(image.size, Image.Resampling.NEAREST)


def add_noise(image: Image.Image, rng: Generator) -> Image.Image:
    """Add Gaussian noise, and set up to 8% of the pixels to black or white."""
    pixels = rng.normal(np.asarray(image), rng.uniform(15, 50))
    is_impulse = rng.random(pixels.shape[:2]) < rng.uniform(0, 0.08)
    pixels[is_impulse] = rng.choice([0, 255], (int(is_impulse.sum()), 1))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def compress_image(image: Image.Image, rng: Generator) -> Image.Image:
    return Image.open(io.BytesIO(encode_jpeg(image, int(rng.integers(3, 15))))).convert("RGB")


def change_tone(image: Image.Image, rng: Generator) -> Image.Image:
    """Change the gamma, brightness and contrast, each by a factor of up to 2."""
    gamma, brightness, contrast = (2 ** rng.uniform(-1, 1, 3)).tolist()
    image = image.point([round(255 * (level / 255) ** gamma) for level in range(256)] * 3)
    image = ImageEnhance.Brightness(image).enhance(brightness)
    return ImageEnhance.Contrast(image).enhance(contrast)


def change_colors(image: Image.Image, rng: Generator) -> Image.Image:
    """Rotate the hue, and scale the saturation by 0 to 2."""
    hsv = np.array(image.convert("HSV"))
    hsv[..., 0] += np.uint8(rng.integers(256))
    rotated = Image.frombytes("HSV", image.size, hsv.tobytes()).convert("RGB")
    return ImageEnhance.Color(rotated).enhance(rng.uniform(0, 2))


def posterize_image(image: Image.Image, rng: Generator) -> Image.Image:
    return image.quantize(int(rng.integers(3, 9))).convert("RGB")


def dither_image(image: Image.Image, rng: Generator) -> Image.Image:
    bands = image.split() if rng.random() < 0.5 else [image.convert("L")] * 3
    return Image.merge("RGB", [band.convert("1").convert("L") for band in bands])


def invert_image(image: Image.Image, rng: Generator) -> Image.Image:
    return ImageOps.invert(image)


def blend_with_background(image: Image.Image, rng: Generator) -> Image.Image:
    return Image.blend(image, generate_background(image.size, rng), rng.uniform(0.2, 0.5))


PHOTOMETRIC_EDITS: frozendict[str, Edit] = frozendict(
    blur=blur_image,
    motion_blur=add_motion_blur,
    sharpening=sharpen_image,
    pixelation=pixelate_image,
    noise=add_noise,
    compression=compress_image,
    tone=change_tone,
    colors=change_colors,
    posterization=posterize_image,
    dithering=dither_image,
    inversion=invert_image,
    blend=blend_with_background,
)
