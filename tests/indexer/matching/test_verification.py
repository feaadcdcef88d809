"""An overlay on one image is a match; a decoration or a silhouette in both is not."""

import cv2
import numpy as np
import pytest

from indexer.matching.matcher import match_pair
from tests.support.images import PHOTOGRAPHS, generate_image, load_photograph
from tests.support.matching import InMemoryCollection, extract_from_rgb, recompress_image

WIDTH, HEIGHT = 400, 300
IMAGES = [
    cv2.resize(rgb, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)
    for rgb in [*map(load_photograph, PHOTOGRAPHS), *map(generate_image, range(4))]
]
COFFEE_ID = list(PHOTOGRAPHS).index("coffee")


@pytest.fixture(scope="module")
def corpus():
    """All images but the first, which is blended into a query."""
    return InMemoryCollection([np.zeros_like(IMAGES[0]), *IMAGES[1:]])


def add_sticker(rgb):
    return cv2.ellipse(rgb.copy(), (200, 150), (150, 112), 0, 0, 360, (250, 210, 40), -1)


def paste_inset(rgb, inset, left=75):
    pasted = rgb.copy()
    pasted[55:245, left : left + 250] = cv2.resize(inset, (250, 190), interpolation=cv2.INTER_AREA)
    return pasted


def add_stripes(rgb):
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    mask = ((x + y) % 36 < 11)[..., None]
    return np.where(mask, 0.25 * rgb + 180, rgb).astype(np.uint8)


def add_text(rgb):
    rgb = rgb.copy()
    for y in 70, 160, 250:
        cv2.putText(rgb, "ON SALE TODAY", (5, y), cv2.FONT_HERSHEY_DUPLEX, 1.5, (255,) * 3, 3)
    return rgb


def add_noise(rgb):
    return np.random.default_rng(0).normal(rgb, 55).clip(0, 255).astype(np.uint8)


FULL_FRAME_EDITS = {
    "sticker": add_sticker,
    "inset": lambda rgb: paste_inset(rgb, generate_image(40), left=110),
    "stripes": add_stripes,
    "text": add_text,
    "noise": add_noise,
    "blend": lambda rgb: cv2.addWeighted(rgb, 0.6, IMAGES[0][::-1], 0.4, 0),
    "inverted sticker": lambda rgb: 255 - add_sticker(rgb),
}


@pytest.mark.parametrize("edit", FULL_FRAME_EDITS)
@pytest.mark.slow
def test_full_frame_edit_is_copy_in_search_and_in_pair(corpus, edit):
    query = recompress_image(FULL_FRAME_EDITS[edit](IMAGES[COFFEE_ID]), 85)

    (hit,) = corpus.find_matches(query).hits
    pair_match = match_pair(
        extract_from_rgb(query, is_query=True), extract_from_rgb(IMAGES[COFFEE_ID])
    )

    assert hit.ref.image_id == COFFEE_ID
    for match in hit.match, pair_match:
        assert (match.relation, match.inverted) == ("copy", edit == "inverted sticker")
        np.testing.assert_allclose(match.homography, np.eye(3), atol=1e-6)


def test_overlay_on_stored_image_matches_clean_query():
    corpus = InMemoryCollection([add_sticker(IMAGES[COFFEE_ID])])

    assert corpus.find_image_ids(IMAGES[COFFEE_ID]) == [0]


@pytest.mark.parametrize(
    "decorate",
    [
        add_sticker,
        add_stripes,
        add_text,
        lambda rgb: paste_inset(generate_image(40, WIDTH, HEIGHT), rgb),
    ],
    ids=["sticker", "stripes", "text", "frame"],
)
@pytest.mark.slow
def test_same_overlay_on_different_images_does_not_match(decorate):
    corpus = InMemoryCollection(map(decorate, IMAGES))

    for image_id, rgb in enumerate(IMAGES):
        hits = corpus.find_matches(decorate(rgb)).hits
        assert [hit.ref.image_id for hit in hits] == [image_id]


def render_product(texture, seed):
    """Return an object on white. Each `seed` deforms the same outline by a few pixels."""
    angles = np.linspace(0, 2 * np.pi, 28, endpoint=False)
    radii = np.random.default_rng(0).uniform(60, 135, len(angles))
    radii += np.random.default_rng(seed).normal(0, 4, len(angles))
    outline = np.column_stack([200 + radii * np.cos(angles), 150 + radii * np.sin(angles)])
    mask = cv2.fillPoly(np.zeros((HEIGHT, WIDTH, 1), np.uint8), [outline.astype(np.int32)], 1)
    return np.where(mask, texture // 2, 255).astype(np.uint8)


def test_similar_silhouette_with_different_texture_does_not_match():
    stored = render_product(IMAGES[-1], seed=1)
    corpus = InMemoryCollection([stored])

    assert corpus.find_image_ids(render_product(IMAGES[-2], seed=2)) == []
    assert corpus.find_image_ids(recompress_image(stored[20:, 30:], 30)) == [0]
