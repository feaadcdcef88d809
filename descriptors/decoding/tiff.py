"""Listing and decoding the pages of a TIFF file, without its thumbnails, masks and pyramids."""

import io
import struct
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import ImageFileDirectory_v2
lazy import tifffile

from descriptors.decoding.bit_depth import (
    convert_to_8_bit,
    decode_high_bit_depth,
    is_16_bit_color,
    uses_at_most_14_bits,
)
from descriptors.decoding.errors import ImageTooLargeError, UnsupportedFormatError
from descriptors.decoding.formats import CAMERA_RAW_MESSAGE, TIFF, read_header, validate_size
from descriptors.decoding.geometry import Orientation

MAX_PAGES = 500
MAX_TOTAL_PIXELS_FACTOR = 20
"""The pixel limit of all pages together, as a multiple of `max_pixels`."""

_Tag = ExifTags.Base
_IMAGE_DEPTH_TAG = 32_997
_FIRST_PRIVATE_TAG = 32_768
_MAX_DIRECTORIES = 8 * MAX_PAGES
_MAX_TAGS = 500
_MAX_THUMBNAIL_SIDE = 256


class _Directory(NamedTuple):
    """The fields of an image file directory (IFD) that determine whether it is a page."""

    offset: int
    width: int
    height: int
    is_reduced: bool
    is_mask: bool
    is_tiled: bool

    @property
    def pixel_count(self) -> int:
        return self.width * self.height

    def is_reduction_of(self, full: _Directory) -> bool:
        """Detect the unmarked pyramid levels and thumbnails of slide scanners and some editors."""
        aspect_error = abs(self.width * full.height - self.height * full.width)
        if aspect_error > max(full.width, full.height):
            return False
        if full.is_tiled:
            return 2 * self.width <= full.width + 1
        return max(self.width, self.height) <= _MAX_THUMBNAIL_SIDE and 4 * self.width <= full.width


