"""In `auto` mode, keypoints reorder the similar images, and a model adds candidates to verify."""

import io

import numpy as np
import pytest

from descriptors import registry
from indexer.matching.matcher import MatchResult
from indexer.search import retrieval
from tests.support.engine import add_image, search_collection, search_keys, submit_batch
from tests.support.images import encode_image, generate_image, generate_jpeg
from tests.support.toy_extractor import HistogramExtractor


@pytest.fixture(scope="module")
def query():
    """Tiles of image 3 in gray: many local matches, but neither its colors nor its geometry."""
    gray = generate_image(3, 200, 150).dot([0.299, 0.587, 0.114]).astype(np.uint8)
    tiles = gray.reshape(3, 50, 4, 50)[::-1, :, ::-1].reshape(150, 200)
    return encode_image(np.dstack([tiles] * 3))


@pytest.fixture(scope="module")
def images(engine):
    """The name of a collection of 40 images, each keyed by its seed."""
    files = [(f"{seed}.jpg", generate_jpeg(seed)) for seed in range(40)]
    manifest = [{"file": f"{seed}.jpg", "key": str(seed), "seed": seed} for seed in range(40)]
    engine.jobs.wait_for_job(submit_batch(engine, "retrieval-images", files, manifest).id)
    return "retrieval-images"


def test_unverified_votes_reorder_similar_hits(engine, images, query):
    by_color = search_collection(engine, images, query, mode="similar", limit=40).hits

    hits = search_collection(engine, images, query, limit=40, min_overlap=1.0).hits

    assert by_color[0].image.key != "3"
    assert hits[0].image.key == "3"
    assert {hit.kind for hit in hits} == {"similar"}
    assert {h.image.key: h.distance for h in hits} == {h.image.key: h.distance for h in by_color}
    scores = [hit.score for hit in hits]
    assert scores == sorted(scores, reverse=True)


def test_pages_are_slices_of_one_ranking(engine, images, query):
    expected = search_keys(engine, images, query, limit=40)

    pages = [search_keys(engine, images, query, limit=3, offset=i) for i in range(0, 40, 3)]

    assert [key for page in pages for key in page] == expected


def test_explicit_distance_ranks_by_distance_alone(engine, images, query):
    expected = search_keys(engine, images, query, mode="similar")

    assert search_keys(engine, images, query, distance="ls", min_overlap=1.0) == expected


def test_votes_respect_filter(engine, images, query):
    keys = search_keys(engine, images, query, filter='{"metadata.seed": {"gte": 37}}')

    assert sorted(keys) == ["37", "38", "39"]


@pytest.mark.slow
def test_model_neighbors_are_verified_when_votes_find_nothing(open_engine, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "EXTRACTORS", [*registry.EXTRACTORS, HistogramExtractor()])
    # Votes miss a source only in a collection that is too large for a test.
    monkeypatch.setattr(retrieval, "find_matches", lambda *_, **__: MatchResult("no_match", []))
    crop = io.BytesIO(encode_image(generate_image(2, 200, 150)[10:140, 30:190]))
    with open_engine(tmp_path, processes=1) as engine:
        engine.collections.configure_collection("c", {"histogram": "default"})
        for seed in range(6):
            add_image(engine, "c", seed, key=str(seed))

        result = search_collection(engine, "c", crop)

    assert result.verdict == "match"
    assert [hit.kind for hit in result.hits] == ["match"] + ["similar"] * 5
    assert (result.hits[0].image.key, result.hits[0].match.relation) == ("2", "part_of")
