"""The reliability of a match's `probability`, on edited queries with and without a source.

python -m benchmarks.calibration IMAGE_DIRECTORY

The images must be of distinct scenes, because a hit on any image but the source counts as false.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import cycle, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_expit, logit

from descriptors.keypoints import PRESETS, Keypoints
from indexer.evaluation.dataset import list_files
from indexer.evaluation.features import extract_serialized_keypoints, extract_view_keypoints
from indexer.evaluation.match_protocol import ALL_VIEWS
from indexer.index.keypoints import KeypointIndex
from indexer.matching.matcher import DEFAULT_MIN_PROBABILITY, find_matches
from indexer.models import PageDescriptor, PageRef

_PARAMS = PRESETS["steered"]
_BIN_EDGES = (0, 0.1, 0.5, 0.9, 0.99, 1)
_MAX_LOG_ODDS = 30


class LabeledHit(NamedTuple):
    probability: float
    is_source: bool
    relation: str


def iterate_hits(paths: Sequence[Path], query_count: int, seed: int) -> Iterator[LabeledHit]:
    """Index half of `paths`, and query with views of all of them at `min_probability` 0."""
    rng = np.random.default_rng(seed)
    descriptors = {
        PageRef(image_id, 1): extract_serialized_keypoints(paths[image_id], _PARAMS)
        for image_id in rng.permutation(len(paths))[: len(paths) // 2].tolist()
    }
    index = KeypointIndex(_PARAMS)
    index.apply_changes([], [PageDescriptor(*entry) for entry in descriptors.items()])

    def load_keypoints(refs: Sequence[PageRef]) -> dict[PageRef, Keypoints]:
        return {ref: Keypoints.from_bytes(descriptors[ref]) for ref in refs}

    source_ids = rng.integers(len(paths), size=query_count).tolist()
    for query_index, (source_id, view) in enumerate(zip(source_ids, cycle(ALL_VIEWS))):
        query = extract_view_keypoints(paths[source_id], _PARAMS, view, (seed, query_index))
        for hit in find_matches(query, index, load_keypoints, min_probability=0).hits:
            is_source = hit.ref.image_id == source_id
            yield LabeledHit(hit.match.probability, is_source, hit.match.relation)


def fit_temperature(hits: Sequence[LabeledHit]) -> float:
    """Return the divisor of the log-odds that minimizes the log loss. It is 1 if calibrated."""
    log_odds = logit([hit.probability for hit in hits]).clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)
    margins = np.where([hit.is_source for hit in hits], log_odds, -log_odds)
    result = minimize_scalar(lambda value: -log_expit(margins / value).sum(), bounds=(0.1, 100))
    return float(result.x)


def print_reliability_table(hits: Sequence[LabeledHit]) -> None:
    bins = defaultdict(list)
    for hit in hits:
        bins[int(np.digitize(hit.probability, _BIN_EDGES[1:-1]))].append(hit)
    print("| `probability` | Hits | Mean `probability` | Fraction true |")
    print("| --- | --- | --- | --- |")
    for bin_index, (low, high) in enumerate(pairwise(_BIN_EDGES)):
        if bin_hits := bins[bin_index]:
            mean, true_fraction = np.mean([(h.probability, h.is_source) for h in bin_hits], axis=0)
            print(f"| {low} to {high} | {len(bin_hits)} | {mean:.3f} | {true_fraction:.3f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--queries", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    paths = [path for path in list_files(args.directory) if path.suffix != ".csv"]
    hits = list(iterate_hits(paths, args.queries, args.seed))
    print_reliability_table(hits)
    false_hits = [
        hit for hit in hits if hit.probability >= DEFAULT_MIN_PROBABILITY and not hit.is_source
    ]
    print(f"False hits at the default threshold: {sorted(hit.relation for hit in false_hits)}")
    print(f"Residual temperature: {fit_temperature(hits):.2f}")


if __name__ == "__main__":
    main()
