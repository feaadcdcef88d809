"""Metrics of a classifier on held-out images, and its stored report. Fractions are in [0, 1]."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, TypeAdapter

# It loads its own OpenMP runtime, so only pool processes may import it.
lazy from sklearn.metrics import average_precision_score

from indexer.classification.calibration import Calibration

_ROW_BATCH_SIZE = 2048


# A field's alias is its key in the stored report.
@dataclass(frozen=True, slots=True)
class LabelMetrics:
    label: str
    image_count: Annotated[int, Field(alias="pictures")]
    precision: float | None
    """None if the label was never predicted."""
    recall: float
    """An abstention counts as a false negative."""
    average_precision: float


@dataclass(frozen=True, slots=True)
class ClassificationMetrics:
    accuracy: float
    """The fraction of images whose most probable label is one of their true labels."""
    mean_average_precision: float
    mean_confidence: float
    """The mean probability of the most probable label. Near `accuracy` if well calibrated."""
    abstention_rate: Annotated[float, Field(alias="unsure")]
    """The fraction of images that were assigned no label."""
    labels: tuple[LabelMetrics, ...]
    confusion: tuple[tuple[int, ...], ...]
    """Rows are true labels and columns the most probable ones, both in the order of `labels`.

    An image with n labels counts once for each: on the diagonal if that label is among its n most
    probable, and otherwise under its most probable incorrect label.
    """


@dataclass(frozen=True, slots=True)
class TrainingReport(ClassificationMetrics):
    """Cross-validated metrics, with the training set's size and the selected hyperparameters."""

    image_count: Annotated[int, Field(alias="pictures")]
    unreadable_count: Annotated[int, Field(alias="unreadable")]
    excluded_labels: Annotated[dict[str, int], Field(alias="left_out")]
    """Labels with too few images to train on, and their image counts."""
    is_multilabel: Annotated[bool, Field(alias="several_labels")]
    fold_count: Annotated[int, Field(alias="folds")]
    alpha: float
    cost: float
    kernel_weights: Annotated[dict[str, float], Field(alias="kernels")]
    """Nonzero weights only."""
    notes: tuple[str, ...]
    """Messages for the user on what was excluded and how to improve the classifier."""


@dataclass(frozen=True, slots=True)
class ClassifierReport(TrainingReport):
    """The report of a stored classifier."""

    version: int
    trained_at: datetime


def serialize_report(report: TrainingReport) -> dict[str, Any]:
    return TypeAdapter(TrainingReport).dump_python(report, by_alias=True)


def deserialize_report(
    stored_report: dict[str, Any], version: int, trained_at: datetime
) -> ClassifierReport:
    values = stored_report | {"version": version, "trained_at": trained_at}
    return TypeAdapter(ClassifierReport).validate_python(values)


def compute_metrics(
    labels: tuple[str, ...],
    scores: NDArray[np.float32],
    targets: NDArray[np.bool_],
    calibration: Calibration,
    min_probability: float,
) -> ClassificationMetrics:
    """Evaluate (images, labels) `scores` against `targets`, which has an image for every label.

    Call this in a pool process: it imports scikit-learn.
    """
    predictions = np.empty_like(targets)
    confidences, is_correct = np.empty((2, len(targets)))
    confusion = np.zeros((len(labels), len(labels)), np.int64)
    for start in range(0, len(targets), _ROW_BATCH_SIZE):
        batch = slice(start, start + _ROW_BATCH_SIZE)
        probabilities = calibration.compute_probabilities(scores[batch])
        predictions[batch] = calibration.select_labels(scores[batch], min_probability)
        confidences[batch] = probabilities.max(axis=1)
        top_labels = probabilities.argmax(axis=1)
        is_correct[batch] = targets[batch][np.arange(len(top_labels)), top_labels]
        np.add.at(confusion, _compute_confusion_indices(probabilities, targets[batch]), 1)

    label_metrics = tuple(
        map(_compute_label_metrics, labels, targets.T, predictions.T, scores.T, strict=True)
    )
    average_precisions = [metrics.average_precision for metrics in label_metrics]
    return ClassificationMetrics(
        accuracy=float(is_correct.mean()),
        mean_average_precision=float(np.mean(average_precisions)),
        mean_confidence=float(confidences.mean()),
        abstention_rate=float(np.mean(~predictions.any(axis=1))),
        labels=label_metrics,
        confusion=tuple(map(tuple, confusion.tolist())),
    )


def _compute_label_metrics(
    label: str,
    is_positive: NDArray[np.bool_],
    is_predicted: NDArray[np.bool_],
    scores: NDArray[np.float32],
) -> LabelMetrics:
    return LabelMetrics(
        label,
        image_count=int(is_positive.sum()),
        precision=float(is_positive[is_predicted].mean()) if is_predicted.any() else None,
        recall=float(is_predicted[is_positive].mean()),
        average_precision=min(1.0, float(average_precision_score(is_positive, scores))),
    )


def _compute_confusion_indices(
    probabilities: NDArray[np.float64], targets: NDArray[np.bool_]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the confusion matrix's row and column for each true label of each image."""
    ranks = np.argsort(np.argsort(-probabilities, axis=1, kind="stable"), axis=1)
    top_incorrect_labels = np.where(targets, -np.inf, probabilities).argmax(axis=1)
    rows, true_labels = np.nonzero(targets)
    is_recalled = ranks[rows, true_labels] < targets.sum(axis=1)[rows]
    return true_labels, np.where(is_recalled, true_labels, top_incorrect_labels[rows])
