"""The Bayesian voting paper's protocol: query with a view of an image, and measure its rank."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Literal, NamedTuple, get_args

import numpy as np

from descriptors.keypoints import KeypointParams, Keypoints
from indexer.errors import InvalidRequestError
from indexer.evaluation.dataset import list_files
from indexer.evaluation.edits.registry import EDITS
from indexer.evaluation.features import (
    extract_serialized_keypoints,
    extract_view_keypoints,
    map_readable_paths,
)
from indexer.evaluation.views import View
from indexer.index.id_map import Scope
from indexer.index.keypoints import KeypointIndex
from indexer.matching.matcher import find_matches
from indexer.matching.voting_rules.rules import DEFAULT_ALPHA, RankedPage, Rule, rank_pages_by_rules
from indexer.models import PageDescriptor, PageRef
from indexer.runtime.process_pool import ProcessPool
from indexer.runtime.stages import Stage

Ranking = Literal["verified", Rule]

CROP_VIEWS = tuple(
    View(f"{percent}%", area_fraction=percent / 100) for percent in (100, 50, 25, 16, 9)
)
"""The window sizes of the paper's Fig. 7."""
TRANSFORMED_VIEWS = (
    View("turned", area_fraction=0.25, max_rotation_degrees=180),
    View("zoomed out", area_fraction=0.5, scale=0.6),
    View("zoomed in", area_fraction=0.25, scale=1.6),
    View("mirrored", area_fraction=0.5, is_mirrored=True),
    View("relit", area_fraction=0.5, lighting_change=1),
)
EDIT_VIEWS = tuple(View(name.replace("_", " "), tilt_degrees=0, edit=name) for name in EDITS)
ALL_VIEWS = CROP_VIEWS + TRANSFORMED_VIEWS + EDIT_VIEWS

MAX_HIT_RANK = 20
"""A source that ranks below this counts as a miss."""
_MAX_RANKING_LENGTH = 2000


@dataclass(frozen=True, slots=True)
class MatchingVariant:
    params: KeypointParams
    ranking: Ranking = "verified"
    alpha: float = DEFAULT_ALPHA


type MatchingVariants = Mapping[str, MatchingVariant]
"""The variants to compare, keyed by their names in the results."""


@dataclass(frozen=True, slots=True)
class ViewMetrics:
    """One variant's metrics under one view. Rates are in [0, 1]."""

    view: View
    mean_rank: float
    """Tied images get the mean of their ranks. All images that a ranking omits are tied."""
    source_first_rate: float
    miss_rate: float
    false_match_rate: float | None
    """Among queries with no source. None for the voting rules, which give no verdict."""


@dataclass(frozen=True, slots=True)
class MatchingResult:
    name: str
    view_metrics: tuple[ViewMetrics, ...]


@dataclass(frozen=True, slots=True)
class MatchingEvaluation:
    image_count: int
    unreadable_count: int
    query_count: int
    """Per view."""
    results: tuple[MatchingResult, ...]


def build_ranking_variants(
    params: KeypointParams, alpha: float = DEFAULT_ALPHA
) -> MatchingVariants:
    return {ranking: MatchingVariant(params, ranking, alpha) for ranking in get_args(Ranking)}


