"""The Bayesian voting paper's Fig. 3: matching with 9, 8 and 7 invariants as lighting changes."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from descriptors.keypoints import DifferentialParams, Keypoints
from descriptors.keypoints.jets import InvariantCount
from indexer.errors import InvalidRequestError
from indexer.evaluation.features import extract_serialized_keypoints
from indexer.evaluation.views import project_points
from indexer.runtime.process_pool import ProcessPool
from indexer.runtime.stages import Stage

SINGLE_SCALE_PARAMS = DifferentialParams(scales=1)

_SEQUENCE_LAYOUT = (
    "A sequence is a directory with the images img1, img2, ... and, for each after the first, a "
    "text file H1to2p, H1to3p, ... with the 3x3 homography from img1 to it."
)


@dataclass(frozen=True, slots=True)
class PairMetrics:
    """The result of matching one image of the sequence against the reference, img1."""

    image_name: str
    keypoint_count: int
    repeated_count: int
    """The number of its keypoints that were also detected in the reference."""
    correct_fraction: float
    """The fraction of those whose nearest descriptor in the reference is at the true position."""


@dataclass(frozen=True, slots=True)
class IlluminationResult:
    invariant_count: int
    pairs: tuple[PairMetrics, ...]


@dataclass(frozen=True, slots=True)
class IlluminationEvaluation:
    results: tuple[IlluminationResult, ...]


def evaluate_illumination(
    directory: Path,
    params: DifferentialParams,
    pool: ProcessPool,
    on_progress: Callable[[float], None],
) -> IlluminationEvaluation:
    """Evaluate `params` with each number of invariants on a sequence in Mikolajczyk's layout."""
    paths, homographies = _read_sequence(directory)
    invariant_counts = get_args(InvariantCount)
    stages = Stage(pool, on_progress).split_progress(*[1] * len(invariant_counts))
    results = []
    for invariant_count, stage in zip(invariant_counts, stages, strict=True):
        argument_tuples = [(path, replace(params, invariants=invariant_count)) for path in paths]
        # These calls decode, so they keep the pool's default timeout.
        serialized = stage.map_function(extract_serialized_keypoints, argument_tuples)
        reference, *queries = map(Keypoints.from_bytes, serialized)
        if not len(reference):
            raise InvalidRequestError(
                "too_little_detail",
                f"No keypoints were detected in {paths[0]}. Use another image as img1.",
            )
        pairs = tuple(
            _compute_pair_metrics(path.name, reference, query, homography)
            for path, query, homography in zip(paths[1:], queries, homographies, strict=True)
        )
        results.append(IlluminationResult(invariant_count, pairs))
    return IlluminationEvaluation(tuple(results))


def _compute_pair_metrics(
    image_name: str, reference: Keypoints, query: Keypoints, homography: NDArray[np.float64]
) -> PairMetrics:
    """Two keypoints coincide if their distance is below the reference keypoint's scale."""
    true_positions = project_points(homography, query.frames[:, :2])
    distances, closest_indices = KDTree(reference.frames[:, :2]).query(true_positions)
    is_repeated = distances < reference.frames[closest_indices, 2]

    _, matched_indices = KDTree(reference.vectors).query(query.vectors)
    matched_frames = reference.frames[matched_indices]
    position_errors = np.linalg.norm(matched_frames[:, :2] - true_positions, axis=1)
    is_correct = is_repeated & (position_errors < matched_frames[:, 2])

    repeated_count = int(is_repeated.sum())
    correct_fraction = int(is_correct.sum()) / max(repeated_count, 1)
    return PairMetrics(image_name, len(query), repeated_count, correct_fraction)


def _read_sequence(directory: Path) -> tuple[list[Path], list[NDArray[np.float64]]]:
    """Return the images in order, and the homography from each later image to the first."""
    paths_by_number = {
        int(match[1]): path
        for path in directory.glob("img*")
        if (match := re.fullmatch(r"img(\d+)", path.stem))
    }
    numbers = sorted(paths_by_number)
    if len(numbers) < 2 or numbers[0] != 1:
        detail = f"{directory} is not a sequence. {_SEQUENCE_LAYOUT}"
        raise InvalidRequestError("bad_sequence", detail)
    try:
        homographies = [
            np.loadtxt(directory / f"H1to{number}p").reshape(3, 3) for number in numbers[1:]
        ]
        inverses = list(np.linalg.inv(homographies))
    except (OSError, ValueError) as error:
        detail = f"A homography in {directory} is missing or invalid ({error}). {_SEQUENCE_LAYOUT}"
        raise InvalidRequestError("bad_sequence", detail) from error
    return [paths_by_number[number] for number in numbers], inverses
