"""Conversion of grayscale, RGB, CMYK and Lab pixels to sRGB, using ICC profiles."""

import io
from functools import cache, lru_cache

import cv2
import numpy as np
from PIL import Image, ImageCms

from descriptors.decoding.geometry import Pixels

_MODE_BY_CHANNEL_COUNT = {1: "L", 3: "RGB", 4: "CMYK"}
_MAX_PROFILE_BYTES = 8 << 20  # Printer profiles reach 3 MB. Bounds the transform cache's memory.
_PROFILE_COLOR_SPACE = slice(16, 20)


class InvalidProfileError(Exception):
    """The ICC profile is damaged or does not match the image's color space."""


def convert_to_srgb(pixels: Pixels, profile: bytes | None) -> Pixels:
    """Convert (H, W) grayscale, (H, W, 3) RGB or (H, W, 4) CMYK to (H, W, 3) sRGB."""
    if profile and not (isinstance(profile, bytes) and len(profile) <= _MAX_PROFILE_BYTES):
        raise InvalidProfileError(f"the profile must be at most {_MAX_PROFILE_BYTES} raw bytes")
    # Editors keep the RGB profile when they convert an image to grayscale.
    if pixels.ndim == 2 and (not profile or profile[_PROFILE_COLOR_SPACE] == b"RGB "):
        pixels = np.asarray(cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB), np.uint8)
    mode = _MODE_BY_CHANNEL_COUNT[pixels.shape[2] if pixels.ndim == 3 else 1]
    transform = _build_profile_transform(profile, mode) if profile else None
    if transform is None and mode == "RGB":
        return pixels
    image = Image.frombytes(mode, (pixels.shape[1], pixels.shape[0]), pixels.tobytes())
    return np.array(transform.apply(image) if transform else image.convert("RGB"))


def convert_lab_to_srgb(image: Image.Image) -> Image.Image:
    return _build_lab_transform().apply(image)


@cache
def _build_lab_transform() -> ImageCms.ImageCmsTransform:
    lab, srgb = ImageCms.createProfile("LAB"), ImageCms.createProfile("sRGB")
    return ImageCms.buildTransform(lab, srgb, "LAB", "RGB")


@lru_cache(maxsize=16)
def _build_profile_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return the transform to sRGB, or None if `profile` is equivalent to sRGB, as many are."""
    try:
        transform = ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
        )
    except (OSError, ValueError, ImageCms.PyCMSError) as error:
        raise InvalidProfileError(f"the profile cannot be applied to mode {mode}") from error
    if mode != "RGB":
        return transform
    test_colors = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    transformed_colors = np.asarray(transform.apply(Image.fromarray(test_colors)))
    return transform if cv2.absdiff(test_colors, transformed_colors).max() > 2 else None
