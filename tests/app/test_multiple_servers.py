"""Two servers and two workers, as processes, on one database and one bucket."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import psycopg
import pytest

from tests.support.images import generate_jpeg
from tests.support.server import PICTRACE, Server, build_environment, wait_until


@pytest.fixture(scope="module")
def variables(create_cluster_settings):
    settings = {"processes": 1, **create_cluster_settings()}
    return {f"PICTRACE_{name.upper()}": value for name, value in settings.items()}


@pytest.fixture(scope="module")
def servers(variables, tmp_path_factory):
    directory = tmp_path_factory.mktemp("servers")
    with ExitStack() as stack:
        yield [
            stack.enter_context(Server(directory / name, PICTRACE_WORKER=False, **variables))
            for name in "ab"
        ]


@contextmanager
def run_worker(data, variables):
    command = [PICTRACE, "worker", "--data", data]
    with subprocess.Popen(
        command, env=build_environment(**variables), start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def search_keys(server, collection, seed, mode="match"):
    hits = server.search(collection, generate_jpeg(seed), mode=mode, limit=5)["hits"]
    return [hit["image"]["key"] for hit in hits]


def test_write_on_one_server_is_visible_to_next_search_on_another(servers, collection):
    for seed in range(0, 8, 2):
        writer, reader = servers[:: 1 if seed % 4 else -1]
        image = writer.add_image(collection, generate_jpeg(seed), key="k")
        assert search_keys(reader, collection, seed) == ["k"]
        original = reader.http.get(f"/v1/collections/{collection}/images/{image['id']}/file")
        assert original.content == generate_jpeg(seed)

        writer.add_image(collection, generate_jpeg(seed + 1), key="k")
        assert search_keys(reader, collection, seed + 1) == ["k"]
        assert search_keys(reader, collection, seed) == []

        writer.request_json("DELETE", f"/collections/{collection}/images/{image['id']}")
        assert search_keys(reader, collection, seed + 1, "auto") == []


def test_sigkill_of_server_and_worker_neither_loses_nor_duplicates_images(
    servers, variables, collection, tmp_path
):
    seeds, (killed, survivor) = range(100, 196), servers

    def submit_seeds(server, batch):
        manifest = "\n".join(json.dumps({"file": str(seed), "key": str(seed)}) for seed in batch)
        return server.submit_batch(
            collection, {str(seed): generate_jpeg(seed) for seed in batch}, manifest
        )

    def count_images():
        return survivor.request_json("GET", f"/collections/{collection}")["images"]

    def are_both_workers_active():
        """Each worker has two threads, and each thread leases under a name of its own."""
        with psycopg.connect(variables["PICTRACE_DATABASE_URL"]) as catalog:
            return catalog.execute("SELECT count(DISTINCT worker) > 2 FROM job_items").fetchone()[0]

    with (
        run_worker(tmp_path / "first", variables) as first,
        run_worker(tmp_path / "second", variables),
    ):
        wait_until(lambda: len(list(tmp_path.glob("*/worker.lock"))) == 2)
        jobs = [submit_seeds(killed, seeds[::2]), submit_seeds(survivor, seeds[1::2])]
        wait_until(are_both_workers_active)
        os.killpg(first.pid, signal.SIGKILL)
        killed.kill()
        assert count_images() < len(seeds)
        jobs = [survivor.wait_for_job(job) for job in jobs]

    assert [(job["state"], job["succeeded"]) for job in jobs] == [("done", len(seeds) // 2)] * 2
    assert count_images() == len(seeds)
    killed.start()
    for seed in seeds:
        mode = ("match", "similar")[seed // 2 % 2]
        assert search_keys(servers[seed % 2], collection, seed, mode).count(str(seed)) == 1
    check = subprocess.run(
        [PICTRACE, "check", "--dry-run", "--json", "--data", tmp_path / "check"],
        env=build_environment(**variables),
        stdout=subprocess.PIPE,
    )
    assert (check.returncode, json.loads(check.stdout)["findings"]) == (0, [])
