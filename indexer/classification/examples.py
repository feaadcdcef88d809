"""Labeled examples: validation of their labels, stratified ordering and fold assignment."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from indexer.errors import InvalidRequestError, TooLargeError

MIN_EXAMPLES_PER_LABEL = 3
MAX_LABELS = 1000

_MAX_FOLDS = 5
_MAX_LABELS_PER_MESSAGE = 5

type FileOpener = Callable[[], AbstractContextManager[Path]]
"""Returns a context in which a file is available at a local path."""


def create_local_opener(path: Path) -> FileOpener:
    return lambda: nullcontext(path)


@dataclass(frozen=True, slots=True)
class Example:
    labels: tuple[str, ...]
    open_file: FileOpener
    """Called on demand, from any thread, and possibly more than once."""
    embedding: NDArray[np.float32] | None = None

    @classmethod
    def from_path(cls, path: Path, labels: Iterable[str]) -> Self:
        return cls(tuple(labels), create_local_opener(path))


@dataclass(frozen=True, slots=True)
class TrainingSet:
    """The examples to train on, ordered so that every prefix is a stratified sample.

    Labels alternate round-robin until each has an example per fold, then follow their frequencies.
    """

    labels: tuple[str, ...]
    rows: NDArray[np.intp]
    """Indices into the `label_sets` that it was built from."""
    targets: NDArray[np.bool_]
    """The (rows, labels) indicator matrix."""
    strata: NDArray[np.intp]
    """Rows with the same value have the same rarest label."""
    folds: NDArray[np.intp]
    excluded_labels: dict[str, int]
    """Labels with too few examples, and their example counts."""

    @property
    def is_multilabel(self) -> bool:
        return int(self.targets.sum()) > len(self.targets)


def validate_label_sets(label_sets: Sequence[Sequence[str]]) -> None:
    """Raise an error that names the missing examples unless `label_sets` suffices for training."""
    counts = _count_labels(label_sets)
    usable_labels = {label for label, count in counts.items() if count >= MIN_EXAMPLES_PER_LABEL}
    requirement = (
        f"Training requires at least 2 labels with at least {MIN_EXAMPLES_PER_LABEL} images each."
    )
    if not counts:
        raise InvalidRequestError("no_labels", f"No image has a label. {requirement}")
    if len(usable_labels) < 2:
        shortfalls = [
            f"{MIN_EXAMPLES_PER_LABEL - count} more as {label!r}"
            for label, count in counts.most_common()
            if label not in usable_labels
        ]
        if len(counts) == 1:
            shortfalls.append(f"{MIN_EXAMPLES_PER_LABEL} with another label")
            code, cause = "one_label", f"The only label is {next(iter(counts))!r}."
        else:
            code, cause = "too_few_examples", "Too few images are labeled."
        remedy = ", ".join(shortfalls[:_MAX_LABELS_PER_MESSAGE])
        raise InvalidRequestError(code, f"{cause} {requirement} Label more images: {remedy}.")
    if len(usable_labels) > MAX_LABELS:
        raise TooLargeError(
            "too_many_labels",
            f"{len(usable_labels):,} labels have enough images, but a classifier supports at most "
            f"{MAX_LABELS:,}. Merge labels, or store the names of individual items as metadata and "
            "retrieve them by search.",
        )
    combinations = {frozenset(usable_labels.intersection(labels)) for labels in label_sets}
    if len(combinations - {frozenset()}) < 2:
        raise InvalidRequestError(
            "labels_never_differ",
            "All labeled images have the same set of labels, so there are no negative examples. "
            "Label some images that lack one of these labels.",
        )


def build_training_set(label_sets: Sequence[Sequence[str]], seed: int) -> TrainingSet:
    validate_label_sets(label_sets)
    counts = dict(sorted(_count_labels(label_sets).items()))
    excluded_labels = {
        label: count for label, count in counts.items() if count < MIN_EXAMPLES_PER_LABEL
    }
    labels = tuple(label for label in counts if label not in excluded_labels)
    targets = build_target_matrix(label_sets, labels)
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(targets.any(axis=1)))

    # An example's stratum is its rarest label, which is the most likely to be underrepresented.
    example_counts = targets.sum(axis=0)
    columns_by_rarity = np.argsort(example_counts, kind="stable")
    strata = targets[:, columns_by_rarity].argmax(axis=1)[rows]
    stratum_order = np.argsort(strata, kind="stable")
    rows, strata = rows[stratum_order], strata[stratum_order]
    ranks = np.arange(len(rows)) - np.searchsorted(strata, strata)
    # With more folds than examples per label, each fold is biased against the labels it holds.
    folds = np.arange(len(rows)) % min(_MAX_FOLDS, int(np.median(example_counts)))

    relative_ranks = ranks / np.bincount(strata)[strata]
    sort_keys = np.where(ranks < _MAX_FOLDS, ranks - _MAX_FOLDS, relative_ranks)
    order = np.argsort(sort_keys, kind="stable")
    rows = rows[order]
    return TrainingSet(labels, rows, targets[rows], strata[order], folds[order], excluded_labels)


def build_target_matrix(
    label_sets: Sequence[Sequence[str]], labels: Sequence[str]
) -> NDArray[np.bool_]:
    """Return the (images, labels) indicator matrix. Labels that are not in `labels` are ignored."""
    columns = {label: column for column, label in enumerate(labels)}
    targets = np.zeros((len(label_sets), len(labels)), np.bool_)
    for row, label_set in zip(targets, label_sets, strict=True):
        row[[columns[label] for label in label_set if label in columns]] = True
    return targets


def _count_labels(label_sets: Iterable[Sequence[str]]) -> Counter[str]:
    return Counter(label for labels in label_sets for label in dict.fromkeys(labels))
