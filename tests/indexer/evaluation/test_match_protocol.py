"""The matching protocol."""

import numpy as np
import pytest

from descriptors.keypoints import PRESETS
from indexer.errors import InvalidRequestError
from indexer.evaluation.match_protocol import (
    MatchingVariant,
    build_ranking_variants,
    evaluate_matching,
)
from indexer.evaluation.views import View
from tests.support.images import generate_image
from tests.support.textures import save_image

VIEWS = [View("half", area_fraction=0.5)]
DEFAULT_VARIANTS = {"steered": MatchingVariant(PRESETS["steered"])}


@pytest.mark.slow
def test_every_ranking_counts_hits_misses_and_false_matches(tmp_path, pool):
    for seed in range(4):
        save_image(tmp_path / f"{seed}.jpg", generate_image(seed))
    save_image(tmp_path / "blank.jpg", np.zeros((240, 320, 3), np.uint8))
    (tmp_path / "notes.txt").write_text("not an image")
    variants = build_ranking_variants(PRESETS["steered"]) | {
        "differential": MatchingVariant(PRESETS["differential"], "bayes")
    }

    evaluation = evaluate_matching(tmp_path, variants, pool, lambda _: None, views=VIEWS)

    assert (evaluation.image_count, evaluation.unreadable_count) == (5, 1)
    assert evaluation.query_count == 5
    for result in evaluation.results:
        (metrics,) = result.view_metrics
        assert (metrics.source_first_rate, metrics.miss_rate) == (0.8, 0.2)
        assert 1.4 <= metrics.mean_rank <= 1.8
        assert metrics.false_match_rate == (0 if result.name == "verified" else None)


def test_matching_negative_counts_as_false_match(tmp_path, pool):
    seeds = {"indexed/a": 0, "indexed/b": 1, "negatives/c": 1, "negatives/d": 2}
    for name, seed in seeds.items():
        save_image(tmp_path / f"{name}.jpg", generate_image(seed))

    evaluation = evaluate_matching(
        tmp_path / "indexed",
        DEFAULT_VARIANTS,
        pool,
        lambda _: None,
        views=VIEWS,
        negatives_directory=tmp_path / "negatives",
    )

    (metrics,) = evaluation.results[0].view_metrics
    assert (metrics.mean_rank, metrics.false_match_rate) == (1, 0.5)


def test_empty_directory_raises_an_error(tmp_path, pool):
    with pytest.raises(InvalidRequestError, match="no readable images"):
        evaluate_matching(tmp_path, DEFAULT_VARIANTS, pool, lambda _: None)