class _HeaderPatchedStream:
    """A stream with a replaced file header, which makes any directory appear to be the first."""

    def __init__(self, stream: BinaryIO, header: bytes) -> None:
        self._stream = stream
        self._header = header

    def read(self, size: int = -1) -> bytes:
        start = self._stream.tell()
        data = self._stream.read(size)
        patch = self._header[start : start + len(data)]
        return patch + data[len(patch) :]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class TiffReader:
    """Lists pages and enforces the limits from the directories alone, before any decoding."""

    def __init__(self, stream: BinaryIO, max_pixels: int) -> None:
        self._stream = stream
        self._max_pixels = max_pixels
        self._file_size = stream.seek(0, io.SEEK_END)
        stream.seek(0)
        header = stream.read(16)
        self._layout = _detect_layout(header)
        self._header = header if self._layout.is_bigtiff else header[:8]

        images = [directory for directory in self._iterate_directories() if not directory.is_mask]
        if not images:
            raise ValueError("no directory contains an image")
        largest = max(images, key=lambda image: image.pixel_count)
        unmarked = [image for image in images if not image.is_reduced] or [largest]
        pages = [image for image in unmarked if not image.is_reduction_of(largest)] or [largest]
        for page in pages:
            validate_size(page.width, page.height, max_pixels)
        total_pixels = sum(page.pixel_count for page in pages)
        if len(pages) > MAX_PAGES or total_pixels > MAX_TOTAL_PIXELS_FACTOR * max_pixels:
            raise self._create_page_limit_error()

        self._page_offsets = [page.offset for page in pages]
        self.page_count = len(pages)
        self.max_page_pixels = max(page.pixel_count for page in pages)
        self.has_unmarked_reductions = len(unmarked) > len(pages)

    def decode_page(self, number: int) -> Image.Image:
        """Return page `number` upright: Pillow and OpenCV apply a TIFF's orientation tag."""
        offset = self._page_offsets[number - 1]
        header = self._header[: -self._layout.offsetsize]
        header += struct.pack(self._layout.offsetformat, offset)
        try:
            image = read_header(self._patch_header(header), TIFF, self._max_pixels)
        except SyntaxError:  # Pillow has no mode for floating-point or 32-bit color.
            return self._decode_high_bit_depth(header, offset)
        is_16_bit = is_16_bit_color(image)
        image.load()
        if is_16_bit and uses_at_most_14_bits(image):
            return self._decode_high_bit_depth(header, offset)
        return image

    def _patch_header(self, header: bytes) -> BinaryIO:
        return cast(BinaryIO, _HeaderPatchedStream(self._stream, header))

    def _decode_high_bit_depth(self, header: bytes, offset: int) -> Image.Image:
        tags = self._read_tags(offset)
        channel_count = tags.get(_Tag.SamplesPerPixel, 1)
        if channel_count > 4:
            raise ValueError(f"SamplesPerPixel must be at most 4, got {channel_count}")
        is_planar = tags.get(_Tag.PlanarConfiguration) == tifffile.PLANARCONFIG.SEPARATE
        if is_planar and channel_count > 1:
            image = self._decode_planar(header, tags)
        else:
            self._content[: len(header)] = header
            image = decode_high_bit_depth(self._content, has_alpha=_has_alpha(tags))
        image.info["icc_profile"] = tags.get(_Tag.InterColorProfile)
        return image

    def _decode_planar(self, header: bytes, tags: ImageFileDirectory_v2) -> Image.Image:
        """Decode planar high-bit-depth color, for which OpenCV returns wrong pixels."""
        if (image_depth := tags.get(_IMAGE_DEPTH_TAG, 1)) != 1:
            raise ValueError(f"ImageDepth must be 1, got {image_depth}")
        self._stream.seek(0)
        with tifffile.TiffFile(self._patch_header(header)) as file:
            samples = np.moveaxis(file.pages.first.asarray(maxworkers=1), 0, 2)
        image = convert_to_8_bit(samples, has_alpha=_has_alpha(tags))
        orientation = Orientation.from_exif(tags.get(_Tag.Orientation))
        return Image.fromarray(orientation.transform_pixels(np.asarray(image)))

    @cached_property
    def _content(self) -> bytearray:
        self._stream.seek(0)
        return bytearray(self._stream.read())

    # TiffFile.pages cannot replace this traversal. It only logs a truncated directory chain or
    # tag value, so a truncated file would silently lose pages. It also loads tag values while it
    # parses a directory, before the limits on tag count and total value size could be checked.
    def _iterate_directories(self) -> Iterator[_Directory]:
        pending_offsets = deque([ImageFileDirectory_v2(self._header).next])
        visited_offsets = {0}
        while pending_offsets:
            offset = pending_offsets.popleft()
            if offset in visited_offsets:
                continue
            visited_offsets.add(offset)
            if len(visited_offsets) + len(pending_offsets) > _MAX_DIRECTORIES:
                raise self._create_page_limit_error()
            tags = self._read_tags(offset)
            pending_offsets.append(tags.next)
            subfile_type = tags.get(_Tag.NewSubfileType, 0)
            if tags.get(_Tag.SubfileType) == tifffile.OFILETYPE.REDUCEDIMAGE:
                subfile_type |= tifffile.FILETYPE.REDUCEDIMAGE.value
            is_reduced = bool(subfile_type & tifffile.FILETYPE.REDUCEDIMAGE.value)
            is_mask = bool(subfile_type & tifffile.FILETYPE.MASK.value)
            if is_reduced:  # A leading thumbnail has the full-size image as a SubIFD.
                pending_offsets.extendleft(reversed(tags.get(_Tag.SubIFDs, ())))
            photometric = tags.get(_Tag.PhotometricInterpretation)
            if photometric in (tifffile.PHOTOMETRIC.CFA, tifffile.PHOTOMETRIC.LINEAR_RAW):
                raise UnsupportedFormatError(CAMERA_RAW_MESSAGE)
            if _Tag.ImageWidth in tags:
                tile_size = tags.get(_Tag.TileWidth, 0), tags.get(_Tag.TileLength, 0)
                validate_size(*tile_size, self._max_pixels)
                width, height = int(tags[_Tag.ImageWidth]), int(tags[_Tag.ImageLength])
                yield _Directory(offset, width, height, is_reduced, is_mask, all(tile_size))

    def _read_tags(self, offset: int) -> ImageFileDirectory_v2:
        self._validate_directory(offset)
        self._stream.seek(offset)
        tags = ImageFileDirectory_v2(self._header)
        tags.load(self._stream)
        return tags

    def _validate_directory(self, offset: int) -> None:
        """Reject truncated values (Pillow skips them) and overlapping ones (libtiff loads all)."""
        layout = self._layout
        self._stream.seek(min(offset, self._file_size))
        (tag_count,) = self._read_struct(layout.tagnoformat)
        if tag_count > _MAX_TAGS:
            raise ValueError(f"a directory has {tag_count} tags; the limit is {_MAX_TAGS}")
        total_size = 0
        for _ in range(tag_count):
            tag, data_type, value_count, value_field = self._read_struct(layout.tagheaderformat)
            (value_offset,) = struct.unpack(layout.offsetformat, value_field)
            value_format = tifffile.TIFF.DATA_FORMATS.get(data_type, "")
            size = value_count * struct.calcsize(value_format)
            is_inline = size <= layout.offsetsize
            if is_inline or value_offset + size <= self._file_size:
                total_size += size
                if total_size > 2 * self._file_size:
                    raise ValueError(f"the tag values of the directory at offset {offset} overlap")
            elif tag < _FIRST_PRIVATE_TAG or tag == _Tag.InterColorProfile:
                raise ValueError(f"the value of tag {tag} extends past the end of the file")
        self._read_struct(layout.offsetformat)  # The offset of the next directory.

    def _read_struct(self, struct_format: str) -> tuple[Any, ...]:
        size = struct.calcsize(struct_format)
        data = self._stream.read(size)
        if len(data) < size:
            raise ValueError("a directory extends past the end of the file")
        return struct.unpack(struct_format, data)

    def _create_page_limit_error(self) -> ImageTooLargeError:
        return ImageTooLargeError(
            f"The TIFF file exceeds the limit of {MAX_PAGES} pages, or "
            f"{MAX_TOTAL_PIXELS_FACTOR * self._max_pixels:,} pixels in total. "
            "Split it into several files."
        )


def _has_alpha(tags: ImageFileDirectory_v2) -> bool:
    """An extra sample that is declared unspecified, such as infrared, is not opacity."""
    return tifffile.EXTRASAMPLE.UNSPECIFIED not in tags.get(_Tag.ExtraSamples, ())[:1]


def _detect_layout(header: bytes) -> tifffile.TiffFormat:
    """Return the struct formats for the byte order and offset size that `header` declares."""
    is_little_endian = header[:2] == b"II"
    if b"+" in header[2:4]:
        return tifffile.TIFF.BIG_LE if is_little_endian else tifffile.TIFF.BIG_BE
    return tifffile.TIFF.CLASSIC_LE if is_little_endian else tifffile.TIFF.CLASSIC_BE
