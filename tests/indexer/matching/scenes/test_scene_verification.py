"""Two views of a 3D scene match. Two images that only share a graphic do not."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from indexer.matching.matcher import DEFAULT_MIN_PROBABILITY, match_pair
from indexer.matching.scenes.verification import verify_scene
from tests.support.images import generate_image, load_photograph
from tests.support.matching import InMemoryCollection, extract_from_rgb, recompress_image
from tests.support.scenes import compute_source_positions, render_second_view

NAMES = ["astronaut", "cat", "coffee"]


def load_scene(name):
    return cv2.resize(load_photograph(name), (480, 360), interpolation=cv2.INTER_AREA)


def verify_images(query_rgb, stored_rgb, page_count=1):
    query = extract_from_rgb(recompress_image(query_rgb, 85), is_query=True)
    return verify_scene(query, extract_from_rgb(stored_rgb), page_count)


def draw_text(rgb, position, text, size, color="white"):
    image = Image.fromarray(rgb)
    font = ImageFont.load_default(size)
    ImageDraw.Draw(image).text(position, text, color, font, stroke_width=1, stroke_fill="black")
    return np.array(image)


def add_logo(rgb):
    rgb = rgb.copy()
    rgb[100:240, 170:310] = generate_image(7, 140, 140)
    return rgb


def add_frame(rgb):
    framed = generate_image(8, 480, 360)
    framed[45:-45, 45:-45] = cv2.resize(rgb, (390, 270))
    return framed


def add_caption(rgb):
    padded = np.pad(rgb, ((110, 0), (0, 0), (0, 0)), constant_values=255)
    return draw_text(padded, (10, 30), "BREAKING NEWS TODAY", 40, "black")


def add_watermark(rgb):
    return draw_text(rgb, (60, 80), "SAMPLE\nPREVIEW\nDO NOT COPY", 56)


@pytest.mark.parametrize("name", NAMES)
def test_view_with_parallax_is_same_scene(name):
    scene = load_scene(name)

    match = verify_images(render_second_view(scene), scene, page_count=1000).match

    assert (match.relation, match.mirrored) == ("same_scene", False)
    assert match.probability > 0.9
    points = np.array([[120.0, 90.0], [240.0, 180.0], [360.0, 270.0]])
    actual = cv2.perspectiveTransform(points[None], np.array(match.homography))[0]
    expected = np.column_stack(compute_source_positions(*points.T, scene.shape))
    # A homography cannot follow the parallax, which is up to 22 px.
    assert np.abs(actual - expected).max() < 25


@pytest.mark.parametrize("name", NAMES)
def test_search_and_comparison_find_scene_beside_stored_query(name):
    view = render_second_view(load_scene(name))
    collection = InMemoryCollection([*map(load_scene, NAMES), view])

    hits = collection.find_matches(view).hits
    match = match_pair(extract_from_rgb(view, is_query=True), extract_from_rgb(load_scene(name)))

    assert [hit.ref.image_id for hit in hits] == [len(NAMES), NAMES.index(name)]
    assert hits[1].match.relation == match.relation == "same_scene"


@pytest.mark.parametrize("add_graphic", [add_logo, add_frame, add_caption, add_watermark])
@pytest.mark.parametrize("index", range(len(NAMES)))
def test_shared_graphic_is_not_a_scene(add_graphic, index):
    query, stored = (add_graphic(load_scene(NAMES[i])) for i in (index, index - 1))

    verified = verify_images(query, stored)

    assert verified is None or verified.match.probability < DEFAULT_MIN_PROBABILITY


def test_pages_with_shared_words_are_not_a_scene():
    page = np.full((400, 400, 3), 255, np.uint8)
    query = draw_text(page, (20, 20), "invoice total due\naccount balance\nthank you", 44, "black")
    stored = draw_text(page, (20, 20), "invoice tax due\nthe account balance\nthank", 44, "black")

    assert verify_images(query, stored) is None


@pytest.mark.parametrize("noise_sigma", [0, 30])
def test_object_on_plain_backdrop_is_not_a_scene(noise_sigma):
    backdrop = np.full((360, 480, 3), 255, np.uint8)
    backdrop[90:270, 120:360] = generate_image(1, 240, 180)
    view = np.random.default_rng(0).normal(render_second_view(backdrop), noise_sigma)

    assert verify_images(view.clip(0, 255).astype(np.uint8), backdrop) is None


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (200, 200)])
def test_image_without_keypoints_is_not_a_scene(shape):
    blank = np.full((*shape, 3), 128, np.uint8)

    assert verify_images(blank, load_scene("cat")) is None
    assert verify_images(load_scene("cat"), blank) is None
