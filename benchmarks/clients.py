"""A low-overhead HTTP client for a real server, and timing functions."""

import http.client
import json
import math
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import httpx

from tests.support.server import Server

FILES_PER_BATCH, BYTES_PER_BATCH = 250, 32e6
"""As in the page, the server works on one batch while the next is sent."""


class Request(NamedTuple):
    """Encoded in advance, so that a timing excludes the encoding."""

    method: str
    target: str
    body: bytes
    headers: Mapping[str, str]


def build_request(method: str, path: str, **options: Any) -> Request:
    encoded = httpx.Request(method, f"http://localhost{path}", **options)
    return Request(method, encoded.url.raw_path.decode(), encoded.read(), dict(encoded.headers))


def build_search(collection: str, image: bytes, **fields: Any) -> Request:
    path = f"/v1/collections/{collection}/search"
    return build_request("POST", path, files={"file": ("query", image)}, data=fields)


class Client:
    def __init__(self, url: str) -> None:
        self.connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=600)

    def send_request(self, request: Request) -> tuple[int, bytes]:
        self.connection.request(*request)
        response = self.connection.getresponse()
        return response.status, response.read()

    def __call__(self, request: Request) -> bytes:
        status, body = self.send_request(request)
        if status >= 400:
            raise RuntimeError(f"{request.method} {request.target}: {status} {body!r}")
        return body

    def find_top_key(self, search: Request) -> str | None:
        hits = json.loads(self(search))["hits"]
        return hits[0]["image"]["key"] if hits else None


class Timings(NamedTuple):
    results: list[Any]
    milliseconds: list[float]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.milliseconds)

    @property
    def median(self) -> float:
        return statistics.median(self.milliseconds)

    @property
    def seconds(self) -> float:
        return sum(self.milliseconds) / 1000

    @property
    def p95(self) -> float:
        return statistics.quantiles(self.milliseconds, n=20)[-1]


def time_calls(function: Callable[[Any], Any], inputs: Iterable[Any]) -> Timings:
    timings = Timings([], [])
    for argument in inputs:
        started = time.perf_counter()
        timings.results.append(function(argument))
        timings.milliseconds.append(1000 * (time.perf_counter() - started))
    return timings


def time_interleaved[Side](
    functions: Mapping[Side, Callable[[Any], Any]], inputs: Sequence[Any], chunk_size: int = 5
) -> dict[Side, Timings]:
    """Time each function on all inputs, in alternating chunks, so that noise affects all."""
    timings = {side: Timings([], []) for side in functions}
    for start in range(0, len(inputs), chunk_size):
        for side, function in functions.items():
            results, milliseconds = time_calls(function, inputs[start : start + chunk_size])
            timings[side].results.extend(results)
            timings[side].milliseconds.extend(milliseconds)
    return timings


def submit_paths(server: Server, collection: str, paths: Sequence[Path]) -> list[Any]:
    """Upload in batches. The key is the file name, and each `bucket` holds 0.1% of the images."""
    jobs, batch_size = (
        [],
        min(FILES_PER_BATCH, math.ceil(BYTES_PER_BATCH / paths[0].stat().st_size)),
    )
    for start in range(0, len(paths), batch_size):
        batch_paths = paths[start : start + batch_size]
        rows = [
            {"file": path.name, "key": path.name, "bucket": number % 1000}
            for number, path in enumerate(batch_paths, start)
        ]
        manifest = "\n".join(map(json.dumps, rows))
        jobs.append(
            server.submit_batch(collection, {p.name: p.read_bytes() for p in batch_paths}, manifest)
        )
    return jobs


def ingest_paths(server: Server, collection: str, paths: Sequence[Path]) -> None:
    """Return when every image is searchable."""
    for job in submit_paths(server, collection, paths):
        if (finished_job := server.wait_for_job(job))["succeeded"] != finished_job["total"]:
            raise RuntimeError(f"not every image was stored: {finished_job}")
