"""Ranking by the paper's decision rules, checked against its equations."""

import math
from functools import cache
from typing import get_args

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from descriptors.keypoints import PRESETS, Keypoints
from descriptors.keypoints.differential import NOISE_SIGMA
from indexer.errors import InvalidRequestError
from indexer.index.id_map import Scope
from indexer.index.keypoints import KeypointIndex
from indexer.matching.voting_rules import rules
from indexer.matching.voting_rules.priors import (
    CollectionPrior,
    MatchBoxes,
    compute_histogram_probabilities,
)
from indexer.matching.voting_rules.rules import Rule, rank_pages, rank_pages_by_rules
from indexer.models import PageDescriptor, PageRef
from tests.support.images import generate_image
from tests.support.matching import extract_from_rgb

RULES = get_args(Rule)

each_preset = pytest.mark.parametrize("preset", ["differential", "steered"])


def extract_quantized(rgb, preset, *, is_query=False):
    keypoints = extract_from_rgb(rgb, PRESETS[preset], is_query=is_query)
    return Keypoints.from_bytes(keypoints.to_bytes())


@cache
def generate_keypoints(seed, preset):
    return extract_quantized(generate_image(seed), preset)


def generate_crop_query(seed, preset):
    """Return the keypoints of a rotated, relit crop of image `seed`."""
    crop = np.rot90(generate_image(seed)[40:220, 60:280]) // 2 + 60
    return extract_quantized(crop, preset, is_query=True)


class GeneratedCorpus:
    """An index of generated images. An image's id is its seed."""

    def __init__(self, preset, seeds):
        self.preset = preset
        self.index = KeypointIndex(PRESETS[preset])
        self.pages = {}
        self.add_pages(seeds)

    def add_pages(self, seeds, pages=None):
        pages = pages or [generate_keypoints(seed, self.preset) for seed in seeds]
        added = {PageRef(seed, 1): page for seed, page in zip(seeds, pages, strict=True)}
        self.pages |= added
        entries = [PageDescriptor(ref, page.to_bytes()) for ref, page in added.items()]
        self.index.apply_changes([], entries)

    def load_keypoints(self, refs):
        return {ref: self.pages[ref] for ref in refs if ref in self.pages}

    def rank_image_ids(self, query, rule, **options):
        hits = rank_pages(query, self.index, self.load_keypoints, rule, **options)
        return [hit.ref.image_id for hit in hits]


@each_preset
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.slow
def test_each_rule_ranks_source_of_crop_first(preset, rule):
    corpus = GeneratedCorpus(preset, range(12))
    for seed in 2, 9:
        assert corpus.rank_image_ids(generate_crop_query(seed, preset), rule)[0] == seed


@each_preset
@pytest.mark.parametrize("alpha", [0.35, 0.5])
def test_scores_equal_equations_10_and_11(preset, alpha, monkeypatch):
    corpus, query = GeneratedCorpus(preset, range(4)), generate_crop_query(1, preset)
    radius = rules.TIGHT_RADIUS * NOISE_SIGMA * math.sqrt(query.vectors.shape[1])
    beta = alpha / 4
    all_vectors = np.vstack([page.vectors for page in corpus.pages.values()])
    neighbors = corpus.index.search_neighbors(
        query.vectors, 128, odd_count=query.odd_count, probe_count=16
    )
    match_counts = ((neighbors.distances < radius**2) & ~neighbors.mirrored).sum(axis=1)
    p_base = frequencies = np.maximum(match_counts, 1) / len(all_vectors)
    if preset == "differential":
        monkeypatch.setattr(rules, "_PRIOR_SAMPLE_KEYPOINTS_PER_PAGE", 10_000)
        boxes = MatchBoxes(query.vectors, radius)
        exact_frequencies = (cdist(query.vectors, all_vectors) <= radius).mean(axis=1)
        frequencies = np.maximum(frequencies, exact_frequencies)
        p_base = np.maximum(CollectionPrior(all_vectors).compute_probabilities(boxes), frequencies)

    rankings = rank_pages_by_rules(query, corpus.index, corpus.load_keypoints, RULES, alpha=alpha)

    assert rankings["votes"]
    for ref, vote_count in rankings["votes"]:
        page = corpus.pages[ref]
        p_image = p_base
        if preset == "differential":
            p_image = np.maximum(compute_histogram_probabilities(page.vectors, boxes), frequencies)
        is_matched = cdist(query.vectors, page.vectors).min(axis=1) < radius
        miss_r, miss_b = (1 - p_image) ** len(page), (1 - p_base) ** len(page)
        match_factors = (alpha + (1 - alpha) * (1 - miss_r)) / (beta + (1 - beta) * (1 - miss_b))
        miss_factors = ((1 - alpha) * miss_r) / ((1 - beta) * miss_b)
        equation_10 = np.log(match_factors[is_matched]).sum()
        equation_11 = equation_10 + np.log(miss_factors[~is_matched]).sum()
        assert vote_count == is_matched.sum()
        assert dict(rankings["bayes"])[ref] == pytest.approx(equation_10, rel=1e-3)
        assert dict(rankings["bayes_unmatched"])[ref] == pytest.approx(equation_11, rel=1e-3)


