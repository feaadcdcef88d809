"""Write the fixture of a release: `python -m tests.migrations.create_store PICTRACE NAME`.

PICTRACE is that release's executable. The archive `stores/NAME.tar.xz` holds the store, the
directory that it indexes in place, and the responses that the release gave.
"""

import json
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.images import encode_image, generate_image, generate_jpeg
from tests.support.server import Server, build_environment

STORES = Path(__file__).with_name("stores")
RECORDED_PATHS = (
    "/collections/archive",
    "/collections/archive/images",
    "/collections/archive/images?filter=%7B%22metadata.year%22:%7B%22gte%22:2000%7D%7D",
    "/collections/archive/labels",
    "/collections/archive/classifier",
    "/collections/archive/duplicates",
    "/collections/paper",
    "/collections/paper/images",
    "/jobs",
    "/jobs/1/items",
)
TRAINING_OPTIONS = {"ssm": {"side": 64, "scales": 2, "components": 16, "words": 8}, "slots": 4}


def create_directory(directory):
    for seed in range(10, 14):
        path = directory / ("coast", "alps")[seed % 2] / f"{seed}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(generate_jpeg(seed))
    (directory / "damaged.jpg").write_bytes(generate_jpeg(14)[:900])


def add_uploads(server):
    for seed in range(6):
        metadata = json.dumps({"year": 1997 + seed, "owner": {"name": "Café"}, "price": 19.9})
        fields = {"key": f"upload/{seed}", "labels": [("even", "odd")[seed % 2]]}
        server.add_image("archive", generate_jpeg(seed), f"{seed}.jpg", metadata=metadata, **fields)
    for seed in (0, 1):
        copy = encode_image(generate_image(seed, 200, 150), quality=60)
        server.add_image("archive", copy, f"copy-{seed}.jpg", key=f"copy/{seed}")
    server.add_image("archive", generate_jpeg(6), "no-key.jpg")
    settings = {"cmed": "paper", "invariants": "differential"}
    server.request_json("PUT", "/collections/paper", json=settings)
    server.add_image("paper", generate_jpeg(7), key="seven")


def run_jobs(server):
    route = "/collections/archive"
    server.wait_for_job(server.request_json("POST", f"{route}/classifier", json=TRAINING_OPTIONS))
    server.wait_for_job(server.request_json("POST", f"{route}/duplicates"))
    _, dismissed = server.request_json("GET", f"{route}/duplicates")["groups"]
    image_ids = [image["id"] for image in dismissed["images"]]
    server.request_json("POST", f"{route}/duplicates/dismiss", json={"image_ids": image_ids})


def create_store(pictrace, root):
    data, directory = root / "store", root / "photos"

    def run_command(*arguments):
        command = [pictrace, *arguments, "--data", data]
        return subprocess.run(command, env=build_environment(), stdout=subprocess.PIPE, text=True)

    def create_server(**variables):
        server = Server(data, **variables)
        server.command[0] = pictrace
        return server

    create_directory(directory)
    run_command("ingest", directory, "-c", "archive", "--label-by-folder")
    # One file leaves the directory, and another image is deleted while its file stays.
    (directory / "alps" / "13.jpg").unlink()
    run_command("ingest", directory, "-c", "archive")
    run_command("delete", "photos/coast/12.jpg", "-c", "archive")
    with create_server() as server:
        add_uploads(server)
        run_jobs(server)
        server.stop()
    with create_server(PICTRACE_WORKER="false") as server:
        manifest = "file,key,labels,year\nqueued.jpg,queued,late,2020\n"
        server.submit_batch("archive", {"queued.jpg": generate_jpeg(8)}, manifest)
        responses = {path: server.request_json("GET", path) for path in RECORDED_PATHS}
        server.stop()
    secret = run_command("keys", "create", "fixture", "--role", "write").stdout.strip()
    recording = {"secret": secret, "responses": responses}
    (root / "recording.json").write_text(json.dumps(recording, indent=1))


def main(pictrace, name):
    with TemporaryDirectory() as directory:
        root = Path(directory)
        create_store(pictrace, root)
        with tarfile.open(STORES / f"{name}.tar.xz", "w:xz") as archive:
            for member in ("store", "photos", "recording.json"):
                archive.add(root / member, member)


if __name__ == "__main__":
    main(*sys.argv[1:])
