"""The first phase of training: learning a codebook, and encoding all examples to a scratch file."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from descriptors import ssm
from indexer.classification.examples import Example
from indexer.classification.features import FeatureEncoder, FeatureRecords, Kernel
from indexer.classification.file_mapping import map_readable_files
from indexer.classification.options import TrainingOptions
from indexer.errors import InvalidRequestError
from indexer.extraction.decoding import open_budgeted_image
from indexer.runtime.stages import COMPUTE_TIMEOUT_SECONDS, Stage

_CODEBOOK_IMAGE_COUNT = 200
_CODEBOOK_PATCH_COUNT = 40_000


@dataclass(frozen=True, slots=True)
class FeatureFile:
    """Fixed-size records on disk, so that only one block of them is in memory at a time."""

    path: Path
    dtype: np.dtype[np.void]

    def read_records(self, rows: NDArray[np.intp]) -> FeatureRecords:
        records = np.empty(len(rows), self.dtype)
        buffers = records.view(np.uint8).reshape(len(rows), -1)
        with self.path.open("rb") as file:
            for row, buffer in zip(rows, buffers, strict=True):
                file.seek(int(row) * self.dtype.itemsize)
                file.readinto(buffer.data)
        return records


@dataclass(frozen=True, slots=True)
class ExampleFeatures:
    encoder: FeatureEncoder
    file: FeatureFile
    example_indices: list[int]
    """For each record in `file`, the index of its example. Unreadable examples have no record."""
    has_embeddings: bool
    """Whether every record has an embedding."""


def learn_encoder(
    examples: Sequence[Example], options: TrainingOptions, stage: Stage
) -> FeatureEncoder:
    """Learn the codebook from the first readable `examples`."""
    sampling_stage, clustering_stage = stage.split_progress(1, 1)
    patches_per_image = _CODEBOOK_PATCH_COUNT // min(len(examples), _CODEBOOK_IMAGE_COUNT)
    samples: list[NDArray[np.float32]] = []
    for indices in batched(range(len(examples)), _CODEBOOK_IMAGE_COUNT, strict=False):
        results = map_readable_files(
            _sample_patches,
            [examples[index].open_file for index in indices],
            [(options.params, patches_per_image, [options.seed, index]) for index in indices],
            sampling_stage,
        )
        samples += [patches for _, patches in results]
        if len(samples) >= _CODEBOOK_IMAGE_COUNT // 2:
            break
        # Further batches get an empty progress range, so that progress never decreases.
        _, sampling_stage = sampling_stage.split_progress(1, 0)
    if not samples:
        raise _create_unreadable_error()
    codebook = clustering_stage.run_function(
        ssm.learn_codebook,
        np.concatenate(samples),
        options.params,
        options.seed,
        timeout=COMPUTE_TIMEOUT_SECONDS,
    )
    return FeatureEncoder(options.params, codebook)


def extract_example_features(
    examples: Sequence[Example],
    encoder: FeatureEncoder,
    kernels: Sequence[Kernel],
    scratch_directory: Path,
    stage: Stage,
) -> ExampleFeatures:
    """Write a record for each readable example, with its embedding if it has one."""
    embeddings = [example.embedding for example in examples]
    first_embedding = next((embedding for embedding in embeddings if embedding is not None), None)
    if first_embedding is not None:
        kernels = [*kernels, "embedding"]
        padding = np.zeros_like(first_embedding)  # All records must have the same size.
        embeddings = [padding if embedding is None else embedding for embedding in embeddings]
    file_openers = [example.open_file for example in examples]
    argument_tuples = [(encoder, embedding, kernels) for embedding in embeddings]

    path = scratch_directory / "records"
    example_indices, dtype = [], None
    with path.open("wb") as file:
        for index, record in map_readable_files(_encode_file, file_openers, argument_tuples, stage):
            file.write(record.tobytes())
            example_indices.append(index)
            dtype = record.dtype
    if dtype is None:
        raise _create_unreadable_error()
    has_embeddings = all(examples[index].embedding is not None for index in example_indices)
    return ExampleFeatures(encoder, FeatureFile(path, dtype), example_indices, has_embeddings)


def decode_first_page(path: Path) -> NDArray[np.uint8]:
    """Return RGB at the classifier's input size. Runs in a pool process."""
    with open_budgeted_image(path) as reader:
        return reader.read_page(1, ssm.INPUT_SIDE).rgb


def _sample_patches(
    path: Path, params: ssm.SsmParams, patch_count: int, seed: list[int]
) -> NDArray[np.float32]:
    patches = ssm.compute_dense_sift(decode_first_page(path), params)
    return patches[np.random.default_rng(seed).permutation(len(patches))[:patch_count]]


def _encode_file(
    path: Path,
    encoder: FeatureEncoder,
    embedding: NDArray[np.float32] | None,
    kernels: Sequence[Kernel],
) -> FeatureRecords:
    return encoder.encode_image(decode_first_page(path), embedding, kernels)


def _create_unreadable_error() -> InvalidRequestError:
    return InvalidRequestError(
        "unreadable_examples",
        "None of the labeled images could be read. Mount the volume that holds them, or ingest "
        "them again.",
    )
