"""The entry point of training: from labeled examples to a classifier and its report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from descriptors import ssm
from indexer.classification import fitting
from indexer.classification.classifier import Classifier
from indexer.classification.example_features import extract_example_features, learn_encoder
from indexer.classification.examples import (
    MIN_EXAMPLES_PER_LABEL,
    Example,
    TrainingSet,
    build_training_set,
)
from indexer.classification.options import TrainingOptions
from indexer.classification.report import ClassificationMetrics, TrainingReport, compute_metrics
from indexer.classification.tuning import Hyperparameters, list_required_kernels
from indexer.errors import InvalidRequestError, TooLargeError
from indexer.runtime.process_pool import ProcessPool
from indexer.runtime.stages import COMPUTE_TIMEOUT_SECONDS, Stage

_MAX_WEIGHT_COUNT = 80_000_000
_RECOMMENDED_EXAMPLES_PER_LABEL = 10
_MAX_LABELS_PER_NOTE = 8


@dataclass(frozen=True, slots=True)
class TrainingResult:
    classifier: Classifier
    report: TrainingReport


def train_classifier(
    examples: Sequence[Example],
    options: TrainingOptions,
    pool: ProcessPool,
    scratch_directory: Path,
    on_progress: Callable[[float], None],
) -> TrainingResult:
    """Train in bounded memory: computation runs in `pool`, with its data in `scratch_directory`.

    `on_progress` receives the fraction done, and may raise to cancel. No scratch file remains.
    """
    root_stage = Stage(pool, on_progress)
    codebook_stage, extraction_stage, fitting_stage, metrics_stage = root_stage.split_progress(
        12, 55, 32, 1
    )
    # Provisional, because it is not yet known which files are readable.
    provisional_set = build_training_set([example.labels for example in examples], options.seed)
    _validate_weight_count(len(provisional_set.labels), options)
    stratified_examples = [examples[row] for row in provisional_set.rows]
    encoder = learn_encoder(stratified_examples, options, codebook_stage)

    scratch_directory.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=scratch_directory) as directory:
        kernels = list_required_kernels(options, has_embeddings=False)
        features = extract_example_features(
            examples, encoder, kernels, Path(directory), extraction_stage
        )
        label_sets = [examples[index].labels for index in features.example_indices]
        unreadable_count = len(examples) - len(label_sets)
        try:
            training_set = build_training_set(label_sets, options.seed)
        except InvalidRequestError as error:
            detail = f"{_format_unreadable_note(unreadable_count)} {error.detail}"
            raise InvalidRequestError(error.code, detail) from None
        fit = fitting.fit_classifier(
            features, training_set, options, Path(directory), fitting_stage
        )

    metrics = metrics_stage.run_function(
        compute_metrics,
        training_set.labels,
        fit.held_out_scores[training_set.rows],
        training_set.targets,
        fit.held_out_calibration,
        options.min_probability,
        timeout=COMPUTE_TIMEOUT_SECONDS,
    )
    report = _build_report(metrics, training_set, fit.hyperparameters, unreadable_count)
    return TrainingResult(fit.classifier, report)


def _validate_weight_count(label_count: int, options: TrainingOptions) -> None:
    """Only custom parameters can fail: both presets pass with `MAX_LABELS` labels."""
    params = options.params
    spatial_dimensions = ssm.count_regions(params.levels) * params.code_length
    dimensions = spatial_dimensions + options.slots * params.words
    if label_count * dimensions > _MAX_WEIGHT_COUNT:
        raise TooLargeError(
            "classifier_too_large",
            f"{label_count:,} labels with {dimensions:,} weights each exceed the limit of "
            f"{_MAX_WEIGHT_COUNT:,} weights per classifier. Use fewer words, levels or slots.",
        )


def _build_report(
    metrics: ClassificationMetrics,
    training_set: TrainingSet,
    hyperparameters: Hyperparameters,
    unreadable_count: int,
) -> TrainingReport:
    kernel_weights = hyperparameters.kernel_weights
    return TrainingReport(
        **{field.name: getattr(metrics, field.name) for field in fields(metrics)},
        image_count=len(training_set.rows),
        unreadable_count=unreadable_count,
        excluded_labels=training_set.excluded_labels,
        is_multilabel=training_set.is_multilabel,
        fold_count=len(np.unique(training_set.folds)),
        alpha=hyperparameters.alpha,
        cost=hyperparameters.cost,
        kernel_weights={kernel: round(weight, 4) for kernel, weight in kernel_weights.items()},
        notes=_build_notes(metrics, training_set, unreadable_count),
    )


def _build_notes(
    metrics: ClassificationMetrics, training_set: TrainingSet, unreadable_count: int
) -> tuple[str, ...]:
    notes = []
    if training_set.excluded_labels:
        names = _format_labels(list(training_set.excluded_labels))
        notes.append(f"Excluded labels with fewer than {MIN_EXAMPLES_PER_LABEL} images: {names}.")
    rare_labels = [
        label_metrics.label
        for label_metrics in metrics.labels
        if label_metrics.image_count < _RECOMMENDED_EXAMPLES_PER_LABEL
    ]
    if rare_labels:
        notes.append(
            f"Metrics are imprecise for labels with fewer than {_RECOMMENDED_EXAMPLES_PER_LABEL} "
            f"images. Add images for: {_format_labels(rare_labels)}."
        )
    if len(training_set.rows) > fitting.MAX_GRAM_IMAGES:
        notes.append(
            f"Metrics are for SVMs trained on {fitting.MAX_GRAM_IMAGES:,} of the images. The "
            "classifier was then trained on all of them, so its accuracy should be higher."
        )
    if unreadable_count:
        notes.append(_format_unreadable_note(unreadable_count))
    return tuple(notes)


def _format_unreadable_note(unreadable_count: int) -> str:
    return f"{unreadable_count:,} of the labeled images could not be read."


def _format_labels(labels: Sequence[str]) -> str:
    text = ", ".join(map(repr, labels[:_MAX_LABELS_PER_NOTE]))
    omitted_count = len(labels) - _MAX_LABELS_PER_NOTE
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text