def evaluate_matching(
    directory: Path,
    variants: MatchingVariants,
    pool: ProcessPool,
    on_progress: Callable[[float], None],
    *,
    views: Sequence[View] = ALL_VIEWS,
    max_queries: int = 100,
    seed: int = 0,
    negatives_directory: Path | None = None,
) -> MatchingEvaluation:
    """Evaluate every variant on the same views of up to `max_queries` random images.

    False matches are counted on views of the images in `negatives_directory`. Without it, each
    query is repeated with its source excluded, so duplicates in `directory` count as false matches.
    """
    if not variants or not views or max_queries < 1:
        raise InvalidRequestError(
            "bad_evaluation",
            "Evaluation requires at least 1 variant, 1 view and 1 query; got "
            f"{len(variants)}, {len(views)} and {max_queries}.",
        )
    paths = _require_files(directory)
    rng = np.random.default_rng(seed)
    shuffled_ids = rng.permutation(len(paths)).tolist()
    negative_paths = _require_files(negatives_directory) if negatives_directory else []
    negative_paths = [
        negative_paths[index] for index in rng.permutation(len(negative_paths))[:max_queries]
    ]
    # Variants with the same parameters share one index and one set of queries.
    groups: dict[KeypointParams, dict[str, MatchingVariant]] = defaultdict(dict)
    for name, variant in variants.items():
        groups[variant.params][name] = variant

    metrics_by_variant: dict[str, list[ViewMetrics]] = {name: [] for name in variants}
    stages = Stage(pool, on_progress).split_progress(*[1] * len(groups))
    for (params, group), stage in zip(groups.items(), stages, strict=True):
        indexing_stage, *view_stages = stage.split_progress(
            len(paths) / max_queries / 4, *[1] * len(views)
        )
        descriptors = dict(
            map_readable_paths(
                extract_serialized_keypoints, paths, [(params,)] * len(paths), indexing_stage
            )
        )
        if not descriptors:
            raise _create_no_images_error(directory)
        evaluator = _QueryEvaluator(params, descriptors, group, not negatives_directory)
        source_ids = [image_id for image_id in shuffled_ids if image_id in descriptors]
        source_ids = source_ids[:max_queries]
        query_paths = [paths[image_id] for image_id in source_ids] + negative_paths

        for view_index, (view, view_stage) in enumerate(zip(views, view_stages, strict=True)):
            rendering_stage, search_stage = view_stage.split_progress(1, 3)
            queries = _render_queries(
                query_paths, source_ids, params, view, (seed, view_index), rendering_stage
            )
            if negatives_directory and all(query.source_id is not None for query in queries):
                raise _create_no_images_error(negatives_directory)
            outcomes = list(search_stage.map_concurrently(evaluator.evaluate_query, queries))
            for name in group:
                metrics = _summarize_outcomes(view, [outcome[name] for outcome in outcomes])
                metrics_by_variant[name].append(metrics)

    return MatchingEvaluation(
        image_count=len(descriptors),
        unreadable_count=len(paths) - len(descriptors),
        query_count=len(source_ids),
        results=tuple(
            MatchingResult(name, tuple(view_metrics))
            for name, view_metrics in metrics_by_variant.items()
        ),
    )


class _Query(NamedTuple):
    keypoints: Keypoints
    source_id: int | None
    """None for a view of a negative image."""


class _QueryOutcome(NamedTuple):
    rank: float | None = None
    is_miss: bool = False
    is_false_match: bool | None = None


def _render_queries(
    paths: Sequence[Path],
    source_ids: Sequence[int],
    params: KeypointParams,
    view: View,
    seed: tuple[int, ...],
    stage: Stage,
) -> list[_Query]:
    """Extract a view of each readable file. The paths beyond `source_ids` are negatives."""
    argument_tuples = [(params, view, (*seed, index)) for index in range(len(paths))]
    results = map_readable_paths(extract_view_keypoints, paths, argument_tuples, stage)
    return [
        _Query(keypoints, source_ids[index] if index < len(source_ids) else None)
        for index, keypoints in results
    ]


