"""Searches through the engine: modes, verdicts, regions, filters, groups and pagination."""

import io

import cv2
import numpy as np
import pytest
from PIL import Image

from descriptors.decoding import Region
from indexer.catalog.edits import Edit
from indexer.catalog.images import Selection
from indexer.errors import InvalidRequestError
from tests.support.engine import add_image, search_collection, search_keys, submit_batch
from tests.support.images import encode_image, generate_image, generate_jpeg, load_photograph


@pytest.fixture(scope="module")
def products(engine):
    """The name of a collection with 60 images of 20 products, and one photograph."""
    files = [(f"{seed}.jpg", generate_jpeg(seed)) for seed in range(60)]
    files.append(("cat.jpg", encode_image(load_photograph("cat"))))
    manifest = [
        {"file": f"{seed}.jpg", "key": str(seed), "sku": seed // 3, "seed": seed}
        for seed in range(60)
    ]
    manifest.append({"file": "cat.jpg", "key": "cat"})
    engine.jobs.wait_for_job(submit_batch(engine, "search-products", files, manifest).id)
    return "search-products"


def transform_point(homography, x, y):
    u, v, w = np.array(homography) @ (x, y, 1)
    return u / w, v / w


def add_content(engine, collection, content, name):
    return engine.uploads.add_image(collection, io.BytesIO(content), name).image


def test_auto_mode_lists_match_before_similar_images(engine, products):
    crop = encode_image(load_photograph("cat")[40:240, 100:350])

    result = search_collection(engine, products, crop, limit=10)

    assert result.verdict == "match"
    assert [hit.kind for hit in result.hits] == ["match"] + ["similar"] * 9
    assert len({hit.image.id for hit in result.hits}) == 10
    source = result.hits[0]
    assert (source.image.key, source.match.relation) == ("cat", "part_of")
    assert transform_point(source.match.homography, 50, 50) == pytest.approx((150, 90), abs=1.5)


def test_verdict_gives_reason_for_no_match(engine, products):
    def get_verdict(query, mode):
        return search_collection(engine, products, query, mode=mode).verdict

    blank = encode_image(np.zeros((200, 300, 3), np.uint8))

    assert get_verdict(generate_jpeg(999), "match") == "no_match"
    assert get_verdict(blank, "match") == "too_little_detail"
    assert get_verdict(generate_jpeg(1), "similar") is None


def test_stored_file_is_identical_and_at_distance_zero(engine, products):
    query = generate_jpeg(1)

    assert search_collection(engine, products, query).hits[0].match.relation == "identical"
    assert search_collection(engine, products, query, mode="similar").hits[0].distance < 0.01


def test_region_homography_uses_full_query_coordinates(engine, products):
    collage = encode_image(np.hstack([generate_image(1, 200, 150), generate_image(2, 200, 150)]))
    region = Region(200, 0, 200, 150)

    hits = search_collection(engine, products, collage, mode="match", region=region).hits

    assert [hit.image.key for hit in hits] == ["2"]
    assert transform_point(hits[0].match.homography, 300, 70) == pytest.approx((100, 70), abs=1.5)


@pytest.mark.parametrize("region", [None, Region(0, 0, 150, 150)])
def test_search_by_id_excludes_query_image(engine, collection, region):
    query = add_image(engine, collection, 1, key="query")
    add_image(engine, collection, 1, key="copy")
    add_image(engine, collection, 2, key="other")

    assert search_keys(engine, collection, query.id, region=region) == ["copy", "other"]


@pytest.mark.parametrize("mode", ["auto", "similar"])
def test_selective_filter_returns_full_page(engine, products, mode):
    options = {"mode": mode, "limit": 4, "filter": '{"metadata.seed": {"gte": 56}}'}

    keys = search_keys(engine, products, generate_jpeg(1), **options)

    assert sorted(keys) == ["56", "57", "58", "59"]


@pytest.mark.parametrize("ranking", ["verified", "votes", "bayes_semilocal"])
def test_filter_reflects_latest_edit(engine, collection, ranking):
    image = add_image(engine, collection, 1, key="edited")
    options = {"mode": "match", "ranking": ranking, "filter": '{"labels": "selected"}'}
    assert search_keys(engine, collection, generate_jpeg(1), **options) == []

    engine.images.edit_images(collection, Selection(id=image.id), Edit(labels=["selected"]))
    assert search_keys(engine, collection, generate_jpeg(1), **options) == ["edited"]


def test_group_by_paginates_best_hit_of_each_group(engine, products):
    query = generate_jpeg(7)
    best_key_by_sku = {}
    for hit in search_collection(engine, products, query, limit=100).hits:
        best_key_by_sku.setdefault(hit.image.metadata.get("sku"), hit.image.key)

    pages = [
        search_keys(engine, products, query, group_by="metadata.sku", limit=8, offset=offset)
        for offset in (0, 8, 16)
    ]

    assert [len(page) for page in pages] == [8, 8, 5]
    assert [*page for page in pages] == list(best_key_by_sku.values())
    with pytest.raises(InvalidRequestError, match=r"metadata\.sku"):
        search_collection(engine, products, query, group_by="sku")


def test_multipage_tiff_returns_one_hit_for_matching_page(engine, collection):
    pages = [Image.fromarray(generate_image(seed, 200, 150)) for seed in (1, 2, 3)]
    tiff = io.BytesIO()
    pages[0].save(tiff, "TIFF", save_all=True, append_images=pages[1:])
    image = add_content(engine, collection, tiff.getvalue(), "scan.tif")

    hits = search_collection(engine, collection, generate_jpeg(3)).hits

    assert (image.pages, [(hit.kind, hit.page) for hit in hits]) == (3, [("match", 3)])
    image_row = engine.images.get_image_row(collection, image.id)
    preview = Image.open(io.BytesIO(engine.images.read_preview(image_row, 3)))
    assert np.abs(np.asarray(preview) - np.asarray(pages[2], float)).mean() < 12


def test_12_megapixel_image_and_thumbnail_are_mutual_nearest_neighbors(engine, collection):
    for name in ("astronaut", "cat", "rocket"):
        add_content(engine, collection, encode_image(load_photograph(name)), name)
    large = cv2.resize(load_photograph("coffee"), (4242, 2828), interpolation=cv2.INTER_CUBIC)
    thumbnail = encode_image(cv2.resize(large, (240, 160), interpolation=cv2.INTER_AREA))
    image_ids = [
        add_content(engine, collection, content, "coffee").id
        for content in (encode_image(large), thumbnail)
    ]

    nearest_ids = [
        search_collection(engine, collection, image_id, mode="similar").hits[0].image.id
        for image_id in image_ids
    ]
    assert nearest_ids == image_ids[::-1]
    result = search_collection(
        engine, collection, thumbnail, mode="match", filter='{"width": 4242}'
    )
    assert np.array(result.hits[0].match.polygon)[2] == pytest.approx((4242, 2828), abs=40)


def test_compare_images_returns_relation_and_distance(engine):
    def compare_images(first, second):
        return engine.searcher.compare_images(io.BytesIO(first), io.BytesIO(second))

    original = generate_jpeg(1)
    mirrored = encode_image(generate_image(1, 200, 150)[:, ::-1])

    comparison = compare_images(original, original)
    assert (comparison.match.relation, comparison.distance) == ("identical", 0)
    assert compare_images(mirrored, original).match.mirrored
    assert compare_images(original, generate_jpeg(2)).match is None


def test_acknowledged_writes_are_searchable_while_batch_is_queued(open_engine, tmp_path):
    with open_engine(tmp_path) as engine:
        add_image(engine, "c", 1, key="first")
        assert search_keys(engine, "c", generate_jpeg(1), mode="match") == ["first"]
        with open_engine(tmp_path) as worker:
            worker.start_worker()
            job = submit_batch(worker, "c", [("2", generate_jpeg(2))], [{"file": "2", "key": "2"}])
            worker.jobs.wait_for_job(job.id)
        submit_batch(engine, "c", [("queued", generate_jpeg(3))])

        assert search_keys(engine, "c", generate_jpeg(2), mode="match") == ["2"]
        add_image(engine, "c", 4, key="last")
        assert search_keys(engine, "c", generate_jpeg(4), mode="match") == ["last"]
