"""Decoding at the lowest sufficient resolution, to opaque 8-bit grayscale, RGB or CMYK."""

import io
import math
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PpmImagePlugin import PpmImageFile

from descriptors.decoding.bit_depth import (
    SampleScale,
    decode_high_bit_depth,
    estimate_sample_scale,
    is_16_bit_color,
    uses_at_most_14_bits,
)
from descriptors.decoding.color import convert_lab_to_srgb
from descriptors.decoding.geometry import Box, Pixels
from descriptors.decoding.jpeg_integrity import has_zeroed_data, terminate_jpeg

type _StripConverter = Callable[[Image.Image], Image.Image]

_STRIP_PIXELS = 1 << 20
_JPEG_FLAGS_BY_REDUCTION = {
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
    1: cv2.IMREAD_GRAYSCALE,
}


class Raster(NamedTuple):
    """Decoded pixels, and the requested box in their coordinates."""

    pixels: Pixels
    box: Box
    is_corrupt: bool = False


def read_raster(image: Image.Image, stream: BinaryIO, box: Box, max_reduction: float) -> Raster:
    """Decode `box` of an image just opened from `stream`, downscaled by at most `max_reduction`."""
    if image.format == "JPEG":
        return _read_jpeg(image, stream, box, max_reduction)
    if image.format == "WEBP" and image.mode == "RGB" and not getattr(image, "is_animated", False):
        pixels = _decode_with_opencv(_read_content(stream), cv2.IMREAD_COLOR_RGB)
        if pixels is not None:
            return Raster(pixels, box)
    if isinstance(image, Jpeg2KImageFile):
        return _read_jpeg_2000(image, stream, box, max_reduction)
    if isinstance(image, PpmImageFile) and (max_value := _get_pnm_max_value(image)) > 255:
        # Pillow decodes these one sample at a time, in Python. Encoders declare 65,535 for any
        # bit depth, so that value does not give the scale.
        scale = SampleScale(0, 256 / (max_value + 1)) if max_value < 65_535 else None
        image = decode_high_bit_depth(_read_content(stream), scale)
    elif is_16_bit_color(image) and uses_at_most_14_bits(image):
        image = decode_high_bit_depth(_read_content(stream))
    return _read_in_strips(image, box, max_reduction)


def read_opacity(image: Image.Image, box: Box, max_reduction: float) -> Raster:
    """Like `read_raster`, for the alpha channel of an image that has transparency data."""
    return _read_in_strips(
        image, box, max_reduction, lambda strip: strip.convert("RGBA").getchannel("A")
    )


def _get_pnm_max_value(image: PpmImageFile) -> int:
    """Return the header's maxval, or 0 if Pillow has a fast decoder and has discarded it."""
    tile = image.tile[0]
    return int(tile.args[-1]) if tile.codec_name != "raw" and isinstance(tile.args, tuple) else 0


def _read_content(stream: BinaryIO) -> bytes:
    stream.seek(0)
    return stream.read()


def _decode_with_opencv(content: bytes, flags: int) -> Pixels | None:
    """Decode directly into an array, which avoids Pillow's two copies. Returns None on failure."""
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags | cv2.IMREAD_IGNORE_ORIENTATION)
    return None if pixels is None else np.asarray(pixels, np.uint8)


def _read_jpeg(image: Image.Image, stream: BinaryIO, box: Box, max_reduction: float) -> Raster:
    scan_start = stream.tell()
    is_progressive = bool(image.info.get("progressive"))
    content = terminate_jpeg(_read_content(stream), scan_start, is_progressive=is_progressive)
    raster = _decode_jpeg(image, content, box, max_reduction)
    is_corrupt = has_zeroed_data(content, scan_start, is_progressive=is_progressive)
    return raster._replace(is_corrupt=is_corrupt)


