"""Format detection by file signature, and header parsing with size limits."""

import re
import threading
import warnings
from collections.abc import Callable
from typing import BinaryIO, NamedTuple

from PIL import (
    AvifImagePlugin,
    BmpImagePlugin,
    ExifTags,
    GifImagePlugin,
    Image,
    Jpeg2KImagePlugin,
    JpegImagePlugin,
    PngImagePlugin,
    PpmImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)
from PIL.ImageFile import ImageFile

# Loads large shared libraries that most processes never need.
lazy from pillow_heif import HeifImageFile

from descriptors.decoding.errors import ImageTooLargeError, UnsupportedFormatError

MAX_SIDE = 1_000_000
"""Each row has a memory overhead, so the pixel limit alone does not bound memory."""

# Pillow's pixel limit is global to the process. `read_header` applies the caller's instead.
Image.MAX_IMAGE_PIXELS = None
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
_pillow_limit_lock = threading.Lock()
# Image generators store workflows of several MB in one chunk. The limit on all chunks remains.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY
_MAX_HEIF_HEADER_BYTES = 1 << 20


class ImageFormat(NamedTuple):
    name: str
    media_type: str
    signature: bytes
    """A regular expression that matches the start of the file."""
    open_stream: Callable[[BinaryIO], ImageFile]


def _open_heif(stream: BinaryIO) -> ImageFile:
    # libheif applies the `irot` and `imir` properties, and the plugin therefore resets the EXIF
    # orientation. Some writers set only the latter.
    has_transform = re.search(rb"\0\0\0\x09i(rot|mir)", stream.read(_MAX_HEIF_HEADER_BYTES))
    stream.seek(0)
    image = HeifImageFile(stream)
    if not has_transform and (orientation := image.info.get("original_orientation")):
        image.getexif()[ExifTags.Base.Orientation] = orientation
    return image


TIFF = ImageFormat("TIFF", "image/tiff", rb"II[*+]\0|MM\0[*+]", TiffImagePlugin.TiffImageFile)
_FORMATS = (
    ImageFormat("JPEG", "image/jpeg", rb"\xff\xd8\xff", JpegImagePlugin.JpegImageFile),
    ImageFormat("WebP", "image/webp", rb"RIFF....WEBP", WebPImagePlugin.WebPImageFile),
    ImageFormat("PNG", "image/png", rb"\x89PNG", PngImagePlugin.PngImageFile),
    TIFF,
    ImageFormat("GIF", "image/gif", rb"GIF8[79]a", GifImagePlugin.GifImageFile),
    ImageFormat("BMP", "image/bmp", rb"BM.{13}\0\0\0", BmpImagePlugin.BmpImageFile),
    ImageFormat(
        "AVIF", "image/avif", rb"....ftyp(....){0,8}avi[fs]", AvifImagePlugin.AvifImageFile
    ),
    ImageFormat("HEIC", "image/heic", rb"....ftyp(he[iv][cxms]|m[is]f1)", _open_heif),
    ImageFormat(
        "JPEG 2000",
        "image/jp2",
        rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
        Jpeg2KImagePlugin.Jpeg2KImageFile,
    ),
    ImageFormat("PNM", "image/x-portable-anymap", rb"P[1-6]\s+[#\d]", PpmImagePlugin.PpmImageFile),
)

CAMERA_RAW_MESSAGE = "The file is a camera raw file. Export it as JPEG or TIFF."
_UNSUPPORTED_FORMAT_MESSAGES = {
    rb"\Z": "The file is empty. Copy it again from its source.",
    rb"II\*\0\x10\0\0\0CR\x02\0|IIR[OS]|IIU\0|FUJIFILM|....ftypcrx ": CAMERA_RAW_MESSAGE,
    rb"%PDF": "The file is a PDF document. Export its pages as images.",
    rb"8BPS": "The file is a Photoshop document. Export it as PNG or TIFF.",
    rb"PK\x03\x04": "The file is a zip archive or a document. Submit an archive as a batch.",
    rb"....ftyp(qt  |isom|mp4)|RIFF....AVI ": "The file is a video. Export a frame as an image.",
    rb"\s*<": "The file is a web page, an SVG drawing or other markup. Save the image itself "
    "as JPEG or PNG.",
}


def detect_format(stream: BinaryIO) -> ImageFormat:
    """Return the format that matches the file's signature, or raise UnsupportedFormatError."""
    header = stream.read(64)
    for signature, message in _UNSUPPORTED_FORMAT_MESSAGES.items():
        if re.match(signature, header, re.DOTALL):
            raise UnsupportedFormatError(message)
    for image_format in _FORMATS:
        if re.match(image_format.signature, header, re.DOTALL):
            return image_format
    names = ", ".join(image_format.name for image_format in _FORMATS)
    raise UnsupportedFormatError(
        f"The file is not an image in a supported format. Use one of {names}."
    )


def read_header(stream: BinaryIO, image_format: ImageFormat, max_pixels: int) -> ImageFile:
    """Open the image and validate its size, without decoding pixels."""
    stream.seek(0)
    # GIF, animated PNG and WebP allocate their canvas while opening, unless Pillow's own check
    # stops them. That check raises at twice MAX_IMAGE_PIXELS.
    with _pillow_limit_lock:
        Image.MAX_IMAGE_PIXELS = (max_pixels + 1) // 2
        try:
            image = image_format.open_stream(stream)
        except Image.DecompressionBombError as error:
            raise _create_size_error("The image", max_pixels) from error
        finally:
            Image.MAX_IMAGE_PIXELS = None
    validate_size(*image.size, max_pixels)
    return image


def validate_size(width: int, height: int, max_pixels: int) -> None:
    if width * height > max_pixels or max(width, height) > MAX_SIDE:
        raise _create_size_error(f"The image of {width:,} x {height:,} pixels", max_pixels)


def _create_size_error(subject: str, max_pixels: int) -> ImageTooLargeError:
    return ImageTooLargeError(
        f"{subject} exceeds the limit of {max_pixels:,} pixels, or {MAX_SIDE:,} per side. "
        "Downscale it, or raise the pixel limit."
    )