def test_single_factors_equal_precomputed_values():
    arguments = np.array([0.5]), np.array([0.1]), 2, 0.4, 0.2
    assert np.exp(rules.compute_match_evidence(*arguments)) == pytest.approx(0.85 / 0.352)
    assert np.exp(rules.compute_miss_evidence(*arguments)) == pytest.approx(0.15 / 0.648)


def test_prior_is_refitted_only_after_index_grows(monkeypatch):
    samples = []

    def record_fit(sample):
        samples.append(sample)
        return CollectionPrior(sample)

    monkeypatch.setattr(rules, "CollectionPrior", record_fit)
    corpus = GeneratedCorpus("differential", range(8))
    query = generate_crop_query(1, "differential")
    fit_counts = []
    for seeds in [], [8], [9, 10, 11]:
        corpus.add_pages(seeds)
        corpus.rank_image_ids(query, "bayes")
        fit_counts.append(len(samples))
    assert fit_counts == [1, 1, 2]


@each_preset
def test_shortlist_preserves_source_and_its_score(preset, monkeypatch):
    corpus, query = GeneratedCorpus(preset, range(12)), generate_crop_query(5, preset)
    arguments = query, corpus.index, corpus.load_keypoints, "bayes"
    expected = rank_pages(*arguments, limit=1)

    monkeypatch.setattr(rules, "_MIN_SHORTLIST_LENGTH", 2)

    assert rank_pages(*arguments, limit=1) == expected
    assert 5 not in corpus.rank_image_ids(query, "bayes", limit=1, scope=Scope(excluded_ids=(5,)))


@each_preset
def test_only_live_pages_in_scope_are_ranked(preset):
    corpus, query = GeneratedCorpus(preset, range(4)), generate_crop_query(1, preset)
    corpus.add_pages([7, 5, 6], [generate_keypoints(1, preset)] * 3)
    assert corpus.rank_image_ids(query, "votes", limit=4) == [1, 5, 6, 7]

    corpus.index.apply_changes([1], [])
    del corpus.pages[5, 1]

    scope = Scope(included_ids=np.array([1, 5, 7]))
    assert corpus.rank_image_ids(query, "bayes", scope=scope) == [7]


@each_preset
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.slow
def test_ranking_is_empty_if_either_side_has_no_keypoints(preset, rule):
    blank = extract_quantized(np.zeros((64, 64, 3), np.uint8), preset)
    textured = generate_keypoints(0, preset)
    corpus = GeneratedCorpus(preset, [])
    assert corpus.rank_image_ids(textured, rule) == []
    corpus.add_pages(range(300), [blank] * 300)
    assert corpus.rank_image_ids(textured, rule) == []
    corpus.add_pages([300], [textured])
    assert corpus.rank_image_ids(blank, rule) == []
    assert corpus.rank_image_ids(textured, rule) == [300]


@pytest.mark.parametrize("alpha", [0, 1, -0.5, math.nan])
def test_alpha_outside_unit_interval_is_rejected(alpha):
    corpus = GeneratedCorpus("steered", [0])
    with pytest.raises(InvalidRequestError, match="0 < alpha < 1"):
        corpus.rank_image_ids(generate_keypoints(0, "steered"), "bayes", alpha=alpha)
