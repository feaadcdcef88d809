"""Encoding of an image as a feature record, and of records as the SVMs' input vectors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from descriptors import cmed, ssm
from descriptors.decoding import downscale_image

type Kernel = Literal["spatial", "semantic", "colour", "embedding"]
"""These names are keys in stored classifiers and in reports."""

type FeatureRecords = NDArray[np.void]
"""A structured array with one row per image and one field per extracted feature."""

FEATURE_VERSION = f"1.{ssm.VERSION}.{cmed.VERSION}"
"""Changes whenever a stored classifier's weights become incompatible with these vectors."""

_CODE_SCALE = 32767
# A centered vector with a smaller norm is rounding noise, which normalization must not amplify.
_MIN_NORM = 0.02
_COVARIANCE_SHRINKAGE = 1.0


@dataclass(frozen=True, slots=True)
class FeatureEncoder:
    params: ssm.SsmParams
    codebook: ssm.Codebook

    def encode_image(
        self,
        rgb: NDArray[np.uint8],
        embedding: NDArray[np.float32] | None,
        kernels: Sequence[Kernel],
    ) -> FeatureRecords:
        """Return one record with the features that `kernels` require."""
        rgb = downscale_image(rgb, ssm.INPUT_SIDE)
        fields: dict[str, NDArray[np.generic]] = {}
        if "spatial" in kernels or "semantic" in kernels:
            regions = ssm.encode_regions(rgb, self.codebook, self.params)
            fields["counts"] = regions.counts
            # Fixed point is as small as float16, and several times faster to convert back.
            fields["codes"] = np.rint(regions.codes * _CODE_SCALE).astype(np.int16)
        if "colour" in kernels:
            fields["cmed"] = cmed.compute_cmed(rgb, cmed.PRESETS["tuned"])
        if "embedding" in kernels:
            fields["embedding"] = np.asarray(embedding, np.float32)
        dtype = [(name, values.dtype, values.shape) for name, values in fields.items()]
        return np.array([tuple(fields.values())], dtype)


@dataclass(frozen=True, slots=True)
class FeatureSpace:
    """Maps records to each kernel's vectors, centered and normalized to make kernels comparable."""

    representation: ssm.Representation
    semantic_centers: NDArray[np.float32]
    """The paper's semantic space; empty without the semantic kernel."""
    whitening: NDArray[np.float32]
    """Applied to CMED, whose few high-variance directions would dominate the other kernels."""
    means: Mapping[Kernel, NDArray[np.float32]]
    kernel_weights: Mapping[Kernel, float]
    """Nonzero weights only."""

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        return tuple(self.kernel_weights)

    @property
    def dimensions(self) -> int:
        return sum(len(self.means[kernel]) for kernel in self.kernels) + 1

    def compute_combined_vectors(self, records: FeatureRecords) -> NDArray[np.float32]:
        """Return (N, dimensions) vectors whose inner product is Eq. 4, plus 1 for the bias."""
        combined = np.ones((len(records), self.dimensions), np.float32)
        end = 0
        for kernel, weight in self.kernel_weights.items():
            start, end = end, end + len(self.means[kernel])
            vectors = self.compute_kernel_vectors(records, kernel)
            np.multiply(vectors, weight**0.5, out=combined[:, start:end])
        return combined

    def compute_kernel_vectors(
        self, records: FeatureRecords, kernel: Kernel
    ) -> NDArray[np.float32]:
        vectors = self.compute_uncentered_vectors(records, kernel)
        vectors -= self.means[kernel]
        vectors /= np.maximum(np.sqrt(np.vecdot(vectors, vectors)), _MIN_NORM)[:, None]
        return vectors

    def compute_uncentered_vectors(
        self, records: FeatureRecords, kernel: Kernel
    ) -> NDArray[np.float32]:
        match kernel:
            case "spatial":
                codes = records["codes"] * np.float32(1 / _CODE_SCALE)
                return ssm.compute_spatial_vectors(codes, self.representation)
            case "semantic":
                return ssm.compute_semantic_vectors(records["counts"], self.semantic_centers)
            case "colour":
                return records["cmed"] @ self.whitening
            case "embedding":
                return records["embedding"].copy()


def fit_feature_space(
    records: FeatureRecords,
    kernels: Sequence[Kernel],
    representation: ssm.Representation,
    slot_count: int,
    seed: int,
) -> FeatureSpace:
    """Estimate the space from `records`, with equal weights for all `kernels`."""
    semantic_centers = whitening = np.empty((0, 0), np.float32)
    if "semantic" in kernels:
        semantic_centers = ssm.learn_semantic_space(records["counts"], slot_count, seed)
    if "colour" in kernels:
        whitening = _compute_whitening(records["cmed"])
    kernel_weights = dict.fromkeys(kernels, 1 / len(kernels))
    space = FeatureSpace(representation, semantic_centers, whitening, {}, kernel_weights)
    means = {
        kernel: space.compute_uncentered_vectors(records, kernel).mean(axis=0) for kernel in kernels
    }
    return replace(space, means=means)


def _compute_whitening(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return a PCA whitening matrix, with more shrinkage the fewer `vectors` there are."""
    variances, axes = np.linalg.eigh(np.cov(vectors, rowvar=False))
    ridge = variances.sum() * _COVARIANCE_SHRINKAGE / len(vectors) + 1e-6
    return (axes / np.sqrt(variances + ridge)).astype(np.float32)
