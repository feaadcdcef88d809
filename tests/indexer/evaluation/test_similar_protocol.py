"""The retrieval protocol and its metrics."""

import numpy as np
import pytest

from descriptors import cmed
from indexer.errors import InvalidRequestError
from indexer.evaluation.similar_protocol import (
    CurvePoint,
    build_alteration_variants,
    build_depth_variants,
    build_distance_variants,
    build_structure_variants,
    create_cmed_variant,
    evaluate_retrieval,
    summarize_rankings,
)
from tests.support.images import generate_image
from tests.support.textures import save_image

TUNED_PARAMS = cmed.PRESETS["tuned"]


def test_metrics_match_manual_computation():
    is_relevant = np.array([[1, 0, 1, 0, 0, 0], [0, 1, 0, 0, 0, 1]], bool)

    result = summarize_rankings("", is_relevant, cutoff_rank=3, source_first_rate=0.5)

    assert (result.precision, result.recall) == (0.5, 0.75)
    assert result.mean_average_precision == pytest.approx((1 + 2 / 3 + 1 / 2 + 2 / 6) / 4)
    # The ANMRR window is 4, so rank 6 counts as 5, and the mean ranks are 2 and 3.5.
    assert result.anmrr == pytest.approx((2 - 1.5 + 3.5 - 1.5) / (5 - 1.5) / 2)
    assert result.curve[-1] == CurvePoint(6, pytest.approx(1 / 3), 1)


@pytest.mark.slow
def test_retrieval_is_perfect_on_classes_separable_by_color(tmp_path, pool):
    for seed in range(9):
        rgb = np.uint8(generate_image(seed, 96, 72) * np.roll([1, 0.2, 0.2], seed))
        save_image(tmp_path / str(seed % 3) / f"{seed}.jpg", rgb)
    (tmp_path / "0" / "notes.txt").write_text("not an image")
    config = create_cmed_variant(TUNED_PARAMS).config
    variants = build_distance_variants(TUNED_PARAMS) | build_alteration_variants(config)
    fractions = []

    evaluation = evaluate_retrieval(tmp_path, variants, pool, fractions.append, cutoff_rank=3)

    assert (evaluation.image_count, evaluation.unreadable_count) == (9, 1)
    assert (evaluation.query_count, evaluation.cutoff_rank) == (9, 3)
    assert [result.name for result in evaluation.results] == list(variants)
    for result in evaluation.results:
        assert (result.precision, result.anmrr, result.mean_average_precision) == (1, 0, 1)
    assert evaluation.results[0].source_first_rate == 1
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def test_sweeps_match_the_tables_of_the_paper():
    structure_variants = build_structure_variants(cmed.PRESETS["paper"]).values()
    depth_variants = build_depth_variants(cmed.PRESETS["paper"]).values()

    assert [variant.config.dimensions for variant in structure_variants] == [109, 115, 172, 178] * 2
    assert [variant.config.params.depth for variant in depth_variants] == [*range(1, 9)]


def test_directory_without_labels_raises_an_error(tmp_path, pool):
    with pytest.raises(InvalidRequestError, match="subdirectory"):
        evaluate_retrieval(tmp_path, build_distance_variants(TUNED_PARAMS), pool, lambda _: None)
