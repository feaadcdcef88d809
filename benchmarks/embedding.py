"""Pictrace's embedding against the model's plain transformers pipeline: speed, and precision at 12.

python -m benchmarks.embedding DIRECTORY_WITH_A_SUBDIRECTORY_PER_CLASS

Each side starts from decoded pixels and uses one thread. The plain pipeline gets batches, which
suit it best. The float32 row is what a processor without bfloat16 runs.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from descriptors.decoding import ImageError, open_image
from descriptors.embeddings import inference
from descriptors.embeddings.extractor import INPUT_SIDE
from descriptors.embeddings.model_files import resolve_model

CUTOFF_RANK = 12
BATCH_SIZE = 8

Pages = Sequence[NDArray[np.uint8]]


class Measurements(NamedTuple):
    images_per_second: float
    precision: float


def run_benchmark(
    directory: Path, model: str = "facebook/dinov2-small", step: int = 1
) -> dict[str, Measurements]:
    """Uses every `step`th image."""
    torch.set_num_threads(1)
    pages, classes = [], []
    for path in sorted(path for path in directory.glob("*/*") if path.is_file())[::step]:
        with suppress(ImageError), open_image(path) as reader:
            pages.append(reader.read_page(1, INPUT_SIDE).rgb)
            classes.append(path.parent.name)
    if len(pages) < CUTOFF_RANK:
        raise SystemExit(
            f"Give a directory with at least {CUTOFF_RANK} images in its subdirectories."
        )

    identity = resolve_model(model)
    processor = transformers.AutoImageProcessor.from_pretrained(model)
    network = transformers.AutoModel.from_pretrained(model, use_safetensors=True)

    def embed_with_transformers(batch: Pages) -> Any:
        with torch.inference_mode():
            return network(**processor(batch, return_tensors="pt")).pooler_output.numpy()

    def embed_with_pictrace(batch: Pages) -> Any:
        return [inference.compute_embedding(page, identity) for page in batch]

    measurements = {
        "plain": _measure_embedder(embed_with_transformers, pages, classes),
        "Pictrace": _measure_embedder(embed_with_pictrace, pages, classes),
    }
    inference._load_model.cache_clear()
    with mock.patch("torch.cpu.get_capabilities", dict):
        measurements["Pictrace, float32"] = _measure_embedder(embed_with_pictrace, pages, classes)
    inference._load_model.cache_clear()
    return measurements


def _measure_embedder(
    embed_batch: Callable[[Pages], Any], pages: Pages, classes: Sequence[str]
) -> Measurements:
    embed_batch(pages[:BATCH_SIZE])
    start = time.process_time()
    vectors = np.vstack(
        [embed_batch(pages[n : n + BATCH_SIZE]) for n in range(0, len(pages), BATCH_SIZE)]
    )
    seconds = time.process_time() - start
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    nearest = np.argsort(-vectors @ vectors.T, axis=1)[:, :CUTOFF_RANK]
    labels = np.array(classes)
    return Measurements(len(pages) / seconds, float(np.mean(labels[nearest] == labels[:, None])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--model", default="facebook/dinov2-small")
    parser.add_argument("--step", type=int, default=1)
    measurements = run_benchmark(**vars(parser.parse_args()))
    for name, (speed, precision) in measurements.items():
        ratio = speed / measurements["plain"].images_per_second
        print(f"{name}: {speed:.1f} images/s, {ratio:.1f}x; P@{CUTOFF_RANK} {100 * precision:.2f}")


if __name__ == "__main__":
    main()
