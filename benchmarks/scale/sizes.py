"""Stores of several sizes, served at once with interleaved measurements."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.clients import Client, build_search, ingest_paths, time_calls, time_interleaved
from benchmarks.scale.corpus import Corpus
from benchmarks.scale.growth import COLLECTION, GrownStore, get_resident_memory
from benchmarks.scale.interfaces import time_commands, time_routes
from benchmarks.sift import SiftSearch
from tests.support.server import Server

QUERY_COUNT = 300
RESTART_COUNT = 5
INGEST_ROUND_COUNT, IMAGES_PER_ROUND = 4, 500


@dataclass
class SizeMeasurements:
    image_count: int
    peak_memory: int
    keypoint_count: int = 0
    memory: int = 0
    """The serving process after a restart, beyond an empty one."""
    disk: int = 0
    restart_seconds: float = 0
    """Minus the start-up time of an empty store."""
    read_seconds: float = 0
    match_ms: float = 0
    recall: float = 0
    sift_image_count: int = 0
    sift_ms: float = 0
    sift_recall: float = 0
    ingest_rate: float = 0
    routes: dict[str, float] = field(default_factory=dict)
    commands: dict[str, float] = field(default_factory=dict)


def run_benchmark(
    corpus: Corpus, stores: Sequence[GrownStore], long_jobs_up_to: int, sift_up_to: int
) -> list[SizeMeasurements]:
    measurements = {
        store.image_count: SizeMeasurements(store.image_count, store.peak_memory)
        for store in stores
    }
    for size, data, _ in stores:
        _measure_files(measurements[size], data)
        _measure_restart(measurements[size], data)
        measurements[size].commands = time_commands(data, corpus, long_jobs=size <= long_jobs_up_to)
    get_baseline = cache(lambda image_count: SiftSearch(corpus.get_small_paths(0, image_count)))
    baselines = {size: get_baseline(min(size, sift_up_to)) for size in measurements}
    with ExitStack() as stack:
        servers = {size: stack.enter_context(Server(data)) for size, data, _ in stores}
        _measure_match(measurements, servers, baselines, corpus)
        for size, routes in time_routes(servers, corpus).items():
            measurements[size].routes = routes
        _measure_ingest(measurements, servers, corpus)
    return list(measurements.values())


def _measure_files(row: SizeMeasurements, data: Path) -> None:
    snapshots = list((data / "cache").glob("*.npz"))
    row.disk = sum(path.stat().st_size for path in (*snapshots, *data.glob("catalog.sqlite*")))
    readings = (
        time_calls(lambda path: len(path.read_bytes()), snapshots) for _ in range(RESTART_COUNT)
    )
    row.read_seconds = min(reading.seconds for reading in readings)
    with np.load(next(path for path in snapshots if "points" in path.name)) as index:
        row.keypoint_count = int(index["counts"][index["alive"]].sum())


def _measure_restart(row: SizeMeasurements, data: Path) -> None:
    def start_server(store: Path, _: int) -> int:
        with Server(store) as server:
            return get_resident_memory(server)

    stores = {"empty": data.with_name("empty"), "full": data}
    starts = {name: partial(start_server, store) for name, store in stores.items()}
    empty, full = time_interleaved(starts, range(RESTART_COUNT), chunk_size=1).values()
    row.restart_seconds = (min(full.milliseconds) - min(empty.milliseconds)) / 1000
    row.memory = max(full.results) - max(empty.results)


def _measure_match(
    measurements: Mapping[int, SizeMeasurements],
    servers: Mapping[int, Server],
    baselines: Mapping[int, SiftSearch],
    corpus: Corpus,
) -> None:
    queries, sources = zip(*corpus.generate_queries(QUERY_COUNT), strict=True)
    requests = [build_search(COLLECTION, query, mode="match") for query in queries]

    def query_pictrace(client: Client, index: int) -> bool:
        return client.find_top_key(requests[index]) == sources[index]

    def query_baseline(baseline: SiftSearch, index: int) -> bool:
        source = baseline.find_source(queries[index])
        return source is not None and source.name == sources[index]

    functions = {
        ("pictrace", size): partial(query_pictrace, Client(s.url)) for size, s in servers.items()
    }
    functions |= {
        ("sift", size): partial(query_baseline, baseline) for size, baseline in baselines.items()
    }
    timings = time_interleaved(functions, range(len(queries)), chunk_size=30)
    for size, row in measurements.items():
        row.sift_image_count = len(baselines[size].paths)
        (row.match_ms, row.recall), (row.sift_ms, row.sift_recall) = (
            (timings[side, size].mean, float(np.mean(timings[side, size].results)))
            for side in ("pictrace", "sift")
        )


def _measure_ingest(
    measurements: Mapping[int, SizeMeasurements], servers: Mapping[int, Server], corpus: Corpus
) -> None:
    """Every store takes the same new images."""
    paths = corpus.get_small_paths(
        max(servers), max(servers) + INGEST_ROUND_COUNT * IMAGES_PER_ROUND
    )
    rounds = [paths[offset::INGEST_ROUND_COUNT] for offset in range(INGEST_ROUND_COUNT)]
    functions = {
        size: partial(ingest_paths, server, COLLECTION) for size, server in servers.items()
    }
    for size, timing in time_interleaved(functions, rounds, chunk_size=1).items():
        measurements[size].ingest_rate = len(paths) / timing.seconds
