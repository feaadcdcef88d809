"""One-vs-rest linear SVMs, solved on a Gram matrix.

There are far fewer images than feature dimensions, so one Gram matrix serves every label, fold and
hyperparameter value. libsvm accepts one too, but copies it for each fit, which dominates the time.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

_TOLERANCE = 0.02
_MAX_EPOCHS = 200


@njit(nogil=True, cache=True, fastmath=True)
def run_coordinate_descent(
    gram: NDArray[np.float32],
    is_positive: NDArray[np.bool_],
    rows: NDArray[np.intp],
    cost: float,
    duals: NDArray[np.float32],
    scores: NDArray[np.float32],
) -> None:
    """Minimize the squared hinge loss of `rows` by dual coordinate descent (Hsieh et al., 2008).

    Updates the signed `duals` in place, and adds `gram @` their change to `scores`. That covers
    every row, so rows excluded from training are scored too. A constant in `gram` is the bias.
    """
    np.random.seed(0)
    order = rows.copy()
    ridge = 0.5 / cost
    for _ in range(_MAX_EPOCHS):
        for index in range(1, len(order)):
            swap_index = int(np.random.random() * (index + 1))
            order[index], order[swap_index] = order[swap_index], order[index]
        has_converged = True
        for row in order:
            sign = 1.0 if is_positive[row] else -1.0
            curvature = gram[row, row] + ridge
            gradient = sign * (scores[row] + ridge * duals[row]) - 1
            dual = sign * max(sign * duals[row] - gradient / curvature, 0.0)
            delta = np.float32(dual - duals[row])
            if abs(delta) * curvature > _TOLERANCE:
                has_converged = False
                duals[row] = dual
                products = gram[row]
                for column in range(len(scores)):
                    scores[column] += delta * products[column]
        if has_converged:
            return


def fit_svms(
    gram: NDArray[np.float32], targets: NDArray[np.bool_], rows: NDArray[np.intp], cost: float
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Train on `rows` of the (N, labels) `targets`. Returns duals and scores, both (N, labels)."""
    duals, scores = np.zeros((2, *targets.T.shape), np.float32)
    for label_index, is_positive in enumerate(targets.T):
        run_coordinate_descent(
            gram, is_positive.copy(), rows, float(cost), duals[label_index], scores[label_index]
        )
    return duals.T, scores.T


def cross_validate_svms(
    gram: NDArray[np.float32], targets: NDArray[np.bool_], folds: NDArray[np.intp], cost: float
) -> NDArray[np.float32]:
    """Return each image's scores from SVMs that were trained without its fold."""
    held_out_scores = np.empty(targets.shape, np.float32)
    for fold in np.unique(folds):
        is_held_out = folds == fold
        _, scores = fit_svms(gram, targets, np.flatnonzero(~is_held_out), cost)
        held_out_scores[is_held_out] = scores[is_held_out]
    return held_out_scores
