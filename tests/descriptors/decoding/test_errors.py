"""An invalid file raises an ImageError that gives the cause, and never another exception."""

import io
import pickle
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from descriptors.decoding import (
    MAX_PAGES,
    DamagedImageError,
    ImageError,
    ImageTooLargeError,
    UnsupportedFormatError,
    open_image,
)
from tests.support.images import generate_image

FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "GIF", "BMP", "JPEG2000", "PPM"]
RGB = generate_image(0, 96, 64)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore:Image size")


def encode_test_image(format, **options):
    buffer = io.BytesIO()
    Image.fromarray(RGB).save(buffer, format, **options)
    return buffer.getvalue()


def read_all_pages(content):
    with open_image(content, max_pixels=1_000_000) as reader:
        return [reader.read_page(index + 1, 40) for index in range(reader.page_count)]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"", "empty"),
        (b"\n<html><body>404</body></html>", "web page"),
        (b"%PDF-1.7", "PDF"),
        (b"\0\0\0\x14ftypqt  ", "video"),
        (b"II*\0\x10\0\0\0CR\x02\0", "raw"),
        (b"%!PS-Adobe-3.0 EPSF-3.0", "not an image"),
        (b"BMW parts, a price list for the year", "not an image"),
    ],
)
def test_unsupported_format_error_names_file_type(content, expected_message):
    with pytest.raises(UnsupportedFormatError, match=expected_message) as raised:
        open_image(content)

    unpickled = pickle.loads(pickle.dumps(raised.value))
    assert (unpickled.code, str(unpickled)) == ("not_a_picture", str(raised.value))


def test_raw_file_with_thumbnail_is_rejected(tmp_path):
    with tifffile.TiffWriter(tmp_path / "photo.dng") as writer:
        writer.write(RGB, subfiletype=1, subifds=1)
        writer.write(np.zeros((400, 600), np.uint16), photometric="cfa")

    with pytest.raises(UnsupportedFormatError, match="raw"):
        open_image(tmp_path / "photo.dng")


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("kept_fraction", [0.02, 0.5, 0.9])
def test_truncated_file_is_rejected(format, kept_fraction):
    content = encode_test_image(format)

    with pytest.raises(DamagedImageError):
        read_all_pages(content[: max(32, int(len(content) * kept_fraction))])


def test_tiff_with_truncated_later_pages_is_rejected():
    content = encode_test_image("TIFF", save_all=True, append_images=[Image.fromarray(RGB)] * 2)

    with pytest.raises(DamagedImageError):
        open_image(content[: len(content) // 2])


def test_zero_padding_is_accepted_only_after_complete_jpeg():
    content = encode_test_image("JPEG")

    (padded_page,) = read_all_pages(content + bytes(4096))

    assert np.array_equal(padded_page.rgb, read_all_pages(content)[0].rgb)
    with pytest.raises(DamagedImageError):
        read_all_pages(content[: len(content) // 2] + bytes(40_000))


@pytest.mark.parametrize("format", FORMATS)
def test_corrupted_header_decodes_or_raises_image_error(format):
    rng = np.random.default_rng(0)
    content = encode_test_image(format)
    error_count = 0
    for _ in range(60):
        corrupted = np.frombuffer(content, np.uint8).copy()
        corrupted[rng.integers(0, 300, 4)] = rng.integers(0, 256, 4)
        try:
            assert read_all_pages(corrupted.tobytes())[0].rgb.shape[2] == 3
        except ImageError:
            error_count += 1
    assert error_count


@pytest.mark.parametrize("format", FORMATS)
def test_pixel_limit_is_exact(format):
    with open_image(encode_test_image(format), max_pixels=96 * 64) as reader:
        assert reader.read_page(1, 96).rgb.shape == RGB.shape
    with pytest.raises(ImageTooLargeError, match="6,143"):
        open_image(encode_test_image(format), max_pixels=96 * 64 - 1)


@pytest.mark.parametrize("size", [(40_000, 40_000), (1, 200_000_000)])
def test_oversized_image_is_rejected_from_header(size):
    content = encode_test_image("PNG")
    header = b"IHDR" + struct.pack(">II", *size) + content[24:29]

    with pytest.raises(ImageTooLargeError, match=f"{size[1]:,}"):
        open_image(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:99])


@pytest.mark.parametrize(("page_count", "max_pixels"), [(MAX_PAGES + 1, 1_000_000), (21, 64)])
def test_tiff_page_count_and_total_pixels_are_limited(page_count, max_pixels, tmp_path):
    for count in (page_count - 1, page_count):
        tifffile.imwrite(tmp_path / f"{count}.tif", np.zeros((count, 8, 8), np.uint8))

    with open_image(tmp_path / f"{page_count - 1}.tif", max_pixels=max_pixels) as reader:
        assert reader.page_count == page_count - 1
    with pytest.raises(ImageTooLargeError, match="Split"):
        open_image(tmp_path / f"{page_count}.tif", max_pixels=max_pixels)


def test_missing_file_raises_file_not_found(tmp_path):
    with pytest.raises(FileNotFoundError):
        open_image(tmp_path / "missing.jpg")


@pytest.mark.parametrize(
    ("tags", "value_size", "expected_message"),
    [
        (range(40_000, 40_400), 9000, "overlap"),
        ([34_675], 20_000, "tag 34675 extends past the end"),
        (range(40_000, 40_499), 1, "501 tags"),
    ],
)
def test_invalid_tiff_directory_is_rejected(tags, value_size, expected_message):
    entries = [(256, 4, 1, 8), (257, 4, 1, 8), *((tag, 7, value_size, 8) for tag in tags)]
    directory = struct.pack("<H", len(entries))
    directory += b"".join(struct.pack("<HHII", *entry) for entry in entries)

    with pytest.raises(DamagedImageError, match=expected_message):
        open_image(b"II*\0\x08\0\0\0" + directory + bytes(10_000))
