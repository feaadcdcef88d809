"""A real server under kills, signals, a full disk, stuck decoders and overload."""

import os
import random
import select
import signal
import socket
import time
from contextlib import ExitStack, suppress

import psutil
import pytest
from PIL import Image

from tests.support.images import encode_image, generate_image, generate_jpeg
from tests.support.server import wait_until


def generate_batch(seeds):
    return {f"{seed}.jpg": generate_jpeg(seed) for seed in seeds}


def find_matching_names(server, seed):
    hits = server.search("c", generate_jpeg(seed), mode="match")["hits"]
    return [hit["image"]["name"] for hit in hits]


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_acknowledged_writes_survive_kill_and_signals(create_server, tmp_path):
    rng, jobs = random.Random(0), []
    with create_server(tmp_path / "store") as server:
        for number, stop_signal in enumerate((signal.SIGKILL, signal.SIGTERM, signal.SIGINT)):
            deleted = server.add_image("c", generate_jpeg(1000 + number))
            jobs.append(
                server.submit_batch("c", generate_batch(range(40 * number, 40 * number + 40)))
            )
            server.request_json("DELETE", f"/collections/c/images/{deleted['id']}")
            time.sleep(rng.uniform(0, 0.1))
            children = psutil.Process(server.process.pid).children(recursive=True)
            # Ctrl-C goes to the whole group; the others here to the main process alone.
            (os.killpg if stop_signal == signal.SIGINT else os.kill)(
                server.process.pid, stop_signal
            )

            assert server.process.wait(60) == (-stop_signal if stop_signal == signal.SIGKILL else 0)
            assert "Traceback" not in server.log.read_text()
            wait_until(lambda: all(map(has_exited, children)))  # noqa: B023
            server.start()

        assert [server.wait_for_job(job)["succeeded"] for job in jobs] == [40] * 3
        assert server.request_json("GET", "/collections/c")["images"] == 120
        assert all(find_matching_names(server, seed) == [f"{seed}.jpg"] for seed in range(120))
        assert not any(find_matching_names(server, seed) for seed in range(1000, 1003))
        assert len(list((server.data / "scratch").glob("*/"))) == 1


def test_decoder_timeout_fails_only_that_file(create_server, tmp_path):
    (directory := tmp_path / "photos").mkdir()
    for name, content in generate_batch(range(3)).items():
        (directory / name).write_bytes(content)
    with create_server(tmp_path / "store", directory, "--collection", "c", worker=False) as server:
        job = wait_until(lambda: server.request_json("GET", "/jobs")["jobs"])[0]
    # Opening a pipe blocks forever, as a file on a dead network share does.
    (directory / "1.jpg").unlink()
    os.mkfifo(directory / "1.jpg")

    server.environment |= {"PICTRACE_WORKER": "true", "PICTRACE_DECODE_SECONDS": "4"}
    server.command.remove(directory)
    with server:
        assert server.wait_for_job(job)["succeeded"] == 2
        failed = server.request_json("GET", f"/jobs/{job['id']}/items?state=failed")["items"]
        assert [(item["file"], item["code"]) for item in failed] == [("1.jpg", "decoder_timed_out")]


@pytest.fixture(scope="module")
def limited_server(create_server, tmp_path_factory):
    """A server with low limits on requests, file size and memory."""
    limits = {"max_requests": 2, "max_picture_bytes": 500_000}
    with create_server(tmp_path_factory.mktemp("limited_server") / "store", **limits) as server:
        server.add_image("c", generate_jpeg(1), "1.jpg")
        if hasattr(psutil.Process, "rlimit"):
            parent = psutil.Process(server.process.pid)
            for child in parent.children(recursive=True):
                child.rlimit(psutil.RLIMIT_AS, (child.memory_info().vms + (200 << 20),) * 2)
        yield server


def test_oversized_input_is_rejected_without_allocating_it(limited_server, tmp_path):
    Image.new("1", (20_000, 20_000)).save(tmp_path / "oversized.png")
    oversized = limited_server.http.post(
        "/v1/collections/c/search", files={"file": (tmp_path / "oversized.png").read_bytes()}
    )
    assert (oversized.status_code, "pixels" in oversized.json()["detail"]) == (413, True)

    def generate_chunks():
        yield b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
        yield from (bytes(100_000) for _ in range(20))

    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    chunked = limited_server.http.post(
        "/v1/collections/c/images", content=generate_chunks(), headers=headers
    )
    assert (chunked.status_code, chunked.json()["code"]) == (413, "file_too_large")


def test_overload_returns_503_until_requests_finish(limited_server):
    address = ("127.0.0.1", int(limited_server.url.rpartition(":")[2]))
    partial_request = (
        b"POST /v1/collections/c/batches HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n"
        b"Content-Type: multipart/form-data; boundary=x\r\n\r\n"
    )
    with ExitStack() as stack:
        uploads = [stack.enter_context(socket.create_connection(address)) for _ in range(3)]
        for upload in uploads:
            upload.sendall(partial_request)
        (rejected,), _, _ = select.select(uploads, [], [], 60)
        assert rejected.recv(12) == b"HTTP/1.1 503"
        assert int(limited_server.http.get("/v1/collections").headers["retry-after"]) > 0
        assert limited_server.http.get("/readyz").status_code == 200
    wait_until(lambda: limited_server.http.get("/v1/collections").status_code == 200)


def test_killed_decoders_are_replaced_without_failing_files(limited_server):
    job = limited_server.submit_batch("c", generate_batch(range(2, 60)))
    for child in psutil.Process(limited_server.process.pid).children(recursive=True):
        child.kill()

    assert limited_server.wait_for_job(job)["succeeded"] == 58
    assert find_matching_names(limited_server, 1) == ["1.jpg"]


def test_full_disk_returns_503_and_jobs_resume_after_space_is_freed(
    create_server, small_disk, tmp_path
):
    server = create_server(small_disk / "store", database_url="", files_url="")
    server.log = tmp_path / "log"
    with server:
        image = server.add_image("c", generate_jpeg(0), "0.jpg")
        job = server.submit_batch("c", generate_batch(range(1, 80)))
        with suppress(OSError), (small_disk / "filler").open("wb", buffering=0) as filler:
            while True:
                filler.write(bytes(4096))

        large = {"file": encode_image(generate_image(99, 800, 600), "BMP")}
        rejected = server.http.post("/v1/collections/c/images", files=large)
        assert (rejected.status_code, rejected.json()["code"]) == (503, "disk_full")
        assert find_matching_names(server, 0) == ["0.jpg"]
        assert server.http.delete(f"/v1/collections/c/images/{image['id']}").status_code == 204

        (small_disk / "filler").unlink()
        assert server.wait_for_job(job)["succeeded"] == 79
        assert server.http.post("/v1/collections/c/images", files=large).status_code == 201
