"""Downscaled pages and regions keep the subpixel coordinates of the full-size image."""

import io

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from descriptors.decoding import (
    PREVIEW_SIDE,
    InvalidRegionError,
    Region,
    downscale_image,
    encode_preview,
    open_image,
)
from tests.support.images import encode_image, load_photograph

WIDTH, HEIGHT = 1103, 807  # Not divisible by any power of two.
GAUSSIAN_CENTER = np.array([840.3, 600.8])


def render_gaussian():
    y, x = np.mgrid[:HEIGHT, :WIDTH] + 0.5
    squared_distance = (x - GAUSSIAN_CENTER[0]) ** 2 + (y - GAUSSIAN_CENTER[1]) ** 2
    gray = 250 * np.exp(-squared_distance / (2 * 25**2))
    return np.dstack([gray.round().astype(np.uint8)] * 3)


@pytest.fixture(scope="module", params=["JPEG", "rotated JPEG", "CMYK JPEG", "PNG", "JPEG2000"])
def gaussian_file(request):
    image, options = Image.fromarray(render_gaussian()), {"quality": 100}
    if request.param == "rotated JPEG":
        options["exif"] = Image.Exif()
        options["exif"][ExifTags.Base.Orientation] = 7
        image = image.transpose(Image.Transpose.TRANSVERSE)
    buffer = io.BytesIO()
    image = image.convert({"CMYK JPEG": "CMYK", "JPEG2000": "L"}.get(request.param, "RGB"))
    image.save(buffer, request.param.split()[-1], **options)
    return buffer.getvalue()


@pytest.mark.parametrize("region", [None, Region(403, 301, 611, 455)])
@pytest.mark.parametrize("side", [1000, 500, 270, 130, 67])
def test_downscaling_preserves_centroid(gaussian_file, region, side):
    with open_image(gaussian_file) as reader:
        page = reader.read_page(1, side, region=region)

    left, top, width, height = region or (0, 0, WIDTH, HEIGHT)
    weights = np.maximum(page.rgb[..., 1] - 3.0, 0)
    y, x = np.mgrid[: weights.shape[0], : weights.shape[1]] + 0.5
    centroid = [
        left + np.average(x, weights=weights) * width / weights.shape[1],
        top + np.average(y, weights=weights) * height / weights.shape[0],
    ]
    assert (page.width, page.height, weights.shape[1]) == (width, height, min(side, width))
    assert np.abs(centroid - GAUSSIAN_CENTER).max() < 0.15


@pytest.mark.parametrize("side", [500, 400, 300, 256, 190, 100, 33])
def test_downscaling_approximates_area_filter(side):
    rgb = load_photograph()[:509, :383]

    downscaled = downscale_image(rgb, side)

    expected = cv2.resize(rgb, downscaled.shape[1::-1], interpolation=cv2.INTER_AREA)
    assert downscaled.shape[0] == side
    assert cv2.absdiff(downscaled, expected).mean() < 3


@pytest.mark.parametrize("side", [270, 250, 170, 90])
def test_downscaling_does_not_alias(side):
    stripes = np.tile(np.array([0, 255], np.uint8), (512, 256))

    assert downscale_image(stripes, side).std() < 10


def test_image_within_side_is_not_copied():
    rgb = load_photograph()

    assert downscale_image(rgb, 512) is rgb


@pytest.mark.parametrize("format", ["JPEG", "WEBP", "PNG", "TIFF", "AVIF"])
def test_page_can_be_read_repeatedly_at_different_sizes(format):
    with open_image(encode_image(load_photograph()[:128, :128], format)) as reader:
        first, large, repeated = (reader.read_page(1, side).rgb for side in (16, 128, 16))

    assert large.shape == (128, 128, 3)
    assert np.array_equal(first, repeated)


def test_side_function_receives_region_size():
    with open_image(encode_image(load_photograph())) as reader:
        page = reader.read_page(1, lambda width, height: width // 2, region=Region(5, 5, 300, 100))

    assert page.rgb.shape == (50, 150, 3)


@pytest.mark.parametrize(
    ("number", "region"),
    [(0, None), (2, None), (1, (0, 0, 0, 5)), (1, (-1, 0, 5, 5)), (1, (0, 500, 5, 13))],
)
def test_page_or_region_outside_image_is_rejected(number, region):
    with open_image(encode_image(load_photograph())) as reader, pytest.raises(InvalidRegionError):
        reader.read_page(number, 100, region=region and Region(*region))


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize(
    ("size", "side", "preview_size"),
    [
        ((1, 1), 640, (1, 1)),
        ((5000, 1), 640, (PREVIEW_SIDE, 1)),
        ((3, 9000), 640, (1, PREVIEW_SIDE)),
        ((800, 37_000), 640, (11, PREVIEW_SIDE)),
        ((81, 64_999), 20_000, (1, PREVIEW_SIDE)),
    ],
)
def test_blank_image_of_any_aspect_ratio_has_preview(format, size, side, preview_size):
    with open_image(encode_image(np.full(size[::-1], 200, np.uint8), format)) as reader:
        page = reader.read_page(1, side)

    preview = Image.open(io.BytesIO(encode_preview(page.rgb)))
    assert (page.width, page.height) == size
    assert (page.rgb == 200).all()
    assert (preview.format, preview.size) == ("JPEG", preview_size)


def test_preview_preserves_colors():
    rgb = load_photograph()

    assert cv2.absdiff(np.array(Image.open(io.BytesIO(encode_preview(rgb)))), rgb).mean() < 4
