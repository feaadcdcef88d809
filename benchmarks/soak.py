"""Run many clients that search, add and delete against a server on loopback.

Passes if no response is an error other than 503, and if the memory of the server and its decoders
in the last quarter of the run is within 5% of that in the second.
"""

import argparse
import json
import random
import statistics
import tempfile
import time
from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from benchmarks.clients import Client, build_request, build_search
from tests.support.server import Server

IMAGES_PATH = "/v1/collections/soak/images"
MAX_IMAGES_PER_CLIENT = 30
MAX_FILES = 2000


def run_client(
    url: str, contents: Sequence[bytes], client_index: int, deadline: float
) -> Counter[int]:
    client, rng, statuses, image_ids = (
        Client(url),
        random.Random(client_index),
        Counter[int](),
        deque[int](),
    )
    while time.monotonic() < deadline:
        content = rng.choice(contents)
        if rng.random() < 0.6:
            status, _ = client.send_request(
                build_search("soak", content, mode=rng.choice(["auto", "match", "similar"]))
            )
        elif len(image_ids) < MAX_IMAGES_PER_CLIENT:
            key = f"{client_index}/{statuses.total()}"
            status, body = client.send_request(
                build_request("POST", IMAGES_PATH, files={"file": content}, data={"key": key})
            )
            image_ids += [json.loads(body)["id"]] if status == 201 else []
        else:
            status, _ = client.send_request(
                build_request("DELETE", f"{IMAGES_PATH}/{image_ids.popleft()}")
            )
        statuses[status] += 1
    return statuses


def get_resident_megabytes(server: Server) -> float:
    main = psutil.Process(server.process.pid)
    return (
        sum(process.memory_info().rss for process in (main, *main.children(recursive=True))) / 1e6
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path, help="a directory of JPEGs")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--seconds", type=int, default=600)
    args = parser.parse_args()
    paths = sorted(args.photographs.rglob("*.jpg"))
    contents = [path.read_bytes() for path in paths[:: max(1, len(paths) // MAX_FILES)]]

    with tempfile.TemporaryDirectory() as directory, Server(Path(directory, "store")) as server:
        server.request_json("PUT", "/collections/soak")
        deadline, samples = time.monotonic() + args.seconds, []
        with ThreadPoolExecutor(args.clients) as threads:
            clients = [
                threads.submit(run_client, server.url, contents, n, deadline)
                for n in range(args.clients)
            ]
            while time.monotonic() < deadline:
                samples.append(get_resident_megabytes(server))
                time.sleep(1)
        statuses = sum((client.result() for client in clients), Counter[int]())
        warnings = [line for line in server.log.read_text().splitlines() if " INFO " not in line]

    size = len(samples) // 4
    quarters = [statistics.median(samples[n * size : (n + 1) * size]) for n in range(4)]
    print(f"{statuses.total():,} requests, by status: {dict(sorted(statuses.items()))}")
    print("memory in each quarter, MB:", *(f"{quarter:.0f}" for quarter in quarters))
    print(f"{len(warnings)} warnings in the log", *warnings[:20], sep="\n")
    has_errors = any(status >= 400 and status != 503 for status in statuses)
    raise SystemExit(has_errors or quarters[3] > 1.05 * quarters[1])


if __name__ == "__main__":
    main()
