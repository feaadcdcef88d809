"""The SSM paper's classification protocol: train on some images per label, and test on the rest."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, pstdev
from tempfile import TemporaryDirectory
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from descriptors import ssm
from descriptors.embeddings import ModelIdentity, compute_embedding
from indexer.classification.example_features import (
    ExampleFeatures,
    decode_first_page,
    extract_example_features,
    learn_encoder,
)
from indexer.classification.examples import (
    MIN_EXAMPLES_PER_LABEL,
    Example,
    build_target_matrix,
    build_training_set,
)
from indexer.classification.fitting import fit_classifier
from indexer.classification.options import TrainingOptions
from indexer.classification.report import ClassificationMetrics, compute_metrics
from indexer.classification.tuning import list_required_kernels
from indexer.errors import InvalidRequestError
from indexer.evaluation.dataset import list_labeled_files
from indexer.evaluation.features import map_readable_paths
from indexer.runtime.process_pool import ProcessPool
from indexer.runtime.stages import COMPUTE_TIMEOUT_SECONDS, Stage

type LabelingVariants = Mapping[str, TrainingOptions]
"""The options to compare, keyed by their names in the results."""


@dataclass(frozen=True, slots=True)
class LabelingResult:
    """One variant's means over the splits, with standard deviations. Fractions are in [0, 1]."""

    name: str
    accuracy: float
    accuracy_deviation: float
    mean_average_precision: float
    mean_average_precision_deviation: float
    mean_confidence: float
    splits: tuple[ClassificationMetrics, ...]


@dataclass(frozen=True, slots=True)
class LabelingEvaluation:
    training_count: int
    """The number of training images in each split."""
    test_count: int
    unreadable_count: int
    excluded_labels: tuple[str, ...]
    """Labels with too few images for both training and testing."""
    results: tuple[LabelingResult, ...]


def build_representation_variants(base: TrainingOptions) -> LabelingVariants:
    """Return the variants of the paper's Tables 1 to 3."""
    return {
        name: replace(base, representation=name, alpha=base.alpha if name == "ssm" else None)
        for name in get_args(ssm.Representation)
    }


def build_alpha_variants(base: TrainingOptions) -> LabelingVariants:
    """Return the variants of the paper's Fig. 8."""
    return {f"alpha={step / 10}": replace(base, alpha=step / 10) for step in range(11)}


def build_slot_variants(base: TrainingOptions) -> LabelingVariants:
    """Return the variants of the paper's Fig. 9, with its alpha of 0.5 unless `base` sets one."""
    alpha = 0.5 if base.alpha is None else base.alpha
    slot_counts = 8, 16, 32, 48, 64, 128
    return {f"K={count}": replace(base, slots=count, alpha=alpha) for count in slot_counts}


def evaluate_labeling(
    directory: Path,
    variants: LabelingVariants,
    pool: ProcessPool,
    on_progress: Callable[[float], None],
    *,
    seed: int = 0,
    split_count: int = 1,
    images_per_label: int = 100,
    model: ModelIdentity | None = None,
) -> LabelingEvaluation:
    """Evaluate every variant on the same random splits of `directory`.

    Each label contributes `images_per_label` training images, or half of its images if that is
    fewer. With `model`, every variant may also use that model's embedding.
    """
    if not variants or split_count < 1 or images_per_label < MIN_EXAMPLES_PER_LABEL:
        raise InvalidRequestError(
            "bad_evaluation",
            f"Evaluation requires at least 1 variant, 1 split and {MIN_EXAMPLES_PER_LABEL} images "
            f"per label; got {len(variants)}, {split_count} and {images_per_label}.",
        )
    labels_by_path = list_labeled_files(directory)
    loading_stage, *split_stages = Stage(pool, on_progress).split_progress(
        5 if model else 0.2, *[1] * split_count
    )
    examples = _load_readable_examples(labels_by_path, model, loading_stage)

    metrics_by_variant: dict[str, list[ClassificationMetrics]] = {name: [] for name in variants}
    for split_index, stage in enumerate(split_stages):
        training_examples, test_examples = _split_examples(
            examples, images_per_label, seed + split_index
        )
        for name, metrics in _evaluate_split(training_examples, test_examples, variants, stage):
            metrics_by_variant[name].append(metrics)

    results = tuple(_summarize_splits(name, splits) for name, splits in metrics_by_variant.items())
    all_labels = {*labels for labels in labels_by_path.values()}
    tested_labels = {label_metrics.label for label_metrics in results[0].splits[-1].labels}
    return LabelingEvaluation(
        training_count=len(training_examples),
        test_count=len(test_examples),
        unreadable_count=len(labels_by_path) - len(examples),
        excluded_labels=tuple(sorted(all_labels - tested_labels)),
        results=results,
    )


