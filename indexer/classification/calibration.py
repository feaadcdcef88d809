"""Calibration of SVM scores into probabilities (Platt, 1999)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Slow to import, and only training needs it.
lazy from scipy.optimize import minimize

_LOG_SLOPE_BOUNDS = (np.log(0.01), np.log(300))
# Prior standard deviations of one label's log-slope and offset around the shared values.
_LOG_SLOPE_PRIOR_STD = 0.2
_OFFSET_PRIOR_STD = 1.0
_REJECTION_QUANTILE = 0.03
_MAX_REJECTION_THRESHOLD = 0.5


class Calibration(NamedTuple):
    """A mapping from scores to probabilities. Each array holds one value per label."""

    is_multilabel: bool
    """Whether an image may have several labels. If not, its probabilities sum to 1."""
    slopes: NDArray[np.float64]
    offsets: NDArray[np.float64]
    rejection_thresholds: NDArray[np.float64]
    """The minimum score at which a label is assigned.

    Probabilities that sum to 1 only rank the known labels. An out-of-distribution image is
    detected by a score below that of nearly all positive examples.
    """

    def compute_probabilities(self, scores: NDArray[np.float32]) -> NDArray[np.float64]:
        logits, normalizers = self._compute_logits(scores)
        return np.exp(logits - normalizers)

    def select_labels(
        self, scores: NDArray[np.float32], min_probability: float
    ) -> NDArray[np.bool_]:
        """Return a mask of the labels to assign, along the last axis of `scores`."""
        probabilities = self.compute_probabilities(scores)
        is_top = np.arange(len(self.slopes)) == probabilities.argmax(axis=-1, keepdims=True)
        is_confident = (probabilities >= min_probability) & (scores >= self.rejection_thresholds)
        return is_confident & (is_top | self.is_multilabel)

    def compute_loss(
        self, scores: NDArray[np.float32], targets: NDArray[np.bool_] | NDArray[np.float64]
    ) -> float:
        """Return the cross-entropy in nats, summed over images."""
        logits, normalizers = self._compute_logits(scores)
        return float(normalizers.sum() - (logits * targets).sum())

    def _compute_logits(
        self, scores: NDArray[np.float32]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the logits and the logarithms of their normalizers."""
        logits = self.slopes * scores + self.offsets
        if self.is_multilabel:
            return logits, np.logaddexp(0, logits)
        max_logits = logits.max(axis=-1, keepdims=True)
        return logits, max_logits + np.log(np.exp(logits - max_logits).sum(axis=-1, keepdims=True))


def fit_calibration(
    scores: NDArray[np.float32], targets: NDArray[np.bool_], is_multilabel: bool
) -> Calibration:
    """Fit to the (N, labels) scores of held-out images.

    Each label's curve is regularized toward a shared one, so a few examples per label suffice.
    """
    label_count = targets.shape[1]
    if is_multilabel:
        thresholds = np.full(label_count, -np.inf)
    else:
        thresholds = _compute_rejection_thresholds(scores, targets)
    smoothed_targets = _smooth_targets(targets, is_multilabel)

    # `params` holds the shared log-slope and offset, then each label's deviations from both.
    def unpack_params(params: NDArray[np.float64]) -> Calibration:
        slope_deviations, offset_deviations = params[2:].reshape(2, label_count)
        slopes = np.exp(params[0] + _LOG_SLOPE_PRIOR_STD * slope_deviations)
        offsets = params[1] + _OFFSET_PRIOR_STD * offset_deviations
        return Calibration(is_multilabel, slopes, offsets, thresholds)

    def compute_objective(params: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        calibration, deviations = unpack_params(params), params[2:]
        residuals = calibration.compute_probabilities(scores) - smoothed_targets
        slope_gradients = (residuals * scores).sum(axis=0) * calibration.slopes
        offset_gradients = residuals.sum(axis=0)
        deviation_gradients = np.r_[
            _LOG_SLOPE_PRIOR_STD * slope_gradients, _OFFSET_PRIOR_STD * offset_gradients
        ]
        gradient = np.r_[
            slope_gradients.sum(), offset_gradients.sum(), deviations + deviation_gradients
        ]
        penalty = float(deviations @ deviations) / 2
        return calibration.compute_loss(scores, smoothed_targets) + penalty, gradient

    initial_params = np.r_[np.log(4), np.zeros(1 + 2 * label_count)]
    bounds = [_LOG_SLOPE_BOUNDS, (None, None), *[(-10, 10)] * (2 * label_count)]
    solution = minimize(compute_objective, initial_params, jac=True, bounds=bounds, tol=1e-6)
    return unpack_params(solution.x)


def _smooth_targets(targets: NDArray[np.bool_], is_multilabel: bool) -> NDArray[np.float64]:
    """Apply Laplace smoothing, so that six correct predictions of six do not imply certainty."""
    positive_count, negative_count = targets.sum(), (~targets).sum()
    if is_multilabel:
        negative_target = 1 / (negative_count + 2)
    else:
        negative_target = 1 / (positive_count + 2) / (targets.shape[1] - 1)
    return np.where(targets, (positive_count + 1) / (positive_count + 2), negative_target)


def _compute_rejection_thresholds(
    scores: NDArray[np.float32], targets: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Return a low quantile of the true positives' scores: overall, or per label if that is lower.

    It is capped because easily separable examples all score about 1, and a query may be harder.
    """
    true_positives = targets & (scores == scores.max(axis=1, keepdims=True))
    overall_threshold = 0.0
    if true_positives.any():
        overall_threshold = np.quantile(scores[true_positives], _REJECTION_QUANTILE)

    label_thresholds = []
    for label_scores, is_true_positive, is_positive in zip(
        scores.T, true_positives.T, targets.T, strict=True
    ):
        # A rare label scores low even when correct, and may never rank first before calibration.
        mask = is_true_positive if is_true_positive.any() else is_positive
        if mask.any():
            label_thresholds.append(np.quantile(label_scores[mask], _REJECTION_QUANTILE))
        else:
            label_thresholds.append(overall_threshold)
    max_threshold = min(overall_threshold, _MAX_REJECTION_THRESHOLD)
    return np.minimum(max_threshold, label_thresholds, dtype=np.float64)
