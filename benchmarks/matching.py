"""Matching over HTTP against RootSIFT with FAISS in this process: misses, search and ingest.

python -m benchmarks.matching IMAGE_DIRECTORY
"""

import argparse
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from benchmarks.clients import Client, build_search, ingest_paths, time_interleaved
from benchmarks.sift import SiftSearch
from indexer.evaluation.match_protocol import CROP_VIEWS, TRANSFORMED_VIEWS
from indexer.evaluation.views import render_view
from tests.support.server import Server

VIEWS = [view for view in CROP_VIEWS + TRANSFORMED_VIEWS if not view.is_mirrored]
"""SIFT does not look for mirror images."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="about 1,000 images, with distinct names")
    parser.add_argument("--queries", type=int, default=60, help="for each view")
    args = parser.parse_args()
    paths, rng = (
        sorted(p for p in args.directory.rglob("*") if p.is_file()),
        np.random.default_rng(0),
    )
    cases = [(paths[n], view) for view in VIEWS for n in rng.choice(len(paths), args.queries)]
    queries = [render_view(cv2.imread(path)[..., ::-1], view, rng).jpeg for path, view in cases]
    requests = [build_search("c", query, mode="match") for query in queries]

    with tempfile.TemporaryDirectory() as directory, Server(Path(directory, "store")) as server:
        started = time.perf_counter()
        ingest_paths(server, "c", paths)
        switched = time.perf_counter()
        peer, client = SiftSearch(paths), Client(server.url)
        seconds = switched - started, time.perf_counter() - switched

        def query_pictrace(index: int) -> bool:
            return client.find_top_key(requests[index]) == cases[index][0].name

        def query_baseline(index: int) -> bool:
            return peer.find_source(queries[index]) == cases[index][0]

        timings = time_interleaved(
            {"Pictrace": query_pictrace, "RootSIFT": query_baseline},
            range(len(cases)),
            chunk_size=20,
        )

    for (name, timing), ingest_seconds in zip(timings.items(), seconds, strict=True):
        print(
            f"{name}: misses {timing.results.count(False)} of {len(cases)}; "
            f"{timing.mean:.1f} ms a search; "
            f"ingests {len(paths) / ingest_seconds:.0f} images per second"
        )


if __name__ == "__main__":
    main()