class _QueryEvaluator:
    """Searches an in-memory index in the state that the service reaches after compaction.

    `descriptors` holds serialized keypoints by image id. With `leave_one_out`, false matches are
    counted by repeating each query with its source excluded.
    """

    def __init__(
        self,
        params: KeypointParams,
        descriptors: Mapping[int, bytes],
        variants: MatchingVariants,
        leave_one_out: bool,
    ) -> None:
        self._descriptors = descriptors
        self._variants = variants
        self._leave_one_out = leave_one_out
        entries = [
            PageDescriptor(PageRef(image_id, 1), data) for image_id, data in descriptors.items()
        ]
        self._index = KeypointIndex(params)
        self._index.apply_changes([], entries)
        if self._index.needs_rebuild:
            order = np.random.default_rng(0).permutation(len(entries))
            shuffled = [entries[index] for index in order]
            self._index = self._index.create_replacement(lambda count: shuffled[:count])
            self._index.apply_changes([], entries)

    def evaluate_query(self, query: _Query) -> dict[str, _QueryOutcome]:
        """Return each variant's outcome."""
        rule_outcomes = self._evaluate_voting_rules(query)
        outcomes = {}
        for name, variant in self._variants.items():
            if variant.ranking == "verified":
                outcomes[name] = self._evaluate_verified_search(query)
            else:
                key = variant.ranking, variant.alpha
                outcomes[name] = rule_outcomes.get(key, _QueryOutcome())
        return outcomes

    def _evaluate_voting_rules(self, query: _Query) -> dict[tuple[Rule, float], _QueryOutcome]:
        """Rules with the same alpha share one search. They give no verdict on a negative."""
        if query.source_id is None:
            return {}
        rules_by_alpha: dict[float, list[Rule]] = defaultdict(list)
        for variant in self._variants.values():
            if variant.ranking != "verified":
                rules_by_alpha[variant.alpha].append(variant.ranking)
        outcomes = {}
        for alpha, rules in rules_by_alpha.items():
            rankings = rank_pages_by_rules(
                query.keypoints,
                self._index,
                self._load_keypoints,
                rules,
                alpha=alpha,
                limit=_MAX_RANKING_LENGTH,
            )
            for rule, hits in rankings.items():
                outcomes[rule, alpha] = self._rank_source(hits, query.source_id)
        return outcomes

    def _evaluate_verified_search(self, query: _Query) -> _QueryOutcome:
        search_index = partial(
            find_matches, query.keypoints, self._index, self._load_keypoints, limit=MAX_HIT_RANK
        )
        hits = [RankedPage(hit.ref, hit.score) for hit in search_index().hits]
        if query.source_id is None:
            return _QueryOutcome(is_false_match=bool(hits))
        outcome = self._rank_source(hits, query.source_id)
        if not self._leave_one_out:
            return outcome
        false_hits = search_index(scope=Scope(excluded_ids=(query.source_id,))).hits
        return outcome._replace(is_false_match=bool(false_hits))

    def _rank_source(self, hits: Sequence[RankedPage], source_id: int) -> _QueryOutcome:
        source_score = next((hit.score for hit in hits if hit.ref.image_id == source_id), None)
        if source_score is None:
            return _QueryOutcome((len(hits) + 1 + len(self._descriptors)) / 2, is_miss=True)
        higher_count = sum(hit.score > source_score for hit in hits)
        tied_count = sum(hit.score == source_score for hit in hits)
        rank = higher_count + (1 + tied_count) / 2
        return _QueryOutcome(rank, is_miss=rank > MAX_HIT_RANK)

    def _load_keypoints(self, refs: Sequence[PageRef]) -> dict[PageRef, Keypoints]:
        return {ref: Keypoints.from_bytes(self._descriptors[ref.image_id]) for ref in refs}


def _summarize_outcomes(view: View, outcomes: Sequence[_QueryOutcome]) -> ViewMetrics:
    ranks = [outcome.rank for outcome in outcomes if outcome.rank is not None]
    verdicts = [
        outcome.is_false_match for outcome in outcomes if outcome.is_false_match is not None
    ]
    first_count = sum(outcome.rank == 1 and not outcome.is_miss for outcome in outcomes)
    return ViewMetrics(
        view,
        mean_rank=fmean(ranks),
        source_first_rate=first_count / len(ranks),
        miss_rate=sum(outcome.is_miss for outcome in outcomes) / len(ranks),
        false_match_rate=fmean(verdicts) if verdicts else None,
    )


def _require_files(directory: Path) -> list[Path]:
    paths = list_files(directory)
    if not paths:
        raise _create_no_images_error(directory)
    return paths


def _create_no_images_error(directory: Path) -> InvalidRequestError:
    detail = f"{directory} contains no readable images. Specify a directory of images."
    return InvalidRequestError("no_pictures", detail)
