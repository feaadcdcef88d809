"""The second phase of training: fitting calibrated SVMs to the records of a feature file."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from indexer.classification.block_matrices import (
    GramMatrices,
    WeightMatrix,
    build_gram_matrices,
    split_into_blocks,
)
from indexer.classification.calibration import Calibration, fit_calibration
from indexer.classification.classifier import Classifier
from indexer.classification.example_features import ExampleFeatures, FeatureFile
from indexer.classification.examples import TrainingSet
from indexer.classification.features import FeatureSpace, Kernel, fit_feature_space
from indexer.classification.options import TrainingOptions
from indexer.classification.svm import cross_validate_svms, fit_svms
from indexer.classification.tuning import (
    Hyperparameters,
    build_search_grid,
    list_required_kernels,
    tune_hyperparameters,
)
from indexer.runtime.stages import COMPUTE_TIMEOUT_SECONDS, Stage

MAX_GRAM_IMAGES = 6000
"""The size of the training set's head, which has a Gram matrix. The tail is fitted blockwise."""

_MAX_FEATURE_SPACE_IMAGES = 256
_MAX_CALIBRATION_SCORES = 2_000_000
_LABEL_BATCH_SIZE = 8
_RECALIBRATION_IMAGES = 3000


@dataclass(frozen=True, slots=True)
class FitResult:
    classifier: Classifier
    hyperparameters: Hyperparameters
    held_out_scores: NDArray[np.float32]
    """(records, labels): every record's scores from SVMs that were not trained on it."""
    held_out_calibration: Calibration
    """The calibration of `held_out_scores`. After a long tail, the classifier's own differs."""


