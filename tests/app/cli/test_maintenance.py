"""The `backup` and `check` commands against a running server."""

import subprocess

from indexer.storage.blob_store import get_original_name
from tests.support.images import generate_jpeg
from tests.support.server import PICTRACE, Server, build_environment


def run_command(environment, *arguments):
    """Return the exit code, and stdout followed by stderr."""
    result = subprocess.run([PICTRACE, *arguments], env=environment, capture_output=True, text=True)
    return result.returncode, result.stdout + result.stderr


def test_online_backup_can_be_served_checked_and_repaired(create_server, tmp_path):
    backup_directory = tmp_path / "backup"
    content = generate_jpeg(1)
    with create_server(tmp_path / "store") as server:
        image = server.add_image("c", content, key="uploaded", labels=["cat"])
        job = server.submit_batch("c", {f"{seed}.jpg": generate_jpeg(seed) for seed in range(2, 8)})
        exit_code, output = run_command(
            server.environment, "backup", backup_directory, "--data", server.data
        )
        assert exit_code == 0, output
        assert "Found no fault" in output
        server.request_json("DELETE", "/collections/c")

    with Server(backup_directory, PICTRACE_PROCESSES=1) as restored:
        assert restored.wait_for_job(job)["succeeded"] == 6
        assert restored.search("c", content, mode="match")["hits"][0]["image"] == image

        (backup_directory / "files" / get_original_name(image["sha256"])).write_bytes(b"corrupt")
        exit_code, output = run_command(build_environment(), "check", "--data", backup_directory)
        assert exit_code == 1
        assert "uploaded" in output
        assert "Upload the same file again" in output

        restored.add_image("c", content, key="uploaded")
        assert restored.http.get(f"/v1/collections/c/images/{image['id']}/file").content == content
