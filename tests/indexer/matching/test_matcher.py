"""`find_matches` on realistic queries, and on shared content that must not match."""

import cv2
import numpy as np
import pytest

from descriptors.keypoints import PRESETS
from indexer.index.id_map import Scope
from indexer.matching.matcher import find_matches
from indexer.models import PageDescriptor, PageRef
from tests.support.images import PHOTOGRAPHS, generate_image, load_photograph
from tests.support.matching import (
    InMemoryCollection,
    extract_from_rgb,
    recompress_image,
    resize_image,
)

IMAGES = [*map(load_photograph, PHOTOGRAPHS), *map(generate_image, range(14))]


@pytest.fixture(scope="module")
def corpus():
    return InMemoryCollection(IMAGES)


def render_crop(rgb, center, size, *, degrees=0, scale=1.0):
    """Return a relit, compressed square around `center`, and the homography from it to `rgb`."""
    affine = cv2.getRotationMatrix2D(center, degrees, scale)
    affine[:, 2] += size / 2 - np.array(center)
    warped = cv2.warpAffine(cv2.GaussianBlur(rgb, (0, 0), 0.5 / scale), affine, (size, size))
    relit = (20 + 200 * (warped / 255) ** 1.2).astype(np.uint8)
    return recompress_image(relit, 75), np.linalg.inv(np.vstack([affine, [0, 0, 1]]))


def draw_text(rgb, text, position, scale=1.0, color=(255, 255, 255)):
    return cv2.putText(rgb.copy(), text, position, cv2.FONT_HERSHEY_SIMPLEX, scale, color, 2)


def generate_gradient(top_color, bottom_color, width=400, height=300):
    column = np.linspace(top_color, bottom_color, height)[:, None]
    return column.repeat(width, axis=1).astype(np.uint8)


@pytest.mark.parametrize("image_id", [0, 2, 7])
@pytest.mark.parametrize(("degrees", "scale"), [(0, 1.0), (37, 0.6), (200, 1.8)])
@pytest.mark.slow
def test_rotated_and_scaled_crop_is_found_and_localized(corpus, image_id, degrees, scale):
    size = round(150 * scale)
    rgb = IMAGES[image_id]
    query, true_homography = render_crop(rgb, (180, 120), size, degrees=degrees, scale=scale)

    result = corpus.find_matches(query)

    assert result.verdict == "match"
    assert [hit.ref.image_id for hit in result.hits] == [image_id]
    match = result.hits[0].match
    corners = np.array([[[0, 0], [size, 0], [size, size], [0, size]]]) - 0.5
    expected = cv2.perspectiveTransform(corners, true_homography)[0]
    np.testing.assert_allclose(
        cv2.perspectiveTransform(corners, np.array(match.homography))[0], expected, atol=1.5
    )
    np.testing.assert_allclose(match.polygon, expected + 0.5, atol=1.5)
    area_fraction = 150**2 / np.prod(rgb.shape[:2])
    assert (match.query_overlap, match.image_overlap) == pytest.approx((1, area_fraction), rel=0.03)
    assert match.probability > 0.99
    assert not match.mirrored


def test_mirrored_crop_is_reported_as_mirrored(corpus):
    (hit,) = corpus.find_matches(IMAGES[1][50:250, 100:400][:, ::-1]).hits

    assert (hit.ref.image_id, hit.match.mirrored, hit.match.relation) == (1, True, "part_of")
    np.testing.assert_allclose(hit.match.polygon[0], (400, 50), atol=1)


@pytest.mark.parametrize("step", [1, -1])
def test_negative_of_crop_is_reported_as_inverted(corpus, step):
    crop = IMAGES[1][50:250, 100:400][:, ::step]

    (hit,) = corpus.find_matches(255 - crop).hits

    assert (hit.ref.image_id, hit.match.relation) == (1, "part_of")
    assert (hit.match.inverted, hit.match.mirrored) == (True, step == -1)
    assert not corpus.find_matches(crop).hits[0].match.inverted


def test_stored_negative_does_not_suppress_its_source():
    corpus = InMemoryCollection([255 - IMAGES[0], IMAGES[0]])

    assert sorted(corpus.find_image_ids(255 - IMAGES[0])) == [0, 1]


