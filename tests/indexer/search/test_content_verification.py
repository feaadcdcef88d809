"""The content verdict of search and compare."""

import io

import cv2
import numpy as np
import pytest

from descriptors.decoding import Region
from indexer.errors import InvalidRequestError
from indexer.search.options import SearchOptions, parse_relations
from tests.support.engine import search_collection, search_keys
from tests.support.images import encode_image, generate_image

ORIGINAL = generate_image(1, 480, 360)


def add_patch(rgb, x, y):
    patched = rgb.copy()
    patched[y : y + 24, x : x + 24] = 255 - patched[y : y + 24, x : x + 24]
    return patched


def add_images(engine, collection, **images):
    for key, rgb in images.items():
        engine.uploads.add_image(collection, io.BytesIO(encode_image(rgb)), key, key=key)


def test_search_and_compare_locate_the_same_edit(engine, collection):
    add_images(engine, collection, original=ORIGINAL)
    query = encode_image(add_patch(ORIGINAL, 300, 100)[:, ::-1])

    (hit,) = search_collection(engine, collection, query, mode="match").hits
    stored = io.BytesIO(encode_image(ORIGINAL))
    comparison = engine.searcher.compare_images(io.BytesIO(query), stored)

    for match in hit.match, comparison.match:
        assert match.relation == "edited"
        (box,) = match.differences
        assert box == pytest.approx((300, 100, 24, 24), abs=10)
        assert match.changed_fraction == pytest.approx(24**2 / (480 * 360), abs=0.003)


@pytest.mark.parametrize(("quality", "relation"), [(90, "identical"), (30, "copy")])
def test_copy_has_no_differences(engine, collection, quality, relation):
    add_images(engine, collection, original=ORIGINAL)
    query = encode_image(ORIGINAL, quality=quality)

    (hit,) = search_collection(engine, collection, query, mode="match").hits

    match = hit.match
    assert (match.relation, match.differences, match.changed_fraction) == (relation, (), 0)


def test_symmetric_figure_is_a_copy_of_its_flattening_on_black(engine):
    left = np.zeros((400, 200), np.uint8)
    outline = [(200, 10), (160, 40), (170, 100), (60, 210), (80, 235), (150, 170), (130, 390)]
    cv2.fillPoly(left, [np.array([*outline, (185, 390), (200, 260)])], 255)
    alpha = np.hstack([left, left[:, ::-1]])
    rgb = generate_image(3, 400, 400) // 4 + 96
    files = encode_image(np.dstack([rgb, alpha]), "PNG"), encode_image(rgb * (alpha[..., None] > 0))

    match = engine.searcher.compare_images(*map(io.BytesIO, files)).match

    assert (match.relation, match.mirrored, match.inverted) == ("copy", False, False)


def test_region_is_compared_and_reported_in_full_query_pixels(engine, collection):
    add_images(engine, collection, original=ORIGINAL)
    canvas = generate_image(2, 700, 500)
    canvas[50:410, 100:580] = add_patch(ORIGINAL, 40, 200)
    region = Region(100, 50, 480, 360)

    (hit,) = search_collection(
        engine, collection, encode_image(canvas), mode="match", region=region
    ).hits

    assert hit.match.relation == "edited"
    assert hit.match.differences[0] == pytest.approx((40, 200, 24, 24), abs=10)
    assert hit.match.query_polygon[0] == pytest.approx((100, 50), abs=2)


def test_relation_filter_applies_before_pagination(engine, collection):
    edits = {f"edit{index}": add_patch(ORIGINAL, 50 + 80 * index, 90) for index in range(3)}
    add_images(engine, collection, **edits, mirrored=ORIGINAL[:, ::-1], other=generate_image(2))
    query = encode_image(ORIGINAL)

    def list_keys(*names, **options):
        return search_keys(engine, collection, query, relation=parse_relations(names), **options)

    assert list_keys("copy", limit=1) == ["mirrored"]
    assert sorted(list_keys("edited")) == sorted(edits)
    assert list_keys("edited", offset=2) == list_keys("edited")[2:]
    assert list_keys("identical", "same_scene") == []


def test_invalid_relation_filter_is_rejected():
    with pytest.raises(InvalidRequestError, match="got 'copies'"):
        parse_relations(["copies"])
    with pytest.raises(InvalidRequestError, match="mode=similar"):
        SearchOptions(mode="similar", relation=frozenset({"copy"}))


@pytest.mark.parametrize("is_deleted", [True, False])
def test_missing_or_modified_original_gives_same_frame(engine, collection, tmp_path, is_deleted):
    path = tmp_path / "original.jpg"
    path.write_bytes(encode_image(add_patch(ORIGINAL, 10, 10)))
    engine.jobs.wait_for_job(engine.directories.scan_directory(collection, tmp_path).id)
    query = encode_image(ORIGINAL)
    if is_deleted:
        path.unlink()
    else:
        path.write_bytes(query)

    (hit,) = search_collection(engine, collection, query, mode="match").hits

    match = hit.match
    assert (match.relation, match.differences, match.changed_fraction) == ("same_frame", None, None)