def fit_classifier(
    features: ExampleFeatures,
    training_set: TrainingSet,
    options: TrainingOptions,
    scratch_directory: Path,
    stage: Stage,
) -> FitResult:
    """Train on the records in `training_set.rows`, and score all records."""
    head_rows, tail_rows = np.split(training_set.rows, [MAX_GRAM_IMAGES])
    head_targets = training_set.targets[: len(head_rows)]
    head_folds = training_set.folds[: len(head_rows)]
    record_count, label_count = len(features.example_indices), len(training_set.labels)
    space_stage, gram_stage, tuning_stage, svm_stage, weight_stage, tail_stage, scoring_stage = (
        stage.split_progress(1, 6, 6, 1, 1, 0.5 + 12 * len(tail_rows) / len(head_rows), 1)
    )

    space = space_stage.run_function(
        _fit_space_to_rows,
        features.file,
        head_rows[:_MAX_FEATURE_SPACE_IMAGES],
        list_required_kernels(options, has_embeddings=features.has_embeddings),
        options,
        timeout=COMPUTE_TIMEOUT_SECONDS,
    )
    grams = build_gram_matrices(features.file, head_rows, space, scratch_directory, gram_stage)
    grid = build_search_grid(options, has_embeddings=features.has_embeddings)
    hyperparameters = tune_hyperparameters(
        grid, grams, head_targets, head_folds, training_set.is_multilabel, tuning_stage
    )
    space = replace(space, kernel_weights=hyperparameters.kernel_weights)

    scores = np.empty((record_count, label_count), np.float32)
    duals, scores[head_rows] = _fit_head(
        grams, hyperparameters, head_targets, head_folds, svm_stage
    )
    weights = WeightMatrix(scratch_directory / "weights.npy", features.file, space)
    _initialize_weights(weights, head_rows, duals, weight_stage)

    tail_scoring_stage, calibration_stage, refit_stage = tail_stage.split_progress(1, 0.5, 6)
    if len(tail_rows):
        scores[tail_rows] = _score_rows(weights, tail_rows, tail_scoring_stage)
    rng = np.random.default_rng(options.seed)
    sample = rng.permutation(len(training_set.rows))[: _MAX_CALIBRATION_SCORES // label_count]
    held_out_calibration = calibration_stage.run_function(
        fit_calibration,
        scores[training_set.rows[sample]],
        training_set.targets[sample],
        training_set.is_multilabel,
        timeout=COMPUTE_TIMEOUT_SECONDS,
    )
    recalibration = None
    if len(tail_rows):
        cost = hyperparameters.cost
        recalibration = _refit_with_tail(weights, training_set, duals, cost, rng, refit_stage)

    untrained_rows = np.setdiff1d(np.arange(record_count), training_set.rows)
    if len(untrained_rows):
        scores[untrained_rows] = _score_rows(weights, untrained_rows, scoring_stage)

    classifier = Classifier(
        training_set.labels,
        features.encoder,
        space,
        np.load(weights.path),
        recalibration or held_out_calibration,
        options.min_probability,
    )
    return FitResult(classifier, hyperparameters, scores, held_out_calibration)


def _fit_space_to_rows(
    feature_file: FeatureFile,
    rows: NDArray[np.intp],
    kernels: list[Kernel],
    options: TrainingOptions,
) -> FeatureSpace:
    records = feature_file.read_records(rows)
    return fit_feature_space(records, kernels, options.representation, options.slots, options.seed)


def _fit_head(
    grams: GramMatrices,
    hyperparameters: Hyperparameters,
    targets: NDArray[np.bool_],
    folds: NDArray[np.intp],
    stage: Stage,
) -> NDArray[np.float32]:
    """Run `_fit_label_batch` on all labels, and concatenate the results."""
    batch_count = math.ceil(targets.shape[1] / _LABEL_BATCH_SIZE)
    batches = np.array_split(targets, batch_count, axis=1)
    argument_tuples = [(grams, hyperparameters, batch, folds) for batch in batches]
    results = stage.map_function(_fit_label_batch, argument_tuples, timeout=COMPUTE_TIMEOUT_SECONDS)
    return np.concatenate(list(results), axis=2)


def _fit_label_batch(
    grams: GramMatrices,
    hyperparameters: Hyperparameters,
    targets: NDArray[np.bool_],
    folds: NDArray[np.intp],
) -> NDArray[np.float32]:
    """Return (2, images, labels): the duals of a fit to all images, and cross-validated scores."""
    gram = grams.combine_kernels(hyperparameters.kernel_weights, len(targets))
    duals, _ = fit_svms(gram, targets, np.arange(len(targets)), hyperparameters.cost)
    return np.stack([duals, cross_validate_svms(gram, targets, folds, hyperparameters.cost)])


def _initialize_weights(
    weights: WeightMatrix, rows: NDArray[np.intp], duals: NDArray[np.float32], stage: Stage
) -> None:
    """Write the primal weights that correspond to the (rows, labels) `duals`."""
    np.save(weights.path, np.zeros((duals.shape[1], weights.space.dimensions), np.float32))
    blocks = split_into_blocks(len(rows), weights.space)
    # Sequential, because every call updates the same file.
    for block, block_stage in zip(blocks, stage.split_progress(*[1] * len(blocks)), strict=True):
        block_stage.run_function(
            weights.add_block, rows[block], duals[block], timeout=COMPUTE_TIMEOUT_SECONDS
        )


def _score_rows(weights: WeightMatrix, rows: NDArray[np.intp], stage: Stage) -> NDArray[np.float32]:
    argument_tuples = [(rows[block],) for block in split_into_blocks(len(rows), weights.space)]
    block_scores = stage.map_function(
        weights.compute_scores, argument_tuples, timeout=COMPUTE_TIMEOUT_SECONDS
    )
    return np.concatenate(list(block_scores))


def _refit_with_tail(
    weights: WeightMatrix,
    training_set: TrainingSet,
    head_duals: NDArray[np.float32],
    cost: float,
    rng: np.random.Generator,
    stage: Stage,
) -> Calibration | None:
    """Continue from the head's solution toward that of the whole training set, in three epochs.

    A long tail shifts the distribution of scores. In that case `_RECALIBRATION_IMAGES` of it are
    held out until the last epoch, and the calibration fitted to them is returned.
    """
    head_count, example_count = len(head_duals), len(training_set.rows)
    duals = np.pad(head_duals, ((0, example_count - head_count), (0, 0)))

    def run_epoch(indices: NDArray[np.intp], epoch_stage: Stage) -> None:
        shuffled = rng.permutation(indices)
        blocks = [shuffled[block] for block in split_into_blocks(len(shuffled), weights.space)]
        block_stages = epoch_stage.split_progress(*[1] * len(blocks))
        for block, block_stage in zip(blocks, block_stages, strict=True):
            duals[block] = block_stage.run_function(
                weights.refit_block,
                training_set.rows[block],
                training_set.targets[block],
                duals[block],
                cost,
                timeout=COMPUTE_TIMEOUT_SECONDS,
            )

    *early_epoch_stages, scoring_stage, calibration_stage, last_epoch_stage = stage.split_progress(
        10, 10, 1, 1, 10
    )
    all_indices = np.arange(example_count)
    tail_indices = rng.permutation(np.arange(head_count, example_count))
    held_out_count = _RECALIBRATION_IMAGES if len(tail_indices) > _RECALIBRATION_IMAGES else 0
    held_out_indices = tail_indices[:held_out_count]
    for epoch_stage in early_epoch_stages:
        run_epoch(np.setdiff1d(all_indices, held_out_indices), epoch_stage)
    calibration = None
    if held_out_count:
        calibration = calibration_stage.run_function(
            fit_calibration,
            _score_rows(weights, training_set.rows[held_out_indices], scoring_stage),
            training_set.targets[held_out_indices],
            training_set.is_multilabel,
            timeout=COMPUTE_TIMEOUT_SECONDS,
        )
    run_epoch(all_indices, last_epoch_stage)
    return calibration
