"""Measurements independent of collection size: large files, a second core, a busy server."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import cycle, takewhile
from pathlib import Path

from benchmarks import sift
from benchmarks.clients import (
    Client,
    Request,
    Timings,
    build_search,
    ingest_paths,
    time_calls,
    time_interleaved,
)
from benchmarks.scale.corpus import LARGE_SIZE, Corpus
from descriptors.decoding import open_image
from descriptors.keypoints import steered
from tests.support.server import Server

ROUND_COUNT = 4
IMAGES_PER_ROUND = 500
LARGE_IMAGE_COUNT = 80
SEARCH_SECONDS = 3


@dataclass
class CoreMeasurements:
    one_core_rate: float
    two_core_rate: float
    one_client_rate: float
    two_client_rate: float
    idle_p95_ms: float
    busy_p95_ms: float
    large_rate: float
    sift_large_rate: float
    loop_speedup: float
    """The speedup of two independent processes, which is the upper bound for any program."""


def run_benchmark(corpus: Corpus, work_directory: Path) -> CoreMeasurements:
    paths = corpus.get_small_paths(0, 2 * ROUND_COUNT * IMAGES_PER_ROUND)
    batches = [paths[n : n + IMAGES_PER_ROUND] for n in range(0, len(paths), IMAGES_PER_ROUND)]
    requests = [build_search("c", query, mode="match") for query, _ in corpus.generate_queries(200)]
    first, second = map(str, sorted(os.sched_getaffinity(0))[:2])
    with Server(work_directory / "two", prefix=("taskset", "-c", f"{first},{second}")) as two_cores:
        with Server(work_directory / "one", prefix=("taskset", "-c", first)) as one_core:
            functions = {
                1: partial(ingest_paths, one_core, "c"),
                2: partial(ingest_paths, two_cores, "c"),
            }
            ingests = time_interleaved(functions, batches[:ROUND_COUNT], chunk_size=1).values()
        functions = {count: partial(_measure_search_rate, two_cores, count) for count in (1, 2)}
        searches = time_interleaved(functions, [requests] * ROUND_COUNT, chunk_size=1).values()
        return CoreMeasurements(
            *(ROUND_COUNT * IMAGES_PER_ROUND / timing.seconds for timing in ingests),
            *(sum(timing.results) / ROUND_COUNT for timing in searches),
            *_measure_search_latency(two_cores, requests, batches[ROUND_COUNT:]),
            *_measure_large_image_rates(two_cores, corpus.get_large_paths(LARGE_IMAGE_COUNT)),
            _measure_loop_speedup(),
        )


def _measure_loop_speedup() -> float:
    def run_loops(count: int, _: int) -> None:
        command = [sys.executable, "-c", "for n in range(10_000_000): n * n"]
        for process in [subprocess.Popen(command) for _ in range(count)]:
            process.wait()

    serial, parallel = time_interleaved(
        {n: partial(run_loops, n) for n in (1, 2)}, range(ROUND_COUNT), chunk_size=1
    ).values()
    return 2 * serial.seconds / parallel.seconds


def _measure_search_rate(server: Server, clients: int, requests: Sequence[Request]) -> float:
    deadline = time.perf_counter() + SEARCH_SECONDS

    def count_searches(_: int) -> int:
        requests_until_deadline = takewhile(
            lambda _: time.perf_counter() < deadline, cycle(requests)
        )
        return len(time_calls(Client(server.url), requests_until_deadline).results)

    with ThreadPoolExecutor(clients) as threads:
        return sum(threads.map(count_searches, range(clients))) / SEARCH_SECONDS


def _measure_search_latency(
    server: Server, requests: Sequence[Request], batches: Sequence[Sequence[Path]]
) -> tuple[float, float]:
    """The 95th percentile while idle, and while each batch goes into the same collection."""
    client, idle, busy = Client(server.url), Timings([], []), Timings([], [])
    with ThreadPoolExecutor(1) as thread:
        for batch in batches:
            idle.milliseconds.extend(time_calls(client, requests).milliseconds)
            ingest_future = thread.submit(ingest_paths, server, "c", batch)
            requests_during_ingest = takewhile(
                lambda _, job=ingest_future: not job.done(), cycle(requests)
            )
            busy.milliseconds.extend(time_calls(client, requests_during_ingest).milliseconds)
            ingest_future.result()
    return idle.p95, busy.p95


def _measure_large_image_rates(server: Server, large_paths: Sequence[Path]) -> list[float]:
    """SIFT gets Pictrace's working size and number of points, and need not index or store."""
    params = steered.SteeredParams()
    side = steered.compute_input_side(*LARGE_SIZE, params, is_query=False)
    with open_image(large_paths[0]) as reader:
        keypoint_count = len(
            steered.extract_keypoints(reader.read_page(1, side), params, is_query=False)
        )
    functions = {
        "pictrace": partial(ingest_paths, server, "large"),
        "sift": lambda paths: len(sift.extract_all(paths, side, keypoint_count)),
    }
    timings = time_interleaved(functions, [large_paths[::2], large_paths[1::2]], chunk_size=1)
    return [len(large_paths) / timing.seconds for timing in timings.values()]
