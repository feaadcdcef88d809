"""The content comparison, on generated images."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from benchmarks.content.edits import EDITS
from benchmarks.content.graphics import GRAPHICS, create_texture, load_font
from benchmarks.content.pairs import Pair, create_pair, reduce_image
from benchmarks.content.transforms import TRANSFORMS, Copy, reencode_image
from indexer.matching.content import (
    COARSE_PASS,
    ContentImage,
    compare_content,
    compute_decode_sides,
    has_plain_border,
)
from indexer.matching.content.geometry import create_scaling, create_translation

IDENTITY = np.eye(3)


@pytest.fixture(scope="module")
def texture() -> Image.Image:
    return create_texture(np.random.default_rng(0))


def convert_image(image: Image.Image) -> ContentImage:
    return ContentImage(np.asarray(image), *image.size)


def create_logo(text: str, color: str) -> Image.Image:
    logo = Image.new("RGBA", (200, 120))
    ImageDraw.Draw(logo).text((20, 30), text, color, load_font(50))
    return logo


def flatten_logo(logo: Image.Image, background: str) -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", logo.size, background), logo).convert("RGB")


def convert_logo(logo: Image.Image) -> ContentImage:
    pixels = np.array(flatten_logo(logo, "white"))
    return ContentImage(pixels, *logo.size, alpha=np.array(logo.getchannel("A")))


def assert_verdict_in_both_orders(pair: Pair) -> None:
    inverse = np.linalg.inv(pair.homography)
    forward = compare_content(pair.query, pair.stored, pair.homography, inverted=pair.inverted)
    backward = compare_content(pair.stored, pair.query, inverse, inverted=pair.inverted)
    assert forward.is_same == backward.is_same == pair.is_same
    assert forward.changed_fraction == pytest.approx(backward.changed_fraction, abs=1e-3)


@pytest.mark.parametrize("kind", TRANSFORMS)
def test_transformed_copy_is_same(texture: Image.Image, kind: str) -> None:
    rng = np.random.default_rng(1)
    copy = TRANSFORMS[kind](texture, rng)
    assert_verdict_in_both_orders(create_pair(kind, True, texture, copy, rng))


@pytest.mark.parametrize("kind", EDITS)
def test_edited_photograph_differs(texture: Image.Image, kind: str) -> None:
    rng = np.random.default_rng(2)
    copy = Copy(reencode_image(EDITS[kind](texture, rng), quality=85))
    assert_verdict_in_both_orders(create_pair(kind, False, texture, copy, rng))


@pytest.mark.parametrize("kind", GRAPHICS)
@pytest.mark.slow
def test_graphic_differs_from_variant_but_not_from_copy(kind: str) -> None:
    rng = np.random.default_rng(3)
    first, second = GRAPHICS[kind](rng)
    for image, is_same in ((first, True), (second, False)):
        copy = Copy(reencode_image(image, quality=90))
        assert_verdict_in_both_orders(create_pair(kind, is_same, first, copy, rng))


@pytest.mark.parametrize("query_size", [(200, 150), (400, 300), (800, 600)])
def test_box_is_in_full_size_stored_pixels(
    texture: Image.Image, query_size: tuple[int, int]
) -> None:
    edited = texture.copy()
    edited.paste("yellow", (100, 60, 132, 92))
    query = convert_image(ImageOps.mirror(edited).resize(query_size))
    stored = ContentImage(np.array(texture), 1200, 900)
    mirror = np.array([[-1.0, 0, 1199], [0, 1, 0], [0, 0, 1]])

    difference = compare_content(query, stored, mirror @ create_scaling(query_size, stored.size))

    (box,) = difference.boxes
    assert box == pytest.approx((300, 180, 96, 96), abs=40)
    assert 0.008 < difference.changed_fraction < 0.018


def test_coarse_pass_locates_sticker_on_gray_thumbnails(texture: Image.Image) -> None:
    edited = texture.copy()
    edited.paste("white", (200, 100, 260, 160))
    stored = reduce_image(texture.convert("L"), 100)
    for image, box_count in ((texture, 0), (edited, 1)):
        query = reduce_image(image.crop((50, 30, 370, 270)).convert("L"), 100)
        difference = compare_content(query, stored, create_translation(51, 29), params=COARSE_PASS)
        assert len(difference.boxes) == box_count


def test_graphic_with_few_colors_is_not_treated_as_quantized() -> None:
    page = Image.new("RGB", (300, 200), (250, 245, 225))
    ImageDraw.Draw(page).text((20, 20), "invoice total", "navy", load_font(30))
    highlighted = page.copy()
    highlighted.paste((250, 245, 180), (40, 120, 120, 150))
    query = convert_image(reencode_image(highlighted, quality=90))
    assert not compare_content(query, convert_image(page), IDENTITY).is_same


def test_white_logos_on_transparency_differ() -> None:
    first, second = (convert_logo(create_logo(text, "white")) for text in ("Maple", "Orbit"))
    blank = convert_image(Image.new("RGB", first.size, "white"))
    assert compare_content(first, first, IDENTITY).is_same
    assert not compare_content(first, second, IDENTITY).is_same
    assert not compare_content(first, blank, IDENTITY).is_same


@pytest.mark.parametrize("background", ["black", "white", "teal"])
def test_transparent_image_is_same_as_its_flattening(background: str) -> None:
    logo = create_logo("Maple", "orange")
    flattened = convert_image(reencode_image(flatten_logo(logo, background), quality=90))
    assert compare_content(convert_logo(logo), flattened, IDENTITY).is_same
    assert compare_content(flattened, convert_logo(logo), IDENTITY).is_same


@pytest.mark.parametrize(
    "homography", [np.zeros((3, 3)), np.full((3, 3), np.nan), create_translation(398, 0)]
)
def test_incomparable_images_differ(texture: Image.Image, homography: np.ndarray) -> None:
    image = convert_image(texture)
    assert compare_content(image, image, homography).changed_fraction == 1


def test_content_image_rejects_float_pixels() -> None:
    with pytest.raises(ValueError, match="expected uint8 pixels"):
        ContentImage(np.zeros((8, 8, 3)), 8, 8)


def test_decode_sides_follow_the_coarser_image() -> None:
    assert compute_decode_sides((400, 300), (4000, 3000)) == (400, 400)
    assert compute_decode_sides((2480, 3508), (2480, 3508)) == (2379, 2379)
    assert compute_decode_sides((400, 300), (800, 600), create_translation(9, 9)) == (400, 800)


@pytest.mark.parametrize("color", ["black", "white", "red"])
@pytest.mark.parametrize("caption", ["", "caption"])
def test_border_is_plain_without_caption(texture: Image.Image, color: str, caption: str) -> None:
    padded = ImageOps.expand(texture, (0, 37), color)
    ImageDraw.Draw(padded).text((150, 348), caption, "gray", load_font(12))
    image = convert_image(reencode_image(padded, quality=50))
    assert has_plain_border(image, texture.size, create_translation(0, 38)) == (not caption)


def test_cropped_content_is_not_a_border(texture: Image.Image) -> None:
    assert not has_plain_border(convert_image(texture), (380, 280), create_translation(10, 10))