def _load_readable_examples(
    labels_by_path: Mapping[Path, tuple[str, ...]], model: ModelIdentity | None, stage: Stage
) -> list[Example]:
    """Decode every file even without `model`, so that no unreadable file enters a split."""
    paths = list(labels_by_path)
    examples = []
    for index, embedding in map_readable_paths(_embed_file, paths, [(model,)] * len(paths), stage):
        example = Example.from_path(paths[index], labels_by_path[paths[index]])
        examples.append(replace(example, embedding=embedding))
    return examples


def _embed_file(path: Path, model: ModelIdentity | None) -> NDArray[np.float32] | None:
    rgb = decode_first_page(path)
    return compute_embedding(rgb, model) if model else None


def _split_examples(
    examples: Sequence[Example], images_per_label: int, seed: int
) -> tuple[list[Example], list[Example]]:
    """Return the training and the test examples, in the stratified order of a `TrainingSet`."""
    full_set = build_training_set([example.labels for example in examples], seed)
    is_training = np.zeros(len(full_set.rows), np.bool_)
    for stratum in np.unique(full_set.strata):
        members = np.flatnonzero(full_set.strata == stratum)
        is_training[members[: min(images_per_label, len(members) // 2)]] = True

    is_trainable = full_set.targets[is_training].sum(axis=0) >= MIN_EXAMPLES_PER_LABEL
    is_testable = full_set.targets[~is_training].any(axis=0)
    columns = np.flatnonzero(is_trainable & is_testable)
    if len(columns) < 2:
        raise InvalidRequestError(
            "too_few_examples",
            f"Evaluation requires at least 2 labels with at least {2 * MIN_EXAMPLES_PER_LABEL} "
            "images each: half for training and half for testing. Add more images.",
        )
    usable_labels = {full_set.labels[column] for column in columns}
    has_usable_label = full_set.targets[:, columns].any(axis=1)

    def select_examples(mask: NDArray[np.bool_]) -> list[Example]:
        selected = (examples[row] for row in full_set.rows[has_usable_label & mask])
        return [
            replace(example, labels=tuple(sorted(usable_labels.intersection(example.labels))))
            for example in selected
        ]

    return select_examples(is_training), select_examples(~is_training)


def _evaluate_split(
    training_examples: list[Example],
    test_examples: list[Example],
    variants: LabelingVariants,
    stage: Stage,
) -> Iterator[tuple[str, ClassificationMetrics]]:
    """Variants with the same SSM parameters and seed share one codebook and one extraction."""
    groups: dict[tuple[ssm.SsmParams, int], dict[str, TrainingOptions]] = defaultdict(dict)
    for name, options in variants.items():
        groups[options.params, options.seed][name] = options

    examples = training_examples + test_examples
    group_stages = stage.split_progress(*[1] * len(groups))
    for group, group_stage in zip(groups.values(), group_stages, strict=True):
        codebook_stage, extraction_stage, *variant_stages = group_stage.split_progress(
            1, 6, *[1] * len(group)
        )
        encoder = learn_encoder(training_examples, next(iter(group.values())), codebook_stage)
        kernels = {
            *list_required_kernels(options, has_embeddings=False) for options in group.values()
        }
        with TemporaryDirectory() as directory:
            features = extract_example_features(
                examples, encoder, list(kernels), Path(directory), extraction_stage
            )
            label_sets = [examples[index].labels for index in features.example_indices]
            boundary = sum(index < len(training_examples) for index in features.example_indices)
            for (name, options), variant_stage in zip(group.items(), variant_stages, strict=True):
                metrics = _evaluate_variant(
                    features, label_sets, boundary, options, Path(directory), variant_stage
                )
                yield name, metrics


def _evaluate_variant(
    features: ExampleFeatures,
    label_sets: Sequence[tuple[str, ...]],
    training_count: int,
    options: TrainingOptions,
    scratch_directory: Path,
    stage: Stage,
) -> ClassificationMetrics:
    """Train on the first `training_count` records, and test on the rest."""
    fitting_stage, metrics_stage = stage.split_progress(20, 1)
    training_set = build_training_set(label_sets[:training_count], options.seed)
    fit = fit_classifier(features, training_set, options, scratch_directory, fitting_stage)
    return metrics_stage.run_function(
        compute_metrics,
        training_set.labels,
        fit.held_out_scores[training_count:],
        build_target_matrix(label_sets[training_count:], training_set.labels),
        fit.classifier.calibration,
        options.min_probability,
        timeout=COMPUTE_TIMEOUT_SECONDS,
    )


def _summarize_splits(name: str, splits: list[ClassificationMetrics]) -> LabelingResult:
    accuracies = [split.accuracy for split in splits]
    mean_average_precisions = [split.mean_average_precision for split in splits]
    return LabelingResult(
        name,
        accuracy=fmean(accuracies),
        accuracy_deviation=pstdev(accuracies),
        mean_average_precision=fmean(mean_average_precisions),
        mean_average_precision_deviation=pstdev(mean_average_precisions),
        mean_confidence=fmean(split.mean_confidence for split in splits),
        splits=tuple(splits),
    )