def _decode_jpeg(image: Image.Image, content: bytes, box: Box, max_reduction: float) -> Raster:
    reduction_limit = max(1, min(max_reduction, *image.size))
    reduction = max(factor for factor in _JPEG_FLAGS_BY_REDUCTION if factor <= reduction_limit)
    if image.mode != "CMYK":
        color_flag = cv2.IMREAD_COLOR_RGB if image.mode == "RGB" else 0
        pixels = _decode_with_opencv(content, _JPEG_FLAGS_BY_REDUCTION[reduction] | color_flag)
        expected_shape = math.ceil(image.height / reduction), math.ceil(image.width / reduction)
        if pixels is not None and pixels.shape[:2] == expected_shape:
            return Raster(pixels, box.downscale_by(reduction))
    image = JpegImageFile(io.BytesIO(content))
    full_width = image.width
    draft = image.draft(None, (full_width // reduction, image.height // reduction))
    reduction = round(full_width / draft[1][2]) if draft else 1
    return _read_in_strips(image, box.downscale_by(reduction), max_reduction / reduction)


def _read_jpeg_2000(
    image: Jpeg2KImageFile, stream: BinaryIO, box: Box, max_reduction: float
) -> Raster:
    # Wavelet levels alias, so decode one level larger than needed. Pillow rounds a level's size
    # to nearest while the format rounds up, and it can decode only levels where both agree.
    for level in range(min(int(math.log2(max_reduction)) - 1, 5), 0, -1):
        reduction = 1 << level
        if any(0 < side % reduction < reduction / 2 for side in image.size):
            continue
        stream.seek(0)
        reduced_image = Jpeg2KImageFile(stream)
        reduced_image.reduce = level
        try:
            reduced_image.load()
        except OSError:  # The file has fewer levels.
            continue
        # A reduced pixel is centered on the first full-size pixel that it covers.
        offset = (1 - 1 / reduction) / 2
        reduced_box = box.downscale_by(reduction).translate_by(offset, offset)
        return _read_in_strips(reduced_image, reduced_box, max_reduction / reduction)
    return _read_in_strips(image, box, max_reduction)


def _read_in_strips(
    image: Image.Image, box: Box, max_reduction: float, convert_strip: _StripConverter | None = None
) -> Raster:
    """Convert and downscale one strip of rows at a time, to avoid a second full-size copy."""
    image.load()
    reduction = max(1, int(max_reduction / 2))
    left, top = min(int(box.x), image.width - 1), min(int(box.y), image.height - 1)
    right = min(math.ceil(box.x + box.width), image.width)
    bottom = min(math.ceil(box.y + box.height), image.height)
    convert_strip = convert_strip or _create_strip_converter(image)
    strips = _iterate_strips(image, (left, top, right, bottom), row_multiple=reduction)
    reduced_strips = [np.asarray(convert_strip(strip).reduce(reduction)) for strip in strips]
    reduced_box = box.translate_by(-left, -top).downscale_by(reduction)
    return Raster(np.concatenate(reduced_strips), reduced_box)


def _iterate_strips(
    image: Image.Image, bounds: tuple[int, int, int, int], row_multiple: int = 1
) -> Iterator[Image.Image]:
    left, top, right, bottom = bounds
    row_count = row_multiple * max(1, _STRIP_PIXELS // (row_multiple * (right - left)))
    for row in range(top, bottom, row_count):
        yield image.crop((left, row, right, min(row + row_count, bottom)))


def _create_strip_converter(image: Image.Image) -> _StripConverter:
    """Return a function that converts a strip of `image` to mode L, RGB or CMYK."""
    if image.mode == "LAB":
        return convert_lab_to_srgb
    if image.mode == "F" or image.mode.startswith("I"):
        return _create_high_bit_depth_converter(image)
    mode = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")

    def composite_over_white(strip: Image.Image) -> Image.Image:
        strip = strip.convert(mode + "A")
        background = Image.new(mode, strip.size, "white")
        background.paste(strip, mask=strip)
        return background

    if image.has_transparency_data:
        return composite_over_white
    return lambda strip: strip if strip.mode == mode else strip.convert(mode)


def _create_high_bit_depth_converter(image: Image.Image) -> _StripConverter:
    """Return a function that converts a strip of high-bit-depth grayscale to mode L."""
    # The scale is estimated from the whole page, so a region has the same values as in the page.
    page_strips = _iterate_strips(image, (0, 0, *image.size))
    scale = estimate_sample_scale(np.asarray(strip) for strip in page_strips)
    transparent_value = image.info.get("transparency")
    # Pillow applies TIFF's WhiteIsZero only to samples of up to 8 bits.
    is_inverted = getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0

    def convert_strip(strip: Image.Image) -> Image.Image:
        samples = np.asarray(strip)
        gray = scale.quantize_samples(samples)
        if transparent_value is not None:
            gray[samples == transparent_value] = 255
        return Image.fromarray(255 - gray if is_inverted else gray)

    return convert_strip
