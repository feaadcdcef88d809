"""The time of every route and command."""

import json
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.clients import Client, Request, build_request, build_search, time_interleaved
from benchmarks.scale.corpus import Corpus
from benchmarks.scale.growth import COLLECTION
from tests.support.server import PICTRACE, Server, build_environment

COLLECTION_PATH = f"/v1/collections/{COLLECTION}"
RARE_FILTER, COMMON_FILTER = '{"metadata.bucket": 7}', '{"metadata.bucket": {"lt": 500}}'
REPEATS = 40


def time_routes(servers: Mapping[int, Server], corpus: Corpus) -> dict[int, dict[str, float]]:
    """Median milliseconds at each size. Requests are interleaved; the stores end unchanged."""
    measurements: dict[int, dict[str, float]] = {size: {} for size in servers}
    clients = {size: Client(server.url) for size, server in servers.items()}

    def record_timing(name: str, requests: Mapping[int, Sequence[Request]]) -> dict[int, list[Any]]:
        functions = {
            size: partial(_send_request, clients[size], requests[size]) for size in servers
        }
        timings = time_interleaved(functions, range(len(requests[min(servers)])))
        for size, timing in timings.items():
            measurements[size][name] = timing.median
        return {size: timing.results for size, timing in timings.items()}

    def time_at_every_size(name: str, requests: Sequence[Request]) -> dict[int, list[Any]]:
        return record_timing(name, dict.fromkeys(servers, requests))

    def time_for_added_images(name: str, method: str, suffix: str = "", **options: Any) -> None:
        requests = {
            size: [
                build_request(
                    method, f"{COLLECTION_PATH}/images/{json.loads(reply)['id']}{suffix}", **options
                )
                for reply in replies
            ]
            for size, replies in added.items()
        }
        record_timing(name, requests)

    queries = {
        "": [query for query, _ in corpus.generate_queries(REPEATS)],
        ", 12 MP": [path.read_bytes() for path in corpus.get_large_paths(5)],
    }
    for kind, contents in queries.items():
        for mode in ("match", "similar", "auto"):
            time_at_every_size(
                f"search {mode}{kind}", [build_search(COLLECTION, p, mode=mode) for p in contents]
            )
        pairs = [{"a": content, "b": content} for content in contents]
        time_at_every_size(
            f"compare{kind}", [build_request("POST", "/v1/compare", files=p) for p in pairs]
        )
        added = time_at_every_size(
            f"add{kind}",
            [
                build_request("POST", f"{COLLECTION_PATH}/images", files={"file": p})
                for p in contents
            ],
        )
        time_for_added_images(f"download{kind}", "GET", "/file")
        if not kind:
            time_for_added_images("preview", "GET", "/preview")
            time_for_added_images("get an image", "GET")
            time_for_added_images("edit", "PATCH", json={"labels": ["x"]})
        time_for_added_images(f"delete{kind}", "DELETE")

    for name, fields in {
        "search, filter of 0.1%": {"filter": RARE_FILTER},
        "search, filter of 50%": {"filter": COMMON_FILTER},
        "search, grouped": {"group_by": "metadata.bucket"},
        "search, ranking=bayes": {"ranking": "bayes"},
    }.items():
        responses = time_at_every_size(
            name, [build_search(COLLECTION, query, **fields) for query in queries[""]]
        )
        for size, replies in responses.items():
            expected_count = min(20, size // 1000) if fields.get("filter") == RARE_FILTER else 20
            if any(len(json.loads(reply)["hits"]) != expected_count for reply in replies):
                raise RuntimeError(f"{name} did not fill its page at {size:,}")

    for name, path, parameters in (
        ("list a page", f"{COLLECTION_PATH}/images", {}),
        ("list, filter of 0.1%", f"{COLLECTION_PATH}/images", {"filter": RARE_FILTER}),
        ("list, filter of 50%", f"{COLLECTION_PATH}/images", {"filter": COMMON_FILTER}),
        ("list duplicates", f"{COLLECTION_PATH}/duplicates", {}),
        ("get the collection", COLLECTION_PATH, {}),
        ("count labels", f"{COLLECTION_PATH}/labels", {}),
        ("poll a job", "/v1/jobs/1", {}),
        ("list a job's items", "/v1/jobs/1/items", {}),
        ("list jobs", "/v1/jobs", {}),
        ("metrics", "/metrics", {}),
    ):
        time_at_every_size(name, [build_request("GET", path, params=parameters)] * REPEATS)
    return measurements


def _send_request(client: Client, requests: Sequence[Request], index: int) -> bytes:
    return client(requests[index])


def time_commands(data: Path, corpus: Corpus, *, long_jobs: bool) -> dict[str, float]:
    """Seconds from start to exit, with no server. Commands that write do so in a backup."""
    measurements: dict[str, float] = {}
    small, large, copy = (
        corpus.get_small_paths(0, 1)[0],
        corpus.get_large_paths(1)[0],
        data.with_name("copy"),
    )

    def record_timing(name: str, *arguments: object, store: Path = data) -> None:
        environment = build_environment(PICTRACE_DATA=store)
        collection_options = ["--collection", COLLECTION] * (
            arguments[0] not in ("--help", "compare", "check", "backup")
        )
        command = [PICTRACE, *map(str, arguments), *collection_options]
        started = time.perf_counter()
        process = subprocess.run(command, env=environment, capture_output=True, text=True)
        measurements[name] = time.perf_counter() - started
        if process.returncode > 1:  # 1 is a negative result, not an error.
            raise RuntimeError(f"{name}: {process.stderr}")

    record_timing("--help", "--help")
    record_timing("search", "search", small)
    record_timing("search, 12 MP", "search", large)
    record_timing("compare", "compare", small, small)
    record_timing("list", "list")
    record_timing("export", "export")
    if long_jobs:
        record_timing("check", "check")
        record_timing("backup", "backup", copy)
        record_timing("ingest one file", "ingest", large, store=copy)
        record_timing("duplicates", "duplicates", store=copy)
        for label, buckets in (("a", '{"lt": 10}'), ("b", '{"gte": 990}')):
            bucket_filter = f'{{"metadata.bucket": {buckets}}}'
            record_timing(
                "edit 1%", "edit", "--filter", bucket_filter, "--add-label", label, store=copy
            )
        record_timing("train on 2%, label all", "train", store=copy)
        record_timing("classify", "classify", small, store=copy)
        shutil.rmtree(copy)
    return measurements
