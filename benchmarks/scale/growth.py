"""Grows one store, and keeps a copy of it at each size."""

import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.clients import ingest_paths
from benchmarks.scale.corpus import Corpus
from tests.support.server import Server

COLLECTION = "scale"
_UPLOAD_CHUNK_SIZE = 5000


class GrownStore(NamedTuple):
    image_count: int
    data: Path
    peak_memory: int
    """The server's peak during ingest and retraining, minus that of an empty server."""


def grow_store(corpus: Corpus, work_directory: Path, sizes: Sequence[int]) -> Iterator[GrownStore]:
    previous_size = 0
    for size in sizes:
        data, paths = work_directory / f"store-{size}", corpus.get_small_paths(previous_size, size)
        if previous_size:
            shutil.copytree(work_directory / f"store-{previous_size}", data)
        with Server(work_directory / "empty") as empty:
            baseline_memory = get_resident_memory(empty)
        with Server(data) as server, _sample_memory(server) as samples:
            for start in range(0, len(paths), _UPLOAD_CHUNK_SIZE):
                ingest_paths(server, COLLECTION, paths[start : start + _UPLOAD_CHUNK_SIZE])
            _wait_until_idle(server)
            samples.append(get_resident_memory(server))
        previous_size = size
        yield GrownStore(size, data, max(samples) - baseline_memory)


def get_resident_memory(server: Server) -> int:
    return psutil.Process(server.process.pid).memory_info().rss


def _wait_until_idle(server: Server) -> None:
    """Wait for any pending index retraining to finish."""
    process = psutil.Process(server.process.pid)
    while process.cpu_percent(4) > 10:
        pass


@contextmanager
def _sample_memory(server: Server) -> Iterator[list[int]]:
    """On exit, stops the server, which saves its indexes."""
    samples, done = [], threading.Event()

    def collect_samples() -> None:
        while not done.wait(0.1):
            samples.append(get_resident_memory(server))

    sampler = threading.Thread(target=collect_samples)
    sampler.start()
    try:
        yield samples
    finally:
        done.set()
        sampler.join()
        server.stop()
