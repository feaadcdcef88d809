"""The probability that a random differential descriptor matches a query's (sections 3.1 and 4.1).

As in the paper, the invariants are treated as independent, so the probability is a product with
one factor per invariant. The ellipsoid within which descriptors match is therefore approximated by
a box of the same volume. The invariants are in fact correlated, so the product underestimates the
probability of common descriptors. The observed match frequency is therefore its lower bound.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy import stats
lazy from scipy.spatial import KDTree

from descriptors.keypoints.differential import load_whitening_transform

_BINS_PER_SIDE = 8
_MIN_SIGMA = 1e-3
_NONNEGATIVE_INVARIANTS = frozendict({9: (0, 1, 4), 8: (0, 3), 7: (2,)})
"""The indexes of X0, X1, X4 and Y4, for each invariant count."""


class MatchBoxes:
    """For each query descriptor, the interval of each invariant within which a match lies."""

    def __init__(self, vectors: NDArray[np.float32], radius: float) -> None:
        dimensions = vectors.shape[1]
        inverse_whitening = _compute_inverse_whitening(dimensions)
        unit_ball_volume = math.pi ** (dimensions / 2) / math.gamma(dimensions / 2 + 1)
        volume = unit_ball_volume * radius**dimensions * abs(np.linalg.det(inverse_whitening))
        sides = np.linalg.norm(inverse_whitening, axis=0)
        sides *= (volume / sides.prod()) ** (1 / dimensions)
        centers = _unwhiten_vectors(vectors)
        self.low = centers - sides[:, None] / 2
        self.high = centers + sides[:, None] / 2
        self.bin_widths = sides[:, None] / _BINS_PER_SIDE
        self.first_bins = np.rint(self.low / self.bin_widths).astype(np.intp)


class CollectionPrior:
    """The distribution of each invariant in a collection, fitted to a sample of its descriptors."""

    def __init__(self, sample: NDArray[np.float32]) -> None:
        self._sample = KDTree(sample)
        nonnegative = _NONNEGATIVE_INVARIANTS[sample.shape[1]]
        self.marginals: Sequence[Any] = [
            _fit_distribution(values, is_nonnegative=invariant in nonnegative)
            for invariant, values in enumerate(_unwhiten_vectors(sample))
        ]

    def compute_probabilities(self, boxes: MatchBoxes) -> NDArray[np.float64]:
        """Return p_B for each query descriptor."""
        intervals = zip(self.marginals, boxes.low, boxes.high, strict=True)
        factors = [marginal.cdf(high) - marginal.cdf(low) for marginal, low, high in intervals]
        return np.prod(factors, axis=0)

    def compute_match_fractions(
        self, vectors: NDArray[np.float32], radius: float
    ) -> NDArray[np.float64]:
        """Return the fraction of the sample that is within `radius` of each of `vectors`."""
        match_counts = self._sample.query_ball_point(vectors, radius, return_length=True)
        return np.asarray(match_counts / self._sample.n, np.float64)


def compute_histogram_probabilities(
    image_vectors: NDArray[np.float32], boxes: MatchBoxes
) -> NDArray[np.float64]:
    """Return p_R for each query descriptor, from one image's histogram of each invariant."""
    # The histograms are concatenated. Each spans the boxes, with an overflow bin at either end.
    min_bin = boxes.first_bins.min() - 1
    bin_count = boxes.first_bins.max() + _BINS_PER_SIDE + 1 - min_bin
    starts = np.arange(len(boxes.low))[:, None] * bin_count
    bins = np.floor(_unwhiten_vectors(image_vectors) / boxes.bin_widths - min_bin)
    bins = bins.clip(0, bin_count - 1) + starts
    histograms = np.bincount(bins.astype(np.intp).ravel(), minlength=starts.size * bin_count)
    cumulative = histograms.cumsum()
    preceding_bins = boxes.first_bins - min_bin + starts - 1
    counts = cumulative[preceding_bins + _BINS_PER_SIDE] - cumulative[preceding_bins]
    return np.prod(counts / len(image_vectors), axis=0)


def _fit_distribution(values: NDArray[np.float64], *, is_nonnegative: bool) -> Any:
    """Fit a Weibull distribution if `is_nonnegative`, else the likelier of Gaussian and Laplace."""
    if values.std() < _MIN_SIGMA:
        return stats.norm(values.mean(), _MIN_SIGMA)
    if is_nonnegative:
        return stats.weibull_min(*stats.weibull_min.fit(values.clip(_MIN_SIGMA**2), floc=0))
    distributions = [family(*family.fit(values)) for family in (stats.norm, stats.laplace)]
    return max(distributions, key=lambda distribution: distribution.logpdf(values).sum())


def _unwhiten_vectors(vectors: NDArray[np.float32]) -> NDArray[np.float64]:
    """Return the (d, n) asinh-compressed invariants of (n, d) `vectors`."""
    return np.asarray(_compute_inverse_whitening(vectors.shape[1]).T @ vectors.T, np.float64)


@cache
def _compute_inverse_whitening(invariant_count: int) -> NDArray[np.floating]:
    return np.linalg.inv(load_whitening_transform(invariant_count).whitening)
