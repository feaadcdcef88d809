"""The decision rules of "Bayesian decision versus voting" (Mohr, Picard and Schmid, 1997).

The index produces a shortlist of pages. Each is then matched on its exact stored descriptors, so a
page's score does not depend on the rest of the shortlist.
"""

import itertools
import math
from collections.abc import Collection
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from descriptors.keypoints import Keypoints
from descriptors.keypoints.differential import NOISE_SIGMA
from indexer.errors import InvalidRequestError
from indexer.index.id_map import ALL_IMAGES, IdMap, Scope
from indexer.index.keypoints import KeypointIndex
from indexer.matching.keypoint_loader import KeypointLoader
from indexer.matching.voting_rules.priors import (
    CollectionPrior,
    MatchBoxes,
    compute_histogram_probabilities,
)
from indexer.matching.voting_rules.semilocal import (
    find_neighborhoods,
    find_radius_matches,
    find_semilocal_matches,
)
from indexer.models import PageRef

Rule = Literal["votes", "semilocal", "bayes", "bayes_unmatched", "bayes_semilocal"]

DEFAULT_ALPHA = 0.35

TIGHT_RADIUS, LOOSE_RADIUS = 1.15, 1.5
"""Match radii, as multiples of the typical descriptor distance between two views of a keypoint.
The semi-local rules use the loose one, because they need a keypoint's neighbors to match too."""

_NEIGHBOR_COUNT = 128
_PROBE_COUNT = 16
_MIN_SHORTLIST_LENGTH = 200
_LOAD_BATCH_SIZE = 64
_PRIOR_SAMPLE_PAGES = 200
_PRIOR_SAMPLE_KEYPOINTS_PER_PAGE = 100
_REFIT_GROWTH_FACTOR = 1.25
_MAX_PROBABILITY = 1 - 1e-9

_prior_cache: WeakKeyDictionary[KeypointIndex, tuple[int, CollectionPrior]] = WeakKeyDictionary()
"""For each index, its keypoint count when the prior was fitted, and that prior."""


class RankedPage(NamedTuple):
    ref: PageRef
    score: float
    """The number of matched keypoints, or the log of Eq. 10 or 11 without the constant P(R)."""


def rank_pages(
    query: Keypoints,
    index: KeypointIndex,
    load_keypoints: KeypointLoader,
    rule: Rule,
    *,
    alpha: float = DEFAULT_ALPHA,
    scope: Scope = ALL_IMAGES,
    limit: int = 20,
) -> list[RankedPage]:
    """Rank the pages in `scope` that match any query keypoint under `rule`, best first.

    `alpha` is the probability that a keypoint is detected again in another view of its image.
    """
    rankings = rank_pages_by_rules(
        query, index, load_keypoints, [rule], alpha=alpha, scope=scope, limit=limit
    )
    return rankings[rule]


def rank_pages_by_rules(
    query: Keypoints,
    index: KeypointIndex,
    load_keypoints: KeypointLoader,
    rules: Collection[Rule],
    *,
    alpha: float = DEFAULT_ALPHA,
    scope: Scope = ALL_IMAGES,
    limit: int = 20,
) -> dict[Rule, list[RankedPage]]:
    """Like `rank_pages` for each of `rules`, with the descriptors matched only once."""
    if not 0 < alpha < 1:
        raise InvalidRequestError("bad_alpha", f"alpha must satisfy 0 < alpha < 1, got {alpha}.")
    rankings: dict[Rule, list[RankedPage]] = {rule: [] for rule in rules}
    if not len(query) or not index.id_map.compute_mask(scope).any():
        return rankings
    scorer = _RuleScorer(query, index, load_keypoints, scope, rules, alpha)
    refs = scorer.select_shortlist(max(limit, _MIN_SHORTLIST_LENGTH))
    for batch in itertools.batched(refs, _LOAD_BATCH_SIZE, strict=False):
        for ref, candidate in load_keypoints(batch).items():
            for rule, score in scorer.score_page(candidate).items():
                rankings[rule].append(RankedPage(ref, score))
    return {
        rule: sorted(hits, key=lambda hit: (-hit.score, hit.ref))[:limit]
        for rule, hits in rankings.items()
    }


