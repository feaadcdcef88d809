"""A real `pictrace serve` process on a loopback port."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx

PICTRACE = Path(sys.executable).with_name("pictrace")


def build_environment(**variables):
    """Drop inherited `PICTRACE_*` variables, which could point a test at a developer's store."""
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith("PICTRACE_")
    }
    return inherited | {name: str(value) for name, value in variables.items()}


def wait_until(predicate, timeout=120):
    """Poll `predicate` and return its first truthy result."""
    deadline = time.monotonic() + timeout
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"timed out after {timeout} s"
        time.sleep(0.05)
    return result


class Server:
    def __init__(self, data, *arguments, prefix=(), **variables):
        self.data = Path(data)
        self.log = self.data.with_name(f"{self.data.name}.log")
        self.command = [*prefix, PICTRACE, "serve", "--data", data, "--port", "0", *arguments]
        self.environment = build_environment(**variables)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                self.command, env=self.environment, stdout=log, stderr=log, start_new_session=True
            )

        def find_ready_line():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(r"ready at http://\S+:(\d+)", self.log.read_text())

        try:
            port = wait_until(find_ready_line, timeout=300)[1]
        except BaseException:
            self.kill()
            raise
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, timeout=300, trust_env=False)
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def request_json(self, method, path, **options):
        """Send a request under /v1, assert that it succeeds, and return its JSON body."""
        response = self.http.request(method, f"/v1{path}", **options)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def add_image(self, collection, content, name="image.jpg", **fields):
        path = f"/collections/{collection}/images"
        return self.request_json("POST", path, files={"file": (name, content)}, data=fields)

    def submit_batch(self, collection, images, manifest=None):
        """Return the queued job. `images` maps file names to bytes."""
        files = [("files", name_and_content) for name_and_content in images.items()]
        files += [("manifest", ("manifest", manifest))] if manifest else []
        return self.request_json("POST", f"/collections/{collection}/batches", files=files)

    def wait_for_job(self, job):
        def get_finished_job():
            current = self.request_json("GET", f"/jobs/{job['id']}")
            return current["state"] not in ("queued", "running") and current

        return wait_until(get_finished_job, timeout=300)

    def search(self, collection, content=None, **fields):
        files = {"file": ("query", content)} if content is not None else None
        path = f"/collections/{collection}/search"
        return self.request_json("POST", path, files=files, data=fields)
