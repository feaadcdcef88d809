"""Compares the gradient orientations of two aligned thumbnails.

Orientations ignore contrast, so a faint photograph counts as much as the bold text on it, and the
mean agreement is close to the fraction of the area that the two images share.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from indexer.matching.photometric import ThumbnailPair

type GrayImage = NDArray[np.float32]

_FINE_MIN_GRADIENT, _COARSE_MIN_GRADIENT = 1.0, 0.5
"""A weaker gradient, in gray levels per pixel, has a proportionally lower weight."""
_COARSE_SIGMA = 1 / 32
"""As a fraction of the overlap's side. Stripes, dithering and noise are finer."""
_BORDER_WEIGHT = 0.3
_GRID_SIZE = 4
_MIN_CELL_WEIGHT = 0.2
_MAX_PLAIN_CONTRAST = 0.4
_EPSILON = 1e-6


@dataclass(frozen=True)
class OrientationField:
    """Two images, cropped to the bounding box of their overlap, and their gradients."""

    query: GrayImage
    candidate: GrayImage
    overlap: NDArray[np.uint8]
    min_gradient: float

    @classmethod
    def from_thumbnails(cls, pair: ThumbnailPair) -> Self:
        overlap = np.isfinite(pair.warped).astype(np.uint8)
        x, y, width, height = cv2.boundingRect(overlap)
        box = np.s_[y : y + max(height, 1), x : x + max(width, 1)]
        images = [np.where(overlap[box], image[box], 0) for image in (pair.reference, pair.warped)]
        query, candidate = images if pair.is_query_reference else images[::-1]
        return cls(query, candidate, overlap[box], _FINE_MIN_GRADIENT)

    def to_coarse_scale(self) -> Self:
        sigma = max(_COARSE_SIGMA * math.sqrt(self.area), 1.0)
        normalizer = smooth_image(self.overlap, sigma) + _EPSILON
        query = smooth_image(self.query, sigma) / normalizer
        candidate = smooth_image(self.candidate, sigma) / normalizer
        return type(self)(query, candidate, self.overlap, _COARSE_MIN_GRADIENT)

    @cached_property
    def area(self) -> int:
        return max(int(np.count_nonzero(self.overlap)), 1)

    @cached_property
    def interior(self) -> NDArray[np.bool_]:
        """The pixels whose gradients do not depend on pixels outside the overlap."""
        return np.asarray(cv2.erode(self.overlap, np.ones((3, 3)), borderValue=[0]), bool)

    @cached_property
    def gradients(self) -> NDArray[np.complex64]:
        """(2, h, w): the query's and the candidate's, as dx + i dy."""
        return np.stack([compute_gradient(self.query), compute_gradient(self.candidate)])

    @cached_property
    def magnitudes(self) -> GrayImage:
        return np.abs(self.gradients)

    @cached_property
    def similarities(self) -> GrayImage:
        """The signed square of the cosine between the two gradients, which is 0 on average."""
        dot_products = (self.gradients[0] * self.gradients[1].conj()).real
        cosines = dot_products / (self.magnitudes.prod(axis=0) + _EPSILON)
        return np.asarray(cosines * np.abs(cosines), np.float32)

    @cached_property
    def weights(self) -> GrayImage:
        """1 where either image has a gradient, and 0 where both are plain."""
        return self._compute_weights(self.magnitudes.max(axis=0), self.min_gradient)

    def compute_agreement(self, mask: NDArray[np.bool_] | bool = True) -> float:
        """Return the mean similarity within `mask`."""
        return self._compute_mean_similarity(self.weights * mask)

    @cached_property
    def containments(self) -> list[float]:
        """The agreement on the strong edges of one image and on those of the other, ascending.

        An overlay adds edges to one image, which lowers only the first. The center, where
        watermarks and captions are rare, counts most.
        """
        y_weights, x_weights = (np.sin(np.pi * (np.arange(n) + 0.5) / n) for n in self.query.shape)
        centrality = _BORDER_WEIGHT + np.outer(y_weights, x_weights)
        containments = []
        for magnitudes in self.magnitudes:
            strong_gradient = 1.5 * magnitudes.sum(where=self.interior) / self.area + _EPSILON
            weights = centrality * self._compute_weights(magnitudes, strong_gradient)
            containments.append(self._compute_mean_similarity(weights))
        return sorted(containments)

    def compute_lower_quartile(self) -> float:
        """Return the agreement that three quarters of the textured cells of a grid exceed."""
        sums, weights = (
            cv2.resize(values, (_GRID_SIZE, _GRID_SIZE), interpolation=cv2.INTER_AREA)
            for values in (self.similarities * self.weights, self.weights)
        )
        is_textured = weights > _MIN_CELL_WEIGHT
        agreements = sums[is_textured] / weights[is_textured]
        return float(np.quantile(agreements, 0.25)) if len(agreements) else 0.0

    def compute_background_fraction(self) -> float:
        """Return the fraction of the overlap where the candidate is uniform or a smooth ramp."""
        contrasts = np.abs(self.candidate - smooth_image(self.candidate, 1.0))
        mask = (contrasts < _MAX_PLAIN_CONTRAST) * self.overlap
        return float(cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((5, 5))).sum() / self.area)

    def _compute_weights(self, magnitudes: GrayImage, saturation: float) -> GrayImage:
        return np.asarray(np.minimum(magnitudes / saturation, 1) ** 2 * self.interior, np.float32)

    def _compute_mean_similarity(self, weights: NDArray[np.floating]) -> float:
        return float((self.similarities * weights).sum() / (weights.sum() + _EPSILON))


def smooth_image(image: NDArray[np.float32 | np.uint8], sigma: float) -> GrayImage:
    return np.asarray(cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigma), np.float32)


def compute_gradient(image: GrayImage) -> NDArray[np.complex64]:
    dx, dy = (cv2.Sobel(image, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    return np.asarray(dx + 1j * dy, np.complex64)
