"""Exact Ls search against FAISS's Canberra scan, which gives the same distance on x + 1/2.

python -m benchmarks.ls_scan IMAGE_DIRECTORY

The stored vectors are generated: each blends two of the directory's CMED vectors, with noise. The
queries are the vectors of other images of the directory. Both sides use one thread.
"""

import argparse
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import faiss
import numpy as np
from numpy.typing import NDArray

from descriptors.cmed.descriptor import compute_cmed
from descriptors.cmed.params import INPUT_SIDE, PRESETS
from descriptors.decoding import ImageError, open_image
from descriptors.vectors import (
    FIXED_POINT_SCALE,
    deserialize_vector,
    quantize_vector,
    serialize_vector,
)
from indexer.index.vectors import LsIndex
from indexer.models import PageDescriptor, PageRef

MAX_IMAGES = 1000
QUERY_COUNT = 20
NEIGHBOR_COUNT = 20
BATCH_SIZE = 50_000
TOLERANCE = 1e-4
"""The two sides round differently, so neighbors this close in distance may swap ranks."""


class Measurements(NamedTuple):
    vector_count: int
    dimensions: int
    pictrace_ms: float
    faiss_ms: float
    has_same_results: bool


def run_benchmark(directory: Path, vector_count: int = 1_000_000) -> Measurements:
    faiss.omp_set_num_threads(1)
    rng = np.random.default_rng(0)
    queries, samples = np.split(_extract_vectors(directory, rng), [QUERY_COUNT])
    dimensions = samples.shape[1]
    index, faiss_index = LsIndex(dimensions), faiss.IndexFlat(dimensions, faiss.METRIC_Canberra)
    for start in range(0, vector_count, BATCH_SIZE):
        size = min(BATCH_SIZE, vector_count - start)
        weight = rng.random((size, 1), np.float32)
        blend = weight * rng.choice(samples, size) + (1 - weight) * rng.choice(samples, size)
        quantized = quantize_vector((blend * rng.normal(1, 0.1, blend.shape)).clip(0, 1))
        index.apply_changes(
            [],
            [
                PageDescriptor(PageRef(start + n, 1), row.tobytes())
                for n, row in enumerate(quantized)
            ],
        )
        faiss_index.add(quantized / FIXED_POINT_SCALE + 0.5)

    index.search_nearest(queries[0], NEIGHBOR_COUNT)
    started = time.process_time()
    neighbor_lists = [index.search_nearest(query, NEIGHBOR_COUNT) for query in queries]
    switched = time.process_time()
    expected = [faiss_index.search(query[None] + 0.5, 2 * NEIGHBOR_COUNT) for query in queries]
    ended = time.process_time()

    has_same_results = True
    for neighbors, (distances, ids) in zip(neighbor_lists, expected, strict=True):
        by_id = dict(zip(ids[0].tolist(), distances[0].tolist(), strict=True))
        faiss_distances = [by_id.get(neighbor.ref.image_id, np.inf) for neighbor in neighbors]
        has_same_results &= np.allclose(
            faiss_distances, distances[0, :NEIGHBOR_COUNT], rtol=0, atol=TOLERANCE
        )
    pictrace_ms, faiss_ms = 1000 * np.diff([started, switched, ended]) / len(queries)
    return Measurements(
        vector_count, dimensions, float(pictrace_ms), float(faiss_ms), bool(has_same_results)
    )


def _extract_vectors(directory: Path, rng: np.random.Generator) -> NDArray[np.float32]:
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    vectors = []
    for position in rng.permutation(len(paths))[:MAX_IMAGES]:
        with suppress(ImageError), open_image(paths[position]) as reader:
            vector = compute_cmed(reader.read_page(1, INPUT_SIDE).rgb, PRESETS["tuned"])
            vectors.append(deserialize_vector(serialize_vector(vector)))
    if len(vectors) < 2 * QUERY_COUNT:
        raise SystemExit(f"Give a directory with at least {2 * QUERY_COUNT} images.")
    return np.array(vectors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--vectors", dest="vector_count", type=int, default=1_000_000)
    measurements = run_benchmark(**vars(parser.parse_args()))
    print(
        f"{measurements.vector_count:,} x {measurements.dimensions}: "
        f"{measurements.pictrace_ms:.1f} ms a query, "
        f"FAISS {measurements.faiss_ms:.1f} ms, "
        f"{measurements.faiss_ms / measurements.pictrace_ms:.1f}x; "
        f"{'the same' if measurements.has_same_results else 'DIFFERENT'} results"
    )


if __name__ == "__main__":
    main()
