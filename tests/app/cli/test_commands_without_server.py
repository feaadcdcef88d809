"""Commands with no running server: the in-process worker, errors, signals and closed pipes."""

import json
import os
import pty
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from indexer.engine import Engine
from indexer.settings import Settings
from tests.support.images import encode_image, generate_image
from tests.support.server import PICTRACE, build_environment, wait_until


@pytest.fixture
def data_directory(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def run_command(data_directory):
    def run_command(*arguments, exit_code=0, **variables):
        environment = {"PICTRACE_DATA": str(data_directory), "PICTRACE_PROCESSES": "1", **variables}
        result = CliRunner().invoke(cli, list(map(str, arguments)), env=environment)
        assert result.exit_code == exit_code, result.output
        return result

    return run_command


@pytest.fixture
def start_process(data_directory):
    processes = []
    environment = build_environment(
        PICTRACE_DATA=data_directory, PICTRACE_PROCESSES=1, TERM="xterm"
    )

    def start_process(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE):
        command = [PICTRACE, *arguments]
        process = psutil.Popen(command, env=environment, text=True, stdout=stdout, stderr=stderr)
        processes.append(process)
        return process

    yield start_process
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def write_images(directory, seeds):
    directory.mkdir(exist_ok=True)
    for seed in seeds:
        (directory / f"{seed}.jpg").write_bytes(encode_image(generate_image(seed, 160, 120)))
    return directory


def count_blobs(data_directory):
    return len(list(data_directory.glob("files/*/*/*")))


def test_errors_are_one_line_without_secrets(run_command, data_directory, tmp_path):
    (tmp_path / "file").touch()
    url = "postgresql://user:hunter2@127.0.0.1/db"
    for result, expected in (
        (run_command("list", exit_code=2), "no store"),
        (run_command("serach", exit_code=2), "search"),
        (run_command("keys", "create", exit_code=2, PICTRACE_FILES_URL=url), "PICTRACE_FILES_URL"),
        (run_command("keys", "create", exit_code=2, PICTRACE_PORT=url), "PICTRACE_PORT"),
        (run_command("keys", "create", "--data", tmp_path / "file/store", exit_code=4), "--data"),
    ):
        assert expected in result.stderr
        assert "hunter2" not in result.output
        assert len(result.output.splitlines()) == 1
    assert not data_directory.exists()


def test_keys_create_list_and_revoke(run_command, data_directory):
    secret = run_command("keys", "create", "shop", "--role", "search", "-c", "goods").stdout.strip()

    with Engine(Settings(data=data_directory)) as engine:
        key = engine.access_keys.find_key(secret)
        assert (key.name, key.role, key.collection) == ("shop", "search", "goods")
        listing = run_command("keys").stdout
        assert "shop" in listing
        assert secret not in listing
        run_command("keys", "revoke", key.id)
        assert engine.access_keys.find_key(secret) is None
    run_command("keys", "revoke", key.id, exit_code=2)


@pytest.mark.slow
def test_ingest_finishes_earlier_scan_then_rescans_and_saves_indexes(
    run_command, data_directory, tmp_path
):
    directory = write_images(tmp_path / "album", [1, 2])
    queued_job = json.loads(run_command("ingest", directory, "--no-wait", "--json").stdout)
    assert "cancelled" in run_command("jobs", "cancel", queued_job["id"]).stdout
    run_command("jobs", "retry", queued_job["id"], "--no-wait")
    write_images(directory, [3])

    jobs = map(json.loads, run_command("ingest", directory, "--json").stdout.splitlines())

    assert [(job["state"], job["succeeded"]) for job in jobs] == [("done", 2), ("done", 1)]
    assert len(list((data_directory / "cache").glob("*.npz"))) == 2


@pytest.mark.slow
def test_delete_removes_blobs_without_worker(run_command, data_directory, tmp_path):
    run_command("ingest", *write_images(tmp_path / "album", [1, 2]).iterdir())
    assert count_blobs(data_directory) == 4

    run_command("delete", "--filter", '{"name": "1.jpg"}', "--yes")
    assert count_blobs(data_directory) == 2
    run_command("collections", "delete", "default", "--yes")
    assert count_blobs(data_directory) == 0


@pytest.mark.slow
@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM])
def test_signal_stops_ingest_and_its_children(run_command, start_process, tmp_path, stop_signal):
    process = start_process("ingest", write_images(tmp_path / "album", range(8)))
    children = wait_until(process.children)

    process.send_signal(stop_signal)

    _, stderr = process.communicate(timeout=60)
    assert process.returncode == 128 + stop_signal
    assert stderr.startswith("Stopped")
    assert len(stderr.splitlines()) == 1
    assert not any(child.is_running() for child in children)
    assert json.loads(run_command("jobs", "wait", 1, "--json").stdout)["succeeded"] == 8


@pytest.mark.slow
def test_ingest_uses_running_worker_and_shows_progress_on_terminal(start_process, tmp_path):
    worker = start_process("worker")
    assert "ready" in worker.stderr.readline()
    controller_fd, terminal_fd = pty.openpty()
    ingest = start_process("ingest", write_images(tmp_path / "[red]album", [1]), stderr=terminal_fd)
    os.close(terminal_fd)

    terminal_output = b""
    with suppress(OSError), os.fdopen(controller_fd, "rb", buffering=0) as controller:
        while chunk := controller.read(4096):
            terminal_output += chunk

    assert ingest.wait(60) == 0
    assert b"Indexing" in terminal_output
    assert b"[red]album" in terminal_output
    children = worker.children(recursive=True)
    worker.terminate()
    assert worker.wait(60) == 0
    assert children
    assert not any(child.is_running() for child in children)


@pytest.mark.slow
def test_closed_pipe_exits_without_message(run_command, start_process):
    run_command("collections", "configure")
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    process = start_process("export", stdout=write_fd)
    os.close(write_fd)

    _, stderr = process.communicate(timeout=60)
    assert stderr == ""
    assert process.returncode == 141
