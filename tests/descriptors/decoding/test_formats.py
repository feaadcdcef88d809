"""An image decodes to the same pixels in every format, orientation, bit depth and color space."""

import io
import itertools
import struct

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms

from descriptors.decoding import Region, open_image
from tests.support.images import encode_image, load_photograph

RGB = load_photograph()[20:170, 120:320].copy()
GRAY = np.array(Image.fromarray(RGB).convert("L"))
INVERSE_TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}
SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# sRGB with the red and blue primaries exchanged.
BGR_PROFILE = (
    SRGB_PROFILE.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
)


def encode_with_pillow(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def encode_tiff(samples, **options):
    buffer = io.BytesIO()
    photometric = "rgb" if samples.ndim == 3 else "minisblack"
    tifffile.imwrite(buffer, samples, **{"photometric": photometric, **options})
    return buffer.getvalue()


def decode_image(content, side=10_000, region=None):
    with open_image(content) as reader:
        rgb = reader.read_page(1, side, region=region).rgb
    assert rgb.dtype == np.uint8 and rgb.flags.c_contiguous and rgb.flags.writeable
    return rgb


def compute_mean_error(rgb, expected):
    assert rgb.shape == (*expected.shape[:2], 3)
    return np.abs(rgb.astype(int) - np.atleast_3d(expected)).mean()


def build_single_tag_profile(header_fields, tag, content):
    """`header_fields` is the device class, the color space and the connection space."""
    body = struct.pack(">I4sII", 1, tag, 144, len(content)) + content
    size_and_version = struct.pack(">I4x4s", 128 + len(body), b"\x02\x10")
    return size_and_version + header_fields + SRGB_PROFILE[24:128] + body


@pytest.mark.parametrize(
    ("format", "media_type", "tolerance"),
    [
        ("JPEG", "image/jpeg", 3),
        ("MPO", "image/jpeg", 3),
        ("PNG", "image/png", 0),
        ("WEBP", "image/webp", 3),
        ("AVIF", "image/avif", 3),
        ("TIFF", "image/tiff", 0),
        ("GIF", "image/gif", 4),
        ("BMP", "image/bmp", 0),
        ("JPEG2000", "image/jp2", 0),
        ("PPM", "image/x-portable-anymap", 0),
    ],
)
def test_format_is_detected_from_content(format, media_type, tolerance, tmp_path):
    path = tmp_path / "photo.txt"
    options = {"quality": 90} if tolerance else {}
    path.write_bytes(encode_with_pillow(Image.fromarray(RGB), format, **options))

    with open_image(path) as reader:
        assert (reader.media_type, reader.page_count) == (media_type, 1)
        assert reader.max_page_pixels == 200 * 150
        assert compute_mean_error(reader.read_page(1, 200).rgb, RGB) <= tolerance
        assert reader.read_page(1, 40).rgb.shape == (30, 40, 3)
        assert reader.warnings == []


def test_heic_orientation_is_applied_once():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    buffer = io.BytesIO()
    heif = pillow_heif.from_bytes("RGB", (150, 200), np.rot90(RGB).tobytes())
    heif.save(buffer, quality=90, exif=exif.tobytes())

    assert compute_mean_error(decode_image(buffer.getvalue()), RGB) < 3


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", INVERSE_TRANSPOSE_BY_ORIENTATION)
def test_orientation_applies_to_page_and_region(format, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = Image.fromarray(RGB).transpose(INVERSE_TRANSPOSE_BY_ORIENTATION[orientation])
    options = {} if format == "TIFF" else {"quality": 95, "speed": 10}
    content = encode_with_pillow(stored, format, exif=exif, **options)

    region_rgb = decode_image(content, region=Region(10, 30, 90, 50))

    assert compute_mean_error(decode_image(content), RGB) < 3
    assert compute_mean_error(region_rgb, RGB[30:80, 10:100]) < 3


@pytest.mark.parametrize(
    ("mode", "format"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("LAB", "TIFF"), ("RGBA", "WEBP")]
)
@pytest.mark.parametrize("side", [200, 45])
def test_other_color_spaces_are_converted_to_rgb(mode, format, side):
    options = {} if format == "TIFF" else {"quality": 98}
    content = encode_with_pillow(Image.fromarray(RGB).convert(mode), format, **options)

    expected = decode_image(encode_image(RGB, "PNG"), side)
    assert compute_mean_error(decode_image(content, side), expected) < 3.5


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_is_composited_over_white(mode):
    alpha = np.full(GRAY.shape, 255, np.uint8)
    alpha[:, :50] = 0
    image = Image.fromarray(np.dstack([GRAY, GRAY, GRAY, alpha]))

    rgb = decode_image(encode_with_pillow(image.convert(mode), "PNG"))

    assert (rgb[:, :50] == 255).all()
    assert compute_mean_error(rgb[:, 50:], GRAY[:, 50:]) <= (4 if mode == "P" else 0)


@pytest.mark.parametrize("pixels", [GRAY, RGB], ids=["gray", "color"])
@pytest.mark.parametrize(
    ("dtype", "gain"),
    [("u2", 257), (">u2", 256), ("u2", 64), ("u2", 16), ("f4", 1 / 255), ("f4", 1), ("f8", 257)],
)
def test_high_bit_depth_tiff_is_scaled_to_8_bits(pixels, dtype, gain):
    content = encode_tiff((pixels * float(gain)).astype(dtype))

    assert compute_mean_error(decode_image(content), pixels) == 0


@pytest.mark.parametrize("pixels", [GRAY, RGB], ids=["gray", "color"])
@pytest.mark.parametrize("suffix", [".png", ".pnm", ".tif"])
@pytest.mark.parametrize(("attenuation", "gain"), [(1, 257), (1, 16), (8, 257)])
def test_16_bit_file_is_scaled_to_8_bits(pixels, suffix, attenuation, gain):
    expected = pixels // attenuation
    samples = np.atleast_3d(expected)[..., ::-1].astype(np.uint16) * gain
    content = cv2.imencode(suffix, samples)[1].tobytes()

    assert compute_mean_error(decode_image(content), expected) == 0


@pytest.mark.parametrize(("signature", "pixels"), [(b"P5", GRAY // 8), (b"P6", RGB // 8)])
def test_pnm_is_scaled_by_declared_max_value(signature, pixels):
    content = signature + b" 200 150 4095\n" + (pixels * np.uint16(16)).astype(">u2").tobytes()

    assert compute_mean_error(decode_image(content), pixels) == 0


@pytest.mark.parametrize("gain", [np.uint16(16), np.float32(1 / 255)])
def test_orientation_applies_to_high_bit_depth_color(gain):
    tags = [(ExifTags.Base.Orientation, "H", 1, 6, True)]
    samples = np.rot90(RGB) * gain
    interleaved = encode_tiff(samples, extratags=tags)
    planar = encode_tiff(np.moveaxis(samples, 2, 0), planarconfig="separate", extratags=tags)

    assert compute_mean_error(decode_image(interleaved), RGB) == 0
    assert compute_mean_error(decode_image(planar), RGB) == 0


def test_white_is_zero_applies_to_16_bit_tiff():
    content = encode_tiff((255 - GRAY) * np.uint16(257), photometric="miniswhite")

    assert compute_mean_error(decode_image(content), GRAY) == 0


def test_arbitrary_float_range_is_stretched_and_missing_samples_are_black():
    elevations = np.linspace(-400, 8000, 256, dtype=np.float32)[None].repeat(4, axis=0)
    elevations[0, 100], elevations[0, 101] = np.nan, np.finfo(np.float32).min

    rgb = decode_image(encode_tiff(elevations))

    assert compute_mean_error(rgb[1:2], np.arange(256)[None]) < 1
    assert not rgb[0, 100:102].any()


def test_dark_region_uses_sample_scale_of_whole_page():
    samples = GRAY * np.uint16(256)
    samples[:20, :20] = 1024

    assert (decode_image(encode_tiff(samples), region=Region(0, 0, 20, 20)) == 4).all()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_rgb_profile_is_applied(format):
    content = encode_image(RGB[..., ::-1].copy(), format, icc_profile=BGR_PROFILE)

    assert compute_mean_error(decode_image(content), RGB) < 3.5


@pytest.mark.parametrize("gain", [np.uint8(1), np.uint16(257), np.uint16(16), np.float32(1 / 255)])
def test_rgb_profile_is_applied_at_every_bit_depth(gain):
    content = encode_tiff(RGB[..., ::-1] * gain, iccprofile=BGR_PROFILE)

    assert compute_mean_error(decode_image(content), RGB) < 1


@pytest.mark.parametrize("pixels", [GRAY, RGB], ids=["gray", "color"])
def test_srgb_profile_does_not_change_pixels(pixels):
    content = encode_image(pixels, "PNG", icc_profile=SRGB_PROFILE)

    assert compute_mean_error(decode_image(content), pixels) == 0


def test_gray_profile_is_applied():
    linear_profile = build_single_tag_profile(b"mntrGRAYXYZ ", b"kTRC", b"curv" + bytes(8))
    content = encode_image(np.full((8, 8), 55, np.uint8), "PNG", icc_profile=linear_profile)

    assert compute_mean_error(decode_image(content), np.full((8, 8), 128)) <= 1


@pytest.mark.parametrize("format", ["JPEG", "TIFF"])
def test_cmyk_profile_is_applied(format):
    # The profile maps cyan to black and ignores the other channels.
    lab = [(0 if cmyk[0] else 255, 128, 128) for cmyk in itertools.product((0, 1), repeat=4)]
    table = struct.pack(">4s4x3Bx", b"mft1", 4, 3, 2) + (np.eye(3) * 65536).astype(">i4").tobytes()
    table += bytes(range(256)) * 4 + np.array(lab, np.uint8).tobytes() + bytes(range(256)) * 3
    profile = build_single_tag_profile(b"prtrCMYKLab ", b"A2B0", table)

    for cmyk, expected_gray in [((255, 0, 0, 0), 0), ((0, 255, 0, 0), 255)]:
        content = encode_with_pillow(Image.new("CMYK", (8, 8), cmyk), format, icc_profile=profile)
        assert compute_mean_error(decode_image(content), np.full((8, 8), expected_gray)) <= 1


@pytest.mark.parametrize(
    ("options", "expected_warning"),
    [
        ({"icc_profile": SRGB_PROFILE[:200]}, "color profile"),
        ({"exif": b"Exif\0\0" + struct.pack("8s", b"nonsense")}, "EXIF"),
    ],
)
def test_damaged_metadata_is_ignored_with_warning(options, expected_warning):
    with open_image(encode_image(RGB, "PNG", **options)) as reader:
        assert compute_mean_error(reader.read_page(1, 200).rgb, RGB) == 0
        assert [expected_warning in warning for warning in reader.warnings] == [True]


@pytest.mark.parametrize("format", ["GIF", "WEBP", "PNG", "AVIF"])
def test_animation_decodes_to_first_frame(format):
    content = encode_image(RGB, format, save_all=True, append_images=[Image.fromarray(255 - RGB)])

    with open_image(content) as reader:
        assert reader.page_count == 1
        assert compute_mean_error(reader.read_page(1, 200).rgb, RGB) < 4
        assert "first" in reader.warnings[0]


@pytest.mark.parametrize("bigtiff", [False, True])
@pytest.mark.parametrize("byteorder", ["<", ">"])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_tiff_pages_exclude_thumbnails_and_pyramids(bigtiff, byteorder, compression, tmp_path):
    path = tmp_path / "scan.tif"
    pages = [RGB, GRAY.T, RGB[:70, :60]]
    with tifffile.TiffWriter(path, bigtiff=bigtiff, byteorder=byteorder) as writer:
        writer.write(RGB[::3, ::3], subfiletype=1)
        for page in pages:
            writer.write(page, compression=compression)
            writer.write(page[::2, ::2], subfiletype=1)

    for source in (path, path.read_bytes()):
        with open_image(source) as reader:
            assert (reader.page_count, reader.warnings) == (3, [])
            for number in (3, 1, 2):
                assert compute_mean_error(reader.read_page(number, 200).rgb, pages[number - 1]) == 0


@pytest.mark.parametrize(
    ("thumbnail_options", "image_options"),
    [({"subfiletype": 1, "subifds": 1}, {}), ({}, {}), ({"subfiletype": 1}, {"subfiletype": 1})],
    ids=["parent", "unmarked", "both marked"],
)
def test_leading_tiff_thumbnail_is_skipped(thumbnail_options, image_options, tmp_path):
    path = tmp_path / "photo.tif"
    with tifffile.TiffWriter(path) as writer:
        writer.write(RGB[::5, ::5], **thumbnail_options)
        writer.write(RGB, **image_options)

    with open_image(path) as reader:
        assert reader.page_count == 1
        assert compute_mean_error(reader.read_page(1, 200).rgb, RGB) == 0


@pytest.mark.parametrize("gain", [np.uint8(1), np.uint16(257), np.uint16(16), np.float32(1 / 255)])
@pytest.mark.parametrize("layout", [{"planarconfig": "separate"}, {"tile": (64, 64)}])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_planar_and_tiled_tiffs_are_decoded(gain, layout, compression):
    samples = (np.moveaxis(RGB, 2, 0) if "planarconfig" in layout else RGB) * gain
    content = encode_tiff(samples, compression=compression, **layout)

    assert compute_mean_error(decode_image(content), RGB) == 0
