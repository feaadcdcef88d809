"""Irregular files that cameras, editors and failing disks produce."""

import io
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import ExifTags, Image, PngImagePlugin

from descriptors.decoding import DamagedImageError, open_image
from tests.support.images import encode_image, generate_image

DATA = Path(__file__).with_name("data")
RGB = generate_image(0)
JPEG_OPTIONS = [
    {},
    {"optimize": True},
    {"progressive": True},
    {"restart_marker_rows": 1},
    {"restart_marker_blocks": 1},
]


def decode_image(source, **options):
    with open_image(source) as reader:
        return reader.read_page(1, 2000, **options), reader.warnings


def compute_error(first, second):
    return np.abs(first.astype(int) - second).mean()


@pytest.mark.parametrize("is_compressed", [False, True])
def test_png_with_large_text_chunk_is_accepted(is_compressed):
    info = PngImagePlugin.PngInfo()
    info.add_text("workflow", "node " * 600_000, zip=is_compressed)

    page, _ = decode_image(encode_image(RGB, "PNG", pnginfo=info))

    assert np.array_equal(page.rgb, RGB)


@pytest.mark.parametrize("options", JPEG_OPTIONS, ids=str)
@pytest.mark.parametrize("trailer", [b"", b"camera data" * 6, bytes(500)], ids=len)
def test_complete_jpeg_without_end_marker_is_accepted(options, trailer):
    content = encode_image(RGB, **options)

    page, warnings = decode_image(content[:-2] + trailer)

    assert np.array_equal(page.rgb, decode_image(content)[0].rgb)
    assert warnings == []


@pytest.mark.parametrize("options", JPEG_OPTIONS, ids=str)
@pytest.mark.parametrize("padding", [b"", b"\0", b"\xff"])
def test_truncated_jpeg_is_rejected(options, padding):
    content = encode_image(RGB, **options)
    last_scan_start = content.rfind(b"\xff\xda")
    sizes = np.random.default_rng(0).integers(1000, len(content) - 100, 20).tolist()

    for size in [*sizes, max(last_scan_start, 1000)]:
        with pytest.raises(DamagedImageError):
            decode_image(content[:size] + padding * (len(content) - size))


@pytest.mark.parametrize("options", JPEG_OPTIONS, ids=str)
@pytest.mark.parametrize("fraction", [0.3, 0.5, 0.8])
def test_jpeg_with_zeroed_block_is_reported(options, fraction):
    content = bytearray(encode_image(RGB, **options))
    start = int(fraction * len(content))
    content[start : start + 2000] = bytes(2000)

    try:
        _, (message,) = decode_image(bytes(content))
    except DamagedImageError as error:
        message = str(error)

    assert "damaged" in message


@pytest.mark.parametrize("options", [{"optimize": True}, {"progressive": True}], ids=str)
@pytest.mark.parametrize("top", [0, 500, 1360])
def test_plain_area_that_encodes_as_zeros_is_not_reported(options, top):
    rgb = np.full((1600, 1600, 3), 255, np.uint8)
    rgb[top : top + 240, 1280:] = RGB
    content = encode_image(rgb, **options)

    assert bytes(256) in content
    assert decode_image(content)[1] == []


def test_padding_before_end_marker_is_not_reported():
    content = encode_image(RGB)

    assert decode_image(content[:-2] + bytes(2000) + content[-2:])[1] == []


def test_heic_orientation_only_in_exif_is_applied():
    page, _ = decode_image(DATA / "exif-only.heic")

    assert compute_error(page.rgb, decode_image(DATA / "upright.jpg")[0].rgb) < 8


def test_heic_orientation_in_both_places_is_applied_once():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    buffer = io.BytesIO()
    pillow_heif.from_bytes("RGB", (320, 240), RGB.tobytes()).save(buffer, exif=exif.tobytes())

    page, _ = decode_image(buffer.getvalue())

    assert compute_error(page.rgb, np.rot90(RGB, -1)) < 12


@pytest.mark.parametrize("planar_config", ["contig", "separate"])
@pytest.mark.parametrize(
    ("dtype", "scale"), [("u1", 1), ("u2", 257), ("u2", 16), ("f4", 1 / 255)], ids=str
)
def test_unspecified_extra_tiff_sample_is_not_opacity(planar_config, dtype, scale):
    samples = (np.dstack([RGB, np.zeros_like(RGB[..., 0])]) * float(scale)).astype(dtype)
    buffer = io.BytesIO()
    tifffile.imwrite(
        buffer,
        samples if planar_config == "contig" else np.moveaxis(samples, 2, 0),
        photometric="rgb",
        planarconfig=planar_config,
        extrasamples=["unspecified"],
    )

    assert compute_error(decode_image(buffer.getvalue())[0].rgb, RGB) < 1


@pytest.mark.parametrize(("logo_level", "background_level"), [(255, 0), (90, 255)])
def test_transparency_is_composited_on_a_contrasting_background(logo_level, background_level):
    rgba = np.full((40, 60, 4), (logo_level,) * 3 + (0,), np.uint8)
    rgba[10:30, 20:40, 3] = 255
    content = encode_image(rgba, "PNG")

    page, _ = decode_image(content)
    with_alpha, _ = decode_image(content, include_alpha=True)

    assert (page.rgb[20, 30, 0], page.rgb[0, 0, 0]) == (logo_level, background_level)
    assert with_alpha.rgb[0, 0, 0] == 255
    assert np.array_equal(with_alpha.alpha, rgba[..., 3])
