"""Selection of the kernel weights and the SVM cost by cross-validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from indexer.classification.block_matrices import GramMatrices
from indexer.classification.calibration import fit_calibration
from indexer.classification.features import Kernel
from indexer.classification.options import TrainingOptions
from indexer.classification.svm import cross_validate_svms
from indexer.runtime.stages import COMPUTE_TIMEOUT_SECONDS, Stage

_MAX_TUNING_IMAGES = 2000
_MAX_TUNING_LABELS = 32
# A candidate must lower the held-out loss by this many nats to replace the current best. A small
# training set then keeps the defaults instead of overfitting the hyperparameters.
_MIN_LOSS_REDUCTION = 1.5


@dataclass(frozen=True, slots=True)
class Hyperparameters:
    """Each kernel takes its fraction of the total weight from the kernels that precede it."""

    alpha: float
    """The fraction of the semantic kernel, relative to the spatial kernel."""
    color_fraction: float
    embedding_fraction: float
    cost: float

    @property
    def kernel_weights(self) -> dict[Kernel, float]:
        """The nonzero weights, which sum to 1."""
        fractions: dict[Kernel, float] = {
            "semantic": self.alpha,
            "colour": self.color_fraction,
            "embedding": self.embedding_fraction,
        }
        weights: dict[Kernel, float] = {"spatial": 1.0}
        for added_kernel, fraction in fractions.items():
            weights = {kernel: weight * (1 - fraction) for kernel, weight in weights.items()}
            weights[added_kernel] = fraction
        return {kernel: weight for kernel, weight in weights.items() if weight > 0}


type SearchGrid = Mapping[str, Sequence[float]]
"""The values to try for each field of `Hyperparameters`, with the default first."""


def build_search_grid(options: TrainingOptions, *, has_embeddings: bool) -> SearchGrid:
    alpha = options.alpha if options.representation == "ssm" else 0
    return {
        "embedding_fraction": (0.6, 0.0, 0.3, 0.85, 1.0) if has_embeddings else (0.0,),
        "color_fraction": (0.1, 0.0, 0.03, 0.3, 0.7) if options.uses_color else (0.0,),
        "alpha": (0.1, 0.0, 0.25, 0.5, 0.75) if alpha is None else (float(alpha),),
        "cost": (4.0, 0.25, 1.0, 16.0) if options.cost is None else (float(options.cost),),
    }


def list_required_kernels(options: TrainingOptions, *, has_embeddings: bool) -> list[Kernel]:
    """Return the kernels to which tuning may give a nonzero weight."""
    grid = build_search_grid(options, has_embeddings=has_embeddings)
    defaults = _get_defaults(grid)
    candidates = [replace(defaults, **{name: value}) for name in grid for value in grid[name]]
    kernels = [kernel for candidate in candidates for kernel in candidate.kernel_weights]
    return list(dict.fromkeys(kernels))


def tune_hyperparameters(
    grid: SearchGrid,
    grams: GramMatrices,
    targets: NDArray[np.bool_],
    folds: NDArray[np.intp],
    is_multilabel: bool,
    stage: Stage,
) -> Hyperparameters:
    """Run a coordinate search on a prefix of the examples and their most frequent labels.

    Candidates are compared by cross-entropy, which has far less variance than the error count.
    """
    columns = np.argsort(-targets.sum(axis=0), kind="stable")[:_MAX_TUNING_LABELS]
    rows = np.flatnonzero(targets[:, columns].any(axis=1))[:_MAX_TUNING_IMAGES]
    shared_arguments = grams, rows, targets[np.ix_(rows, columns)], folds[rows], is_multilabel

    best = _get_defaults(grid)
    losses: dict[Hyperparameters, float] = {}
    field_stages = stage.split_progress(*map(len, grid.values()))
    for (name, values), field_stage in zip(grid.items(), field_stages, strict=True):
        candidates = [replace(best, **{name: value}) for value in values]
        distinct_models = {
            (tuple(candidate.kernel_weights.items()), candidate.cost) for candidate in candidates
        }
        if len(distinct_models) == 1:
            continue
        unscored = [candidate for candidate in candidates if candidate not in losses]
        new_losses = field_stage.map_function(
            _compute_held_out_loss,
            [(candidate, *shared_arguments) for candidate in unscored],
            timeout=COMPUTE_TIMEOUT_SECONDS,
        )
        losses.update(zip(unscored, new_losses, strict=True))
        best_candidate = min(candidates, key=losses.__getitem__)
        if losses[best_candidate] < losses[best] - _MIN_LOSS_REDUCTION:
            best = best_candidate
    return best


def _get_defaults(grid: SearchGrid) -> Hyperparameters:
    return Hyperparameters(**{name: values[0] for name, values in grid.items()})


def _compute_held_out_loss(
    hyperparameters: Hyperparameters,
    grams: GramMatrices,
    rows: NDArray[np.intp],
    targets: NDArray[np.bool_],
    folds: NDArray[np.intp],
    is_multilabel: bool,
) -> float:
    gram = grams.combine_kernels(hyperparameters.kernel_weights, rows[-1] + 1)
    if len(rows) < len(gram):
        gram = gram[np.ix_(rows, rows)]
    scores = cross_validate_svms(gram, targets, folds, hyperparameters.cost)
    return fit_calibration(scores, targets, is_multilabel).compute_loss(scores, targets)
