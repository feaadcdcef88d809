"""The CMED paper's retrieval protocol: images that share a label with the query are relevant.

As in the paper, the query image counts among its own results.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import get_args

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from descriptors import cmed
from descriptors.extractor import DescriptorConfig
from descriptors.vectors import Vector
from indexer.errors import InvalidRequestError
from indexer.evaluation.dataset import list_labeled_files
from indexer.evaluation.features import Alteration, extract_altered_vector, map_readable_paths
from indexer.index.factory import create_index
from indexer.index.vectors import Distance, VectorIndex
from indexer.models import PageDescriptor, PageRef
from indexer.runtime.process_pool import ProcessPool
from indexer.runtime.stages import Stage

_MAX_CURVE_POINTS = 60


@dataclass(frozen=True, slots=True)
class RetrievalVariant:
    config: DescriptorConfig
    distance: Distance | None = None
    """For CMED only. None selects the index's default metric."""
    alteration: Alteration | None = None
    """The transform applied to each query."""


type RetrievalVariants = Mapping[str, RetrievalVariant]
"""The variants to compare, keyed by their names in the results."""


@dataclass(frozen=True, slots=True)
class CurvePoint:
    retrieved_count: int
    precision: float
    recall: float


@dataclass(frozen=True, slots=True)
class RetrievalResult:
    """One variant's means over the queries. Fractions are in [0, 1]."""

    name: str
    precision: float
    recall: float
    anmrr: float
    """Average normalized modified retrieval rank; 0 is perfect."""
    mean_average_precision: float
    """Over the whole ranking."""
    source_first_rate: float
    """The fraction of queries whose own image ranks first."""
    curve: tuple[CurvePoint, ...]


@dataclass(frozen=True, slots=True)
class RetrievalEvaluation:
    image_count: int
    unreadable_count: int
    query_count: int
    cutoff_rank: int
    """The number of results over which `precision` and `recall` are computed."""
    results: tuple[RetrievalResult, ...]


def create_cmed_variant(
    params: cmed.CmedParams, distance: Distance | None = None
) -> RetrievalVariant:
    return RetrievalVariant(DescriptorConfig(cmed.EXTRACTOR, params), distance)


def build_distance_variants(base: cmed.CmedParams) -> RetrievalVariants:
    """Return the variants of the paper's Fig. 13."""
    return {distance: create_cmed_variant(base, distance) for distance in get_args(Distance)}


def build_depth_variants(base: cmed.CmedParams) -> RetrievalVariants:
    """Return the variants of the paper's Fig. 14."""
    return {
        f"depth {depth}": create_cmed_variant(replace(base, depth=depth)) for depth in range(1, 9)
    }


def build_structure_variants(base: cmed.CmedParams) -> RetrievalVariants:
    """Return the variants of the paper's Table 1."""
    variants = {}
    for source, types in product(get_args(cmed.StructureSource), get_args(cmed.StructureTypes)):
        params = replace(base, structure_types=types, structure_source=source)
        variants[f"{source} {types}"] = create_cmed_variant(params)
    return variants


def build_alteration_variants(config: DescriptorConfig) -> RetrievalVariants:
    """Return the variants of the paper's Table 3."""
    return {name: RetrievalVariant(config, alteration=name) for name in get_args(Alteration)}


def evaluate_retrieval(
    directory: Path,
    variants: RetrievalVariants,
    pool: ProcessPool,
    on_progress: Callable[[float], None],
    *,
    cutoff_rank: int = 12,
    max_queries: int = 1000,
    seed: int = 0,
) -> RetrievalEvaluation:
    """Evaluate every variant with the same queries: up to `max_queries` random images."""
    if not variants or cutoff_rank < 1 or max_queries < 1:
        raise InvalidRequestError(
            "bad_evaluation",
            "Evaluation requires at least 1 variant, 1 query and a cutoff rank of 1; got "
            f"{len(variants)}, {max_queries} and {cutoff_rank}.",
        )
    labels_by_path = list_labeled_files(directory)
    paths = list(labels_by_path)
    extraction_stage, search_stage = Stage(pool, on_progress).split_progress(2, 1)
    vectors, readable_paths = _extract_vectors(paths, variants, extraction_stage)
    if not readable_paths:
        raise InvalidRequestError(
            "no_pictures", f"None of the labeled files in {directory} is a readable image."
        )

    label_matrix = _build_label_matrix(labels_by_path[path] for path in readable_paths)
    query_indices = np.random.default_rng(seed).permutation(len(readable_paths))[:max_queries]
    relevance = (label_matrix[query_indices] @ label_matrix.T).toarray()
    cutoff_rank = min(cutoff_rank, len(readable_paths))
    results = []
    stages = search_stage.split_progress(*[1] * len(variants))
    for (name, variant), stage in zip(variants.items(), stages, strict=True):
        indexed_vectors = [vectors[variant.config, None][path] for path in readable_paths]
        altered_vectors = vectors[variant.config, variant.alteration]
        queries = [altered_vectors[readable_paths[index]] for index in query_indices]
        rankings = _compute_rankings(variant, indexed_vectors, queries, stage)
        is_relevant = np.take_along_axis(relevance, rankings, axis=1)
        source_first_rate = float(np.mean(rankings[:, 0] == query_indices))
        results.append(summarize_rankings(name, is_relevant, cutoff_rank, source_first_rate))
    return RetrievalEvaluation(
        image_count=len(readable_paths),
        unreadable_count=len(paths) - len(readable_paths),
        query_count=len(query_indices),
        cutoff_rank=cutoff_rank,
        results=tuple(results),
    )