@pytest.mark.slow
def test_unrelated_queries_have_no_match(corpus):
    verdicts = {corpus.find_matches(generate_image(seed)).verdict for seed in range(100, 130)}

    assert verdicts == {"no_match"}


def test_each_source_of_collage_is_found(corpus):
    tiles = [IMAGES[image_id][:240, 40:280] for image_id in range(6, 15)]
    collage = np.vstack([np.hstack(tiles[start : start + 3]) for start in (0, 3, 6)])

    assert sorted(corpus.find_image_ids(collage)) == list(range(6, 15))


@pytest.mark.parametrize("seed", range(3))
def test_low_contrast_tiles_of_collage_are_found(corpus, seed):
    image_ids = np.random.default_rng(seed).choice(len(IMAGES), 9, replace=False).tolist()
    tiles = [cv2.resize(IMAGES[i], (280, 220), interpolation=cv2.INTER_AREA) for i in image_ids]
    tiles[::3] = [tile // 3 + 80 for tile in tiles[::3]]
    collage = np.vstack([np.hstack(tiles[start : start + 3]) for start in (0, 3, 6)])

    assert sorted(corpus.find_image_ids(collage)) == sorted(image_ids)


def test_image_is_found_in_screenshot(corpus):
    screenshot = np.full((900, 1400, 3), 255, np.uint8)
    rng = np.random.default_rng(0)
    for y in range(30, 900, 30):
        line = "".join(rng.choice(list("etaoin shrdlu"), 130))
        screenshot = draw_text(screenshot, line, (10, y), 0.7, (0, 0, 0))
    screenshot[300:600, 700:1151] = IMAGES[2]

    (hit,) = corpus.find_matches(screenshot).hits

    assert (hit.ref.image_id, hit.match.relation) == (2, "contains")
    expected_polygon = [(700, 300), (1151, 300), (1151, 600), (700, 600)]
    np.testing.assert_allclose(hit.match.query_polygon, expected_polygon, atol=2)


def test_small_crop_of_large_image_is_found():
    large = cv2.resize(generate_image(50, 1500, 1000), (6000, 4000), interpolation=cv2.INTER_CUBIC)
    corpus = InMemoryCollection([large, *IMAGES[6:10]])

    for x, y in (300, 500), (2800, 1900), (5500, 3400):
        (hit,) = corpus.find_matches(recompress_image(large[y : y + 400, x : x + 400], 85)).hits

        assert hit.ref.image_id == 0
        np.testing.assert_allclose(hit.match.polygon[0], (x, y), atol=6)


def test_extreme_aspect_ratio_matches_as_crop_and_as_copy():
    tall = cv2.resize(generate_image(51, 200, 9250), (800, 37_000), interpolation=cv2.INTER_LINEAR)
    corpus = InMemoryCollection([tall])

    assert corpus.find_image_ids(tall[20_000:20_800]) == [0]
    assert corpus.find_matches(resize_image(tall, 0.25)).hits[0].match.relation == "copy"


@pytest.mark.slow
def test_all_of_500_near_duplicates_are_found():
    original, rng = generate_image(60, 150, 130), np.random.default_rng(0)
    margins, qualities = rng.integers(0, 16, (500, 2)), rng.integers(40, 95, 500).tolist()
    variants = [
        recompress_image(original[y:, x:], quality)
        for (y, x), quality in zip(margins, qualities, strict=True)
    ]
    corpus = InMemoryCollection([*variants, *IMAGES[6:9]])

    assert sorted(corpus.find_image_ids(original[20:, 25:], limit=1000)) == list(range(500))
    assert len(corpus.find_image_ids(original, limit=20)) == 20


def test_stored_copy_of_crop_does_not_suppress_its_source():
    crop = IMAGES[0][60:200, 150:290]

    assert InMemoryCollection([crop, IMAGES[0]]).find_image_ids(crop) == [0, 1]


@pytest.mark.slow
def test_selective_scope_finds_its_match():
    corpus = InMemoryCollection([IMAGES[7][:100, :100]])
    corpus.entries = [PageDescriptor(PageRef(n, 1), corpus.entries[0].data) for n in range(1000)]
    corpus.index.apply_changes([], corpus.entries[1:])

    scope = Scope(included_ids=np.array([777]))
    assert corpus.find_image_ids(IMAGES[7][10:90, 20:100], scope=scope) == [777]


def test_deleted_and_excluded_images_are_not_returned():
    corpus = InMemoryCollection([IMAGES[7]] * 3)
    corpus.index.apply_changes([0], [])
    query = extract_from_rgb(IMAGES[7])

    assert corpus.find_image_ids(IMAGES[7], scope=Scope(excluded_ids=(1,))) == [2]
    assert find_matches(query, corpus.index, lambda refs: {}).verdict == "no_match"


def test_min_overlap_and_min_probability_filter_matches(corpus):
    quarter = IMAGES[7][:120, :160]
    gradient = generate_gradient((40, 90, 200), (200, 220, 250))

    assert corpus.find_image_ids(quarter, min_overlap=0.2) == [7]
    assert corpus.find_image_ids(quarter, min_overlap=0.3) == []
    assert InMemoryCollection([gradient]).find_image_ids(gradient, min_probability=0.999) == []


def test_copies_of_icons_and_textureless_images_are_found():
    white = np.full((300, 400, 3), 255, np.uint8)
    images = [
        *(resize_image(generate_image(seed, 96, 96), 1 / 4) for seed in range(4)),
        generate_gradient((40, 90, 200), (200, 220, 250)),
        generate_gradient((60, 90, 170), (250, 200, 150)),
        cv2.circle(white.copy(), (200, 150), 60, (200, 30, 30), -1),
        cv2.rectangle(white.copy(), (147, 97), (253, 203), (200, 30, 30), -1),
        np.full((2, 2, 3), 90, np.uint8),
    ]
    corpus = InMemoryCollection(images)

    for image_id, rgb in enumerate(images):
        for query in rgb, resize_image(rgb, 0.5), resize_image(rgb, 2):
            hits = corpus.find_matches(query).hits
            assert [(hit.ref.image_id, hit.match.relation) for hit in hits] == [(image_id, "copy")]


@pytest.mark.parametrize("shape", [(1, 1), (200, 300)])
def test_blank_query_has_too_little_detail_unless_stored(corpus, shape):
    blank = np.zeros((*shape, 3), np.uint8)

    assert corpus.find_matches(blank).verdict == "too_little_detail"
    assert InMemoryCollection([blank + 200, blank]).find_image_ids(blank) == [1]


def add_watermark(rgb):
    return draw_text(rgb, "(c) Example 24", (60, 130))


def add_caption(rgb):
    caption = draw_text(np.zeros((50, rgb.shape[1], 3), np.uint8), "A shared caption", (9, 35))
    return np.vstack([rgb, caption])


def add_border(rgb):
    canvas = generate_image(70, rgb.shape[1] + 70, rgb.shape[0] + 70)
    canvas[35:-35, 35:-35] = rgb
    return canvas


def add_tiled_background(rgb):
    canvas = np.tile(generate_image(71, 40, 40), (9, 12, 1))
    canvas[20:120, 20:140] = rgb[:100, :120]
    return canvas


@pytest.mark.parametrize("decorate", [add_watermark, add_caption, add_border, add_tiled_background])
@pytest.mark.slow
def test_shared_decoration_alone_does_not_match(decorate):
    corpus = InMemoryCollection([decorate(rgb) for rgb in IMAGES[6:12]])

    assert corpus.find_image_ids(decorate(IMAGES[13])) == []
    assert corpus.find_image_ids(decorate(IMAGES[8])) == [2]


def test_watermark_on_textureless_images_does_not_match():
    stored = add_watermark(generate_gradient((40, 90, 200), (200, 220, 250)))
    query = add_watermark(generate_gradient((120, 60, 40), (20, 20, 30)))

    assert InMemoryCollection([stored]).find_image_ids(query) == []


def test_caption_at_opposite_borders_does_not_match():
    query = np.roll(add_caption(IMAGES[7]), 50, axis=0)

    assert InMemoryCollection([add_caption(IMAGES[6])]).find_image_ids(query) == []


def test_matching_supports_differential_descriptors():
    corpus = InMemoryCollection(IMAGES[:10], PRESETS["differential"])

    assert corpus.find_image_ids(np.rot90(IMAGES[0][50:350, 100:400])) == [0]
    assert corpus.find_image_ids(IMAGES[7][:, ::-1]) == [7]
    assert corpus.find_image_ids(generate_image(100)) == []
