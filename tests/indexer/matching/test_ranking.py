"""The order of the hits of `find_matches`."""

import numpy as np
import pytest

from tests.support.images import generate_image, load_photograph
from tests.support.matching import InMemoryCollection, recompress_image, resize_image


@pytest.mark.parametrize("block_size", [8, 128])
@pytest.mark.slow
def test_hits_for_smaller_limit_are_prefix_of_hits_for_larger_limit(block_size):
    original, rng = generate_image(60, 150, 130), np.random.default_rng(0)
    margins, qualities = rng.integers(0, 16, (40, 2)), rng.integers(40, 95, 40).tolist()
    corpus = InMemoryCollection(
        recompress_image(original[y:, x:], quality)
        for (y, x), quality in zip(margins, qualities, strict=True)
    )

    all_hits = corpus.find_matches(original, limit=100, block_size=block_size).hits

    assert sorted(hit.ref.image_id for hit in all_hits) == list(range(40))
    assert all_hits == sorted(all_hits, key=lambda hit: -hit.score)
    for limit in 1, 7, 20:
        hits = corpus.find_matches(original, limit=limit, block_size=block_size).hits
        assert hits == all_hits[:limit]


@pytest.mark.parametrize("query_scale", [0.25, 0.4, 1.0])
def test_original_ranks_above_downscaled_copy(query_scale):
    original = load_photograph("coffee")
    corpus = InMemoryCollection([resize_image(original, 0.5), original])

    assert corpus.find_image_ids(resize_image(original[30:, 50:], query_scale)) == [1, 0]


def test_original_ranks_above_its_enlargement_for_its_own_crop():
    original = load_photograph("coffee")
    corpus = InMemoryCollection([resize_image(original, 2), original])

    assert corpus.find_image_ids(original[30:, 50:]) == [1, 0]
