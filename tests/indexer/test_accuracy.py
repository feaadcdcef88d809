"""End-to-end accuracy on generated images, so that a refactoring cannot change it unnoticed."""

import numpy as np
import pytest

from indexer.evaluation.views import View, render_view
from tests.support.engine import search_keys, submit_batch
from tests.support.images import encode_image, generate_image

pytestmark = pytest.mark.slow

COLLECTION = "accuracy"
STORED_SEEDS = range(40)
ABSENT_SEEDS = range(40, 60)
VIEW = View("hard", area_fraction=0.2, max_rotation_degrees=180, scale=0.8, lighting_change=1)


@pytest.fixture(scope="module")
def filled_engine(engine):
    files = [(str(seed), encode_image(generate_image(seed))) for seed in STORED_SEEDS]
    manifest = [{"file": name, "key": name} for name, _ in files]
    engine.jobs.wait_for_job(submit_batch(engine, COLLECTION, files, manifest).id)
    return engine


def search_view(engine, seed, view, mode):
    query = render_view(generate_image(seed), view, np.random.default_rng(seed)).jpeg
    return search_keys(engine, COLLECTION, query, mode=mode, limit=1)


def count_sources_ranked_first(engine, view, mode):
    return sum(search_view(engine, seed, view, mode) == [str(seed)] for seed in STORED_SEEDS)


def test_match_recall_on_small_rotated_relit_views(filled_engine):
    assert count_sources_ranked_first(filled_engine, VIEW, "match") >= 39


def test_absent_sources_give_no_match(filled_engine):
    assert not any(search_view(filled_engine, seed, VIEW, "match") for seed in ABSENT_SEEDS)


def test_similar_recall_on_crops(filled_engine):
    assert count_sources_ranked_first(filled_engine, View("crop", 0.25), "similar") >= 39
