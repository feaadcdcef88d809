"""File-backed Gram and weight matrices, computed one block of images at a time in a pool."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from indexer.classification.example_features import FeatureFile
from indexer.classification.features import FeatureSpace, Kernel
from indexer.classification.svm import run_coordinate_descent
from indexer.runtime.stages import COMPUTE_TIMEOUT_SECONDS, Stage

_MAX_BLOCK_VALUES = 20_000_000
_MAX_BLOCK_ROWS = 512


def split_into_blocks(row_count: int, space: FeatureSpace) -> list[slice]:
    block_size = min(_MAX_BLOCK_VALUES // space.dimensions, _MAX_BLOCK_ROWS)
    starts = range(0, row_count, block_size)
    return [slice(start, min(start + block_size, row_count)) for start in starts]


@dataclass(frozen=True, slots=True)
class GramMatrices:
    """One Gram matrix per kernel, stored in one file per pair of blocks."""

    directory: Path
    kernels: tuple[Kernel, ...]
    blocks: list[slice]

    def combine_kernels(
        self, kernel_weights: Mapping[Kernel, float], row_count: int
    ) -> NDArray[np.float32]:
        """Return the weighted sum (Eq. 4) for the first `row_count` images, plus 1 for the bias."""
        weights = np.array([kernel_weights.get(kernel, 0) for kernel in self.kernels], np.float32)
        gram = np.empty((row_count, row_count), np.float32)
        blocks = [block for block in self.blocks if block.start < row_count]
        for row_block, column_block in combinations_with_replacement(blocks, 2):
            height, width = gram[row_block, column_block].shape
            kernel_products = np.load(self.get_block_path(row_block, column_block))
            products = np.tensordot(weights, kernel_products, 1)[:height, :width]
            products += 1
            gram[row_block, column_block] = products
            gram[column_block, row_block] = products.T
        return gram

    def get_block_path(self, row_block: slice, column_block: slice) -> Path:
        return self.directory / f"gram-{row_block.start}-{column_block.start}.npy"


def build_gram_matrices(
    feature_file: FeatureFile,
    rows: NDArray[np.intp],
    space: FeatureSpace,
    directory: Path,
    stage: Stage,
) -> GramMatrices:
    grams = GramMatrices(directory, space.kernels, split_into_blocks(len(rows), space))
    argument_tuples = [
        (feature_file, space, rows[first], rows[second], grams.get_block_path(first, second))
        for first, second in combinations_with_replacement(grams.blocks, 2)
    ]
    list(stage.map_function(_save_gram_block, argument_tuples, timeout=COMPUTE_TIMEOUT_SECONDS))
    return grams


def _save_gram_block(
    feature_file: FeatureFile,
    space: FeatureSpace,
    first_rows: NDArray[np.intp],
    second_rows: NDArray[np.intp],
    path: Path,
) -> None:
    first_records = feature_file.read_records(first_rows)
    is_diagonal = np.array_equal(first_rows, second_rows)
    second_records = first_records if is_diagonal else feature_file.read_records(second_rows)
    products = []
    for kernel in space.kernels:
        first = space.compute_kernel_vectors(first_records, kernel)
        second = first if is_diagonal else space.compute_kernel_vectors(second_records, kernel)
        products.append(first @ second.T)
    np.save(path, np.stack(products))


@dataclass(frozen=True, slots=True)
class WeightMatrix:
    """The SVMs' (labels, dimensions) weights, in a file because they are too large to pickle."""

    path: Path
    feature_file: FeatureFile
    space: FeatureSpace

    def compute_scores(self, rows: NDArray[np.intp]) -> NDArray[np.float32]:
        return self._load_vectors(rows) @ np.load(self.path, mmap_mode="r").T

    def add_block(self, rows: NDArray[np.intp], duals: NDArray[np.float32]) -> None:
        self._add_weighted_vectors(self._load_vectors(rows), duals)

    def refit_block(
        self,
        rows: NDArray[np.intp],
        targets: NDArray[np.bool_],
        duals: NDArray[np.float32],
        cost: float,
    ) -> NDArray[np.float32]:
        """Solve for one block's duals while all others stay fixed (Yu et al., 2010)."""
        vectors = self._load_vectors(rows)
        gram = vectors @ vectors.T
        scores = np.load(self.path, mmap_mode="r") @ vectors.T
        new_duals = duals.T.copy()
        all_rows = np.arange(len(rows))
        for label_index, is_positive in enumerate(targets.T):
            run_coordinate_descent(
                gram,
                is_positive.copy(),
                all_rows,
                cost,
                new_duals[label_index],
                scores[label_index],
            )
        self._add_weighted_vectors(vectors, new_duals.T - duals)
        return new_duals.T

    def _load_vectors(self, rows: NDArray[np.intp]) -> NDArray[np.float32]:
        return self.space.compute_combined_vectors(self.feature_file.read_records(rows))

    def _add_weighted_vectors(
        self, vectors: NDArray[np.float32], duals: NDArray[np.float32]
    ) -> None:
        weights = np.load(self.path, mmap_mode="r+")
        weights += duals.T @ vectors
