"""The third-order Gaussian jet, and its invariants (Mohr, Picard and Schmid, 1997, Eqs. 1-3)."""

import itertools
import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

InvariantCount = Literal[9, 8, 7]

SIGMA = 3.0
MARGIN = math.ceil(3.5 * SIGMA)
"""Within this distance of the border, a jet depends on pixels outside the image."""

ODD_INVARIANTS = (-4, -2)
"""Indexes of the invariants that mirroring negates: X5 and X7, or Y5 and Y7."""

_KERNEL_RADIUS = math.ceil(5 * SIGMA)
"""With a shorter kernel, a steep gradient leaks into the third derivative."""
_EPSILON_TENSOR = np.array([[0.0, 1.0], [-1.0, 0.0]])
_MIN_SQUARED_GRADIENT = 1e-6


class Jet(NamedTuple):
    """Derivatives at n positions as tensors over (x, y), each in gray levels per SIGMA."""

    value: NDArray[np.float64]
    first: NDArray[np.float64]
    second: NDArray[np.float64]
    third: NDArray[np.float64]


def compute_jet(gray: NDArray[np.float32], positions: NDArray[np.float64]) -> Jet:
    """Compute the jet at (n, 2) sub-pixel `positions`, at least MARGIN pixels from the border."""
    offsets = np.arange(-_KERNEL_RADIUS, _KERNEL_RADIUS + 1)
    pixels = np.rint(positions).astype(np.intp)[:, :, None] + offsets
    x = pixels[:, 0].clip(0, gray.shape[1] - 1)
    y = pixels[:, 1].clip(0, gray.shape[0] - 1)
    patches = gray[y[:, :, None], x[:, None, :]]
    t = (pixels - positions[:, :, None]) / SIGMA
    gaussian = np.exp(-t * t / 2)
    gaussian /= gaussian.sum(axis=2, keepdims=True)
    # The Gaussian's derivatives are Hermite polynomials times the Gaussian. Truncation leaves
    # them a nonzero sum, which is removed so that brightness does not leak into the derivatives.
    hermite = np.stack([np.ones_like(t), t, t * t - 1, t * (t * t - 3)], axis=2)
    kernels = hermite * gaussian[:, :, None]
    kernels[:, :, 1:] -= kernels[:, :, 1:].sum(axis=3, keepdims=True) * gaussian[:, :, None]
    derivatives = kernels[:, 1] @ patches @ kernels[:, 0].transpose(0, 2, 1)

    def build_tensor(order: int) -> NDArray[np.float64]:
        y_orders = np.array([sum(axes) for axes in itertools.product((0, 1), repeat=order)])
        return derivatives[:, y_orders, order - y_orders].reshape(len(positions), *[2] * order)

    return Jet(*map(build_tensor, range(4)))


def compute_invariants(jet: Jet, invariant_count: InvariantCount) -> NDArray[np.float64]:
    """Return (n, invariant_count) invariants.

    The set of 9 is invariant to rotation, that of 8 also to a brightness offset, and that of 7
    also to a gain. The paper's Y3 divides by X1, which does not cancel the gain; we divide by its
    square root.
    """
    value, first, second, third = jet
    squared_gradient = np.einsum("ni,ni->n", first, first)
    along_gradient = np.einsum("njkl,nk,nl->nj", third, first, first)
    trace = np.einsum("njkk->nj", third) * squared_gradient[:, None]
    tangent = first @ _EPSILON_TENSOR
    invariants = np.column_stack(
        [
            value,
            squared_gradient,
            np.einsum("ni,nij,nj->n", first, second, first),
            np.einsum("nii->n", second),
            np.einsum("nij,nji->n", second, second),
            np.einsum("nj,nj->n", tangent, along_gradient - trace),
            np.einsum("nj,nj->n", first, trace - along_gradient),
            -np.einsum("nj,nj->n", tangent, along_gradient),
            np.einsum("nj,nj->n", first, along_gradient),
        ]
    )
    if invariant_count > 7:
        return invariants[:, -invariant_count:]
    invariants[:, 2] = np.sign(invariants[:, 2]) * np.cbrt(invariants[:, 2]) ** 2
    powers = np.array([1, 0.5, 1, 2, 2, 2, 2])
    divisors = np.maximum(squared_gradient, _MIN_SQUARED_GRADIENT)[:, None] ** powers
    return invariants[:, 2:] / divisors
