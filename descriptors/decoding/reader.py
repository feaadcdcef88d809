"""Opening an image file and decoding its pages.

Coordinates are continuous, with (0, 0) at the outer corner of the first pixel. A point (x, y) of a
page's `rgb` is (x * width / rgb.shape[1], y * height / rgb.shape[0]) at full size.
"""

import io
import struct
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from descriptors import MAX_PIXELS
from descriptors.decoding.color import InvalidProfileError, convert_to_srgb
from descriptors.decoding.errors import InvalidRegionError, translate_decoder_errors
from descriptors.decoding.formats import TIFF, detect_format, read_header
from descriptors.decoding.geometry import Box, Orientation, fit_size, resample_box
from descriptors.decoding.rasters import read_opacity, read_raster
from descriptors.decoding.tiff import TiffReader

_MIN_BLANK_LEVEL = 232
"""A page with no sample below this level is too faint to extract on a white background."""


class Region(NamedTuple):
    """A rectangle in pixels of the full-size upright image."""

    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True, slots=True)
class Page:
    """Downscaled (H, W, 3) sRGB pixels, and the full size of the page or region they show."""

    rgb: NDArray[np.uint8]
    width: int
    height: int
    alpha: NDArray[np.uint8] | None = None
    """(H, W) opacity, if it was requested and the page has transparency."""


class ImageReader:
    """An open image file, created by `open_image`. Not thread-safe.

    `max_page_pixels` is the pixel count of the largest page. `warnings` lists the parts of the
    file that were ignored; `read_page` can append to it.
    """

    def __init__(self, stream: BinaryIO, max_pixels: int) -> None:
        self._stream = stream
        self._max_pixels = max_pixels
        self._format = detect_format(stream)
        self._tiff: TiffReader | None = None
        self._unloaded_image: Image.Image | None = None
        self.media_type = self._format.media_type
        self.warnings: list[str] = []
        self.has_unread_frames = False
        with translate_decoder_errors(self._format.name):
            if self._format is TIFF:
                self._tiff = TiffReader(stream, max_pixels)
                self.page_count = self._tiff.page_count
                self.max_page_pixels = self._tiff.max_page_pixels
                if self._tiff.has_unmarked_reductions:
                    self._add_warning(
                        "Smaller pages with the same aspect ratio were skipped as thumbnails."
                    )
            else:
                image = self._unloaded_image = read_header(stream, self._format, max_pixels)
                self.page_count = 1
                self.max_page_pixels = image.width * image.height
                if getattr(image, "is_animated", False):
                    self.has_unread_frames = True
                    self._add_warning("The file has several frames; only the first is used.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.close()

    def read_page(
        self,
        number: int,
        side: int | Callable[[int, int], int],
        *,
        region: Region | None = None,
        include_alpha: bool = False,
    ) -> Page:
        """Decode page `number`, counted from 1, or a region of it. Never upscales.

        `side` is the longer side of the result, or a function that computes it from the
        full-size width and height. Transparency is composited on white. Without `include_alpha`,
        content that would be invisible there, such as a white logo, is composited on black.
        """
        if not 1 <= number <= self.page_count:
            raise InvalidRegionError(
                f"There is no page {number}. `page` must be from 1 to {self.page_count}."
            )
        with translate_decoder_errors(self._format.name):
            image, orientation = self._open_page(number)
        width, height = orientation.transform_size(image.size)
        if region is None:
            region = Region(0, 0, width, height)
        else:
            _validate_region(region, width, height)
        output_side = side(region.width, region.height) if callable(side) else side
        output_size = fit_size(region.width, region.height, output_side)
        stored_box = orientation.to_stored_box(Box(*region), width, height)
        max_reduction = max(region.width, region.height) / max(output_size)
        with translate_decoder_errors(self._format.name):
            raster = read_raster(image, self._stream, stored_box, max_reduction)
        if raster.is_corrupt:
            self._add_warning(
                "Part of the pixel data is overwritten with zeros, so the image is damaged."
            )

        # Color conversion and orientation are cheapest after downscaling.
        stored_size = orientation.transform_size(output_size)
        pixels = resample_box(raster.pixels, raster.box, stored_size)
        profile = None if image.mode == "LAB" else image.info.get("icc_profile")
        try:
            rgb = convert_to_srgb(pixels, profile)
        except InvalidProfileError:
            self._add_warning("The ICC color profile is invalid and was ignored.")
            rgb = convert_to_srgb(pixels, None)
        rgb = np.ascontiguousarray(orientation.transform_pixels(rgb))
        if not image.has_transparency_data or not (include_alpha or rgb.min() >= _MIN_BLANK_LEVEL):
            return Page(rgb, region.width, region.height)

        with translate_decoder_errors(self._format.name):
            opacity = read_opacity(image, stored_box, max_reduction)
        alpha = resample_box(opacity.pixels, opacity.box, stored_size)
        alpha = np.ascontiguousarray(orientation.transform_pixels(alpha))
        if include_alpha:
            return Page(rgb, region.width, region.height, alpha if alpha.min() < 255 else None)
        if alpha.any():
            rgb = rgb - np.minimum(rgb, 255 - alpha[..., None])
        return Page(rgb, region.width, region.height)

    def _open_page(self, number: int) -> tuple[Image.Image, Orientation]:
        if self._tiff:
            return self._tiff.decode_page(number), Orientation()
        # A Pillow image can be loaded at only one size, so later calls reopen the file.
        image = self._unloaded_image or read_header(self._stream, self._format, self._max_pixels)
        self._unloaded_image = None
        try:
            # PNG's override of getexif decodes the image to find EXIF data after the pixels.
            exif = Image.Image.getexif(image)
            return image, Orientation.from_exif(exif.get(ExifTags.Base.Orientation))
        except SyntaxError, ValueError, TypeError, struct.error:
            self._add_warning("The EXIF data is damaged, so its orientation was ignored.")
            return image, Orientation()

    def _add_warning(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)


def _validate_region(region: Region, image_width: int, image_height: int) -> None:
    x, y, width, height = region
    if not (0 <= x < x + width <= image_width and 0 <= y < y + height <= image_height):
        raise InvalidRegionError(
            f"The region {x},{y},{width},{height} is empty or extends outside the image. "
            f"Give x,y,width,height within {image_width} x {image_height} pixels."
        )


def open_image(source: bytes | Path, *, max_pixels: int = MAX_PIXELS) -> ImageReader:
    """Parse a file's headers. Raises ImageError if it is not an image or exceeds a limit.

    Damaged pixel data is detected only by `read_page`. An unreadable path raises OSError.
    """
    with ExitStack() as on_failure:
        stream = source.open("rb") if isinstance(source, Path) else io.BytesIO(source)
        on_failure.enter_context(stream)
        reader = ImageReader(stream, max_pixels)
        on_failure.pop_all()
    return reader