def compute_match_evidence(
    p_image: NDArray[np.float64],
    p_base: NDArray[np.float64],
    keypoint_count: int | NDArray[np.int32],
    alpha: float,
    beta: float,
) -> NDArray[np.float64]:
    """Return the log of Eq. 10's factor for a matched keypoint. `keypoint_count` is the page's."""

    def compute_log_likelihood(p_true: float, p: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.log(p_true - (1 - p_true) * np.expm1(_compute_log_no_match(p, keypoint_count)))

    return compute_log_likelihood(alpha, p_image) - compute_log_likelihood(beta, p_base)


def compute_miss_evidence(
    p_image: NDArray[np.float64],
    p_base: NDArray[np.float64],
    keypoint_count: int,
    alpha: float,
    beta: float,
) -> NDArray[np.float64]:
    """Return the log of Eq. 11's factor for an unmatched keypoint, with p_B in its denominator."""
    return (
        math.log((1 - alpha) / (1 - beta))
        + _compute_log_no_match(p_image, keypoint_count)
        - _compute_log_no_match(p_base, keypoint_count)
    )


def _compute_log_no_match(
    p: NDArray[np.float64], keypoint_count: int | NDArray[np.int32]
) -> NDArray[np.float64]:
    """Return log((1 - p) ** keypoint_count)."""
    return np.multiply(keypoint_count, np.log1p(-np.minimum(p, _MAX_PROBABILITY)))


class _MatchCriterion(NamedTuple):
    radius: float
    p_base: NDArray[np.float64]
    frequencies: NDArray[np.float64]
    """The observed fraction of stored descriptors that match. It bounds p_B and p_R from below."""
    boxes: MatchBoxes | None
    """None for steered descriptors, which have too many dimensions for histograms."""

    def compute_probabilities(
        self, candidate: Keypoints
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return p_R and p_B for each query keypoint."""
        if self.boxes is None:
            return self.p_base, self.p_base
        p_image = compute_histogram_probabilities(candidate.vectors, self.boxes)
        return np.maximum(p_image, self.frequencies), self.p_base


class _RuleScorer:
    """Precomputes what depends only on the query, and scores pages against it."""

    def __init__(
        self,
        query: Keypoints,
        index: KeypointIndex,
        load_keypoints: KeypointLoader,
        scope: Scope,
        rules: Collection[Rule],
        alpha: float,
    ) -> None:
        self._query = query
        self._rules = rules
        self._alpha = alpha
        self._neighborhoods = None
        if any(rule.endswith("semilocal") for rule in rules):
            self._neighborhoods = find_neighborhoods(_transpose_array(query.frames))
        neighbors = index.search_neighbors(
            query.vectors,
            _NEIGHBOR_COUNT,
            scope,
            odd_count=query.odd_count,
            probe_count=_PROBE_COUNT,
        )
        self._neighbor_rows = neighbors.row_ids
        self._neighbor_distances = np.where(neighbors.mirrored, np.inf, neighbors.distances)
        self._id_map = index.id_map
        self._keypoint_counts = index.keypoint_counts[: len(self._id_map)]
        self._in_scope = self._id_map.compute_mask(scope)
        self._beta = alpha / max(int(self._in_scope.sum()), 1)

        prior = None
        if index.params.kind == "differential":
            prior = _get_prior(index, self._id_map, self._keypoint_counts, load_keypoints)
        typical_distance = NOISE_SIGMA * math.sqrt(query.vectors.shape[1])
        self._tight = self._create_criterion(typical_distance * TIGHT_RADIUS, prior)
        self._loose = self._create_criterion(typical_distance * LOOSE_RADIUS, prior)

    def _create_criterion(self, radius: float, prior: CollectionPrior | None) -> _MatchCriterion:
        match_counts = np.maximum((self._neighbor_distances < radius**2).sum(axis=1), 1)
        total_count = max(self._keypoint_counts[self._in_scope].sum(), 1)
        frequencies = match_counts / total_count
        if prior is None:
            return _MatchCriterion(radius, frequencies, frequencies, None)
        # The neighbor lists saturate for common descriptors, and the sample misses rare ones.
        vectors = self._query.vectors
        frequencies = np.maximum(frequencies, prior.compute_match_fractions(vectors, radius))
        boxes = MatchBoxes(vectors, radius)
        p_base = np.maximum(prior.compute_probabilities(boxes), frequencies)
        return _MatchCriterion(radius, p_base, frequencies, boxes)

    def select_shortlist(self, max_length: int) -> list[PageRef]:
        """Return all pages in scope, or the best `max_length` by Eq. 10 on the index's results."""
        row_ids = np.flatnonzero(self._in_scope)
        if len(row_ids) > max_length:
            keypoint_ids, ranks = np.nonzero(self._neighbor_distances < self._loose.radius**2)
            pairs = [keypoint_ids, self._neighbor_rows[keypoint_ids, ranks]]
            keypoint_ids, voted_rows = np.unique(pairs, axis=1)
            p_base = self._tight.p_base[keypoint_ids]
            weights = compute_match_evidence(
                p_base, p_base, self._keypoint_counts[voted_rows], self._alpha, self._beta
            )
            row_ids, row_indexes = np.unique(voted_rows, return_inverse=True)
            scores = np.bincount(row_indexes, weights)
            row_ids = row_ids[np.argsort(-scores, kind="stable")[:max_length]]
        return [self._id_map.get_ref(row_id) for row_id in row_ids.tolist()]

    def score_page(self, candidate: Keypoints) -> dict[Rule, float]:
        """Return the page's score for each rule under which at least one keypoint matches."""
        radius = self._tight.radius if self._neighborhoods is None else self._loose.radius
        vectors = _transpose_array(candidate.vectors)
        matches, distances = find_radius_matches(self._query.vectors, vectors, radius)
        parameters = len(candidate), self._alpha, self._beta
        scores: dict[Rule, float] = {}

        is_matched = (matches[:, 0] >= 0) & (distances[:, 0] < self._tight.radius**2)
        if is_matched.any():
            scores["votes"] = is_matched.sum()
            if "bayes" in self._rules or "bayes_unmatched" in self._rules:
                p_image, p_base = self._tight.compute_probabilities(candidate)
                match_evidence = compute_match_evidence(p_image, p_base, *parameters)
                miss_evidence = compute_miss_evidence(p_image, p_base, *parameters)
                scores["bayes"] = match_evidence[is_matched].sum()
                scores["bayes_unmatched"] = scores["bayes"] + miss_evidence[~is_matched].sum()
        if self._neighborhoods is not None:
            frames = _transpose_array(candidate.frames)
            is_matched = find_semilocal_matches(matches, self._neighborhoods, frames)
            if is_matched.any():
                scores["semilocal"] = is_matched.sum()
                p_image, p_base = self._loose.compute_probabilities(candidate)
                match_evidence = compute_match_evidence(p_image, p_base, *parameters)
                scores["bayes_semilocal"] = match_evidence[is_matched].sum()
        return {rule: float(scores[rule]) for rule in self._rules if rule in scores}


def _get_prior(
    index: KeypointIndex,
    id_map: IdMap,
    keypoint_counts: NDArray[np.int32],
    load_keypoints: KeypointLoader,
) -> CollectionPrior | None:
    """Return the cached prior, refitted if `index` has grown. None if it has no keypoints."""
    total_count = int(keypoint_counts.sum())
    fitted_count, prior = _prior_cache.get(index, (0, None))
    if total_count > fitted_count * _REFIT_GROWTH_FACTOR:
        row_ids = np.flatnonzero(id_map.is_live & (keypoint_counts > 0))
        rng = np.random.default_rng(0)
        refs = [id_map.get_ref(row_id) for row_id in rng.permutation(row_ids)[:_PRIOR_SAMPLE_PAGES]]
        sample = [
            rng.permutation(keypoints.vectors)[:_PRIOR_SAMPLE_KEYPOINTS_PER_PAGE]
            for _, keypoints in sorted(load_keypoints(refs).items())
        ]
        if sample:
            prior = CollectionPrior(np.vstack(sample))
            _prior_cache[index] = total_count, prior
    return prior


def _transpose_array(array: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.ascontiguousarray(array.T)
