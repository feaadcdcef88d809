"""The only image decoder: converts a file in any supported format to upright 8-bit sRGB pixels."""

from descriptors.decoding.errors import (
    DamagedImageError,
    ImageError,
    ImageTooLargeError,
    InvalidRegionError,
    UnsupportedFormatError,
)
from descriptors.decoding.geometry import downscale_image
from descriptors.decoding.preview import PREVIEW_SIDE, encode_preview
from descriptors.decoding.reader import ImageReader, Page, Region, open_image
from descriptors.decoding.tiff import MAX_PAGES

__all__ = [
    "MAX_PAGES",
    "PREVIEW_SIDE",
    "DamagedImageError",
    "ImageError",
    "ImageReader",
    "ImageTooLargeError",
    "InvalidRegionError",
    "Page",
    "Region",
    "UnsupportedFormatError",
    "downscale_image",
    "encode_preview",
    "open_image",
]
