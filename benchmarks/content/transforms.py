"""Transformations that preserve content."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import cv2
import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from benchmarks.content.graphics import Rng
from indexer.matching.content.geometry import create_scaling, create_translation
from indexer.matching.content.models import Homography

_FILTERS = (Image.Resampling.LANCZOS, Image.Resampling.BICUBIC, Image.Resampling.BILINEAR)


@dataclass(frozen=True, slots=True)
class Copy:
    image: Image.Image
    homography: Homography = field(default_factory=lambda: np.eye(3))
    """From the source to `image`."""
    inverted: bool = False


type Transform = Callable[[Image.Image, Rng], Copy]


def reencode_image(image: Image.Image, image_format: str = "JPEG", **options: int) -> Image.Image:
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return Image.open(buffer).convert("RGB")


def compress_image(image: Image.Image, rng: Rng, *, image_format: str, low: int, high: int) -> Copy:
    return Copy(reencode_image(image, image_format, quality=int(rng.integers(low, high + 1))))


def resize_image(image: Image.Image, rng: Rng, *, low: float, high: float) -> Copy:
    factor = max(rng.uniform(low, high), 64 / max(image.size))
    size = round(image.width * factor), round(image.height * factor)
    resized = image.resize(size, _FILTERS[rng.integers(len(_FILTERS))])
    return Copy(_save_as_jpeg(resized, rng), create_scaling(image.size, size))


def resize_with_aliasing(image: Image.Image, rng: Rng) -> Copy:
    factor = rng.uniform(0.4, 0.9)
    size = round(image.width * factor), round(image.height * factor)
    resized = Image.fromarray(cv2.resize(np.asarray(image), size))
    return Copy(_save_as_jpeg(resized, rng), create_scaling(image.size, size))


def sharpen_image(image: Image.Image, rng: Rng) -> Copy:
    unsharp = ImageFilter.UnsharpMask(rng.uniform(1, 2.5), int(rng.integers(60, 160)))
    kernel = unsharp if rng.random() < 0.7 else ImageFilter.SHARPEN()
    return Copy(_save_as_jpeg(image.filter(kernel), rng))


def change_brightness(image: Image.Image, rng: Rng) -> Copy:
    return Copy(_save_as_jpeg(ImageEnhance.Brightness(image).enhance(rng.uniform(0.6, 1.4)), rng))


def change_contrast(image: Image.Image, rng: Rng) -> Copy:
    return Copy(_save_as_jpeg(ImageEnhance.Contrast(image).enhance(rng.uniform(0.6, 1.4)), rng))


def change_gamma(image: Image.Image, rng: Rng) -> Copy:
    curve = np.rint(255 * (np.arange(256) / 255) ** (1.7 ** rng.uniform(-1, 1)))
    return Copy(_save_as_jpeg(image.point(curve.astype(int).tolist() * 3), rng))


def convert_to_gray(image: Image.Image, rng: Rng) -> Copy:
    weights = (0.2126, 0.7152, 0.0722, 0) if rng.random() < 0.3 else None
    return Copy(_save_as_jpeg(image.convert("L", weights), rng))


def convert_to_gif(image: Image.Image, rng: Rng) -> Copy:
    palette = image.quantize(256)
    # Dithering with a partly empty palette scatters black pixels.
    if rng.random() < 0.5 and len(palette.getcolors() or ()) == 256:
        image = image.quantize(palette=palette)
    return Copy(reencode_image(image, "GIF"))


def crop_image(image: Image.Image, rng: Rng) -> Copy:
    left, top, right, bottom = (rng.uniform(0, 0.2, 4) * (image.size * 2)).astype(int).tolist()
    cropped = ImageOps.crop(image, (left, top, right, bottom))
    return Copy(_save_as_jpeg(cropped, rng), create_translation(-left, -top))


def add_border(image: Image.Image, rng: Rng) -> Copy:
    x, y = (rng.integers(10, 80, 2) * rng.permutation([1, int(rng.integers(2))])).tolist()
    padded = ImageOps.expand(image, (x, y), "black" if rng.random() < 0.5 else "white")
    copy = resize_image(padded, rng, low=0.7, high=1.0)
    return Copy(copy.image, copy.homography @ create_translation(x, y))


def transpose_image(image: Image.Image, rng: Rng) -> Copy:
    transposed = _save_as_jpeg(image.transpose(Image.Transpose.TRANSPOSE), rng)
    return Copy(transposed, np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, 1]]))


def rotate_image(image: Image.Image, rng: Rng) -> Copy:
    affine = cv2.getRotationMatrix2D((image.width / 2, image.height / 2), rng.uniform(-20, 20), 1)
    rotated = Image.fromarray(cv2.warpAffine(np.asarray(image), affine, image.size))
    return Copy(_save_as_jpeg(rotated, rng), np.vstack([affine, [0, 0, 1]]))


def invert_image(image: Image.Image, rng: Rng) -> Copy:
    return Copy(_save_as_jpeg(ImageOps.invert(image), rng), inverted=True)


def _save_as_jpeg(image: Image.Image, rng: Rng) -> Image.Image:
    return reencode_image(image, quality=int(rng.integers(60, 96)))


TRANSFORMS: dict[str, Transform] = {
    "jpeg_60_95": partial(compress_image, image_format="JPEG", low=60, high=95),
    "jpeg_20_30": partial(compress_image, image_format="JPEG", low=20, high=30),
    "jpeg_10_19": partial(compress_image, image_format="JPEG", low=10, high=19),
    "webp": partial(compress_image, image_format="WEBP", low=30, high=90),
    "gif": convert_to_gif,
    "reduction": partial(resize_image, low=0.5, high=0.95),
    "aliased_reduction": resize_with_aliasing,
    "thumbnail": partial(resize_image, low=0.15, high=0.4),
    "enlargement": partial(resize_image, low=1.1, high=2.0),
    "sharpening": sharpen_image,
    "brightness": change_brightness,
    "contrast": change_contrast,
    "gamma": change_gamma,
    "grayscale": convert_to_gray,
    "crop": crop_image,
    "border": add_border,
    "transposition": transpose_image,
    "rotation": rotate_image,
    "inversion": invert_image,
}