def summarize_rankings(
    name: str, is_relevant: NDArray[np.bool_], cutoff_rank: int, source_first_rate: float
) -> RetrievalResult:
    """Compute Eqs. 24 to 35 from the (queries, ranks) matrix `is_relevant`."""
    ranks = np.arange(1, is_relevant.shape[1] + 1)
    cumulative_hits = is_relevant.cumsum(axis=1, dtype=np.int32)
    relevant_counts = cumulative_hits[:, -1]
    # In ANMRR, a relevant image that ranks beyond the query's window counts as the penalty rank.
    window_sizes = np.minimum(4 * relevant_counts, 2 * relevant_counts.max())
    penalty_ranks = 1.25 * window_sizes
    ideal_mean_ranks = (1 + relevant_counts) / 2
    mean_ranks, average_precisions = np.empty((2, len(is_relevant)))
    for query_index, mask in enumerate(is_relevant):
        hit_ranks = ranks[mask]
        is_in_window = hit_ranks <= window_sizes[query_index]
        modified_ranks = np.where(is_in_window, hit_ranks, penalty_ranks[query_index])
        mean_ranks[query_index] = modified_ranks.mean()
        average_precisions[query_index] = np.mean(cumulative_hits[query_index, mask] / hit_ranks)

    def compute_curve_point(retrieved_count: int) -> CurvePoint:
        hit_counts = cumulative_hits[:, retrieved_count - 1]
        precision = float(hit_counts.mean() / retrieved_count)
        recall = float(np.mean(hit_counts / relevant_counts))
        return CurvePoint(retrieved_count, precision, recall)

    curve_ranks = np.unique(np.geomspace(1, len(ranks), _MAX_CURVE_POINTS).round().astype(int))
    cutoff_point = compute_curve_point(cutoff_rank)
    return RetrievalResult(
        name,
        precision=cutoff_point.precision,
        recall=cutoff_point.recall,
        anmrr=float(np.mean((mean_ranks - ideal_mean_ranks) / (penalty_ranks - ideal_mean_ranks))),
        mean_average_precision=float(average_precisions.mean()),
        source_first_rate=source_first_rate,
        curve=tuple(map(compute_curve_point, curve_ranks.tolist())),
    )


def _extract_vectors(
    paths: Sequence[Path], variants: RetrievalVariants, stage: Stage
) -> tuple[dict[tuple[DescriptorConfig, Alteration | None], dict[Path, Vector]], list[Path]]:
    """Return the vectors for each config and alteration, and the paths that have all of them."""
    keys = dict.fromkeys(
        (variant.config, alteration)
        for variant in variants.values()
        for alteration in (None, variant.alteration)
    )
    vectors = {}
    for key, key_stage in zip(keys, stage.split_progress(*[1] * len(keys)), strict=True):
        results = map_readable_paths(extract_altered_vector, paths, [key] * len(paths), key_stage)
        vectors[key] = {paths[index]: vector for index, vector in results}
    readable_paths = [
        path for path in paths if all(path in by_path for by_path in vectors.values())
    ]
    return vectors, readable_paths


def _build_label_matrix(label_sets: Iterable[tuple[str, ...]]) -> csr_array:
    """Return the sparse (images, labels) indicator matrix."""
    pairs = [(row, label) for row, label_set in enumerate(label_sets) for label in label_set]
    rows, labels = zip(*pairs, strict=True)
    _, columns = np.unique(labels, return_inverse=True)
    return csr_array((np.ones(len(rows), np.bool_), (rows, columns)))


def _compute_rankings(
    variant: RetrievalVariant, vectors: Sequence[Vector], queries: Sequence[Vector], stage: Stage
) -> NDArray[np.int32]:
    """Return (queries, vectors) indices into `vectors`, nearest first."""
    index = create_index(variant.config)
    assert isinstance(index, VectorIndex)
    entries = [
        PageDescriptor(PageRef(image_id, 1), variant.config.serialize_features(vector))
        for image_id, vector in enumerate(vectors)
    ]
    index.apply_changes([], entries)

    def rank_images(query: Vector) -> NDArray[np.int32]:
        neighbors = index.search_nearest(query, len(vectors), distance=variant.distance)
        return np.array([neighbor.ref.image_id for neighbor in neighbors], np.int32)

    return np.array(list(stage.map_concurrently(rank_images, queries)))
