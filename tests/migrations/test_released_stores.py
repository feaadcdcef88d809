"""A store written by a release opens whole, on SQLite and on PostgreSQL."""

import hashlib
import json
import subprocess
import tarfile
from importlib.resources import files

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from tests.migrations.create_store import STORES
from tests.support.images import encode_image, generate_image, generate_jpeg
from tests.support.server import PICTRACE, Server, wait_until

pytestmark = pytest.mark.slow

REVISIONS = [path.name.removesuffix(".tar.xz") for path in sorted(STORES.glob("*.tar.xz"))]
ARCHIVE = "/collections/archive"


def copy_to_postgres(catalog_path, url, revision):
    """Create the release's schema in PostgreSQL, and fill it with the fixture's rows."""
    config = Config()
    config.set_main_option("script_location", str(files("migrations")))
    source = sa.create_engine(f"sqlite:///{catalog_path}", poolclass=sa.NullPool)
    target = sa.create_engine(url.replace("://", "+psycopg://"), poolclass=sa.NullPool)
    with source.connect() as sqlite, target.begin() as postgres:
        config.attributes["connection"] = postgres
        command.upgrade(config, revision.partition("_")[0])
        schema = sa.MetaData()
        schema.reflect(postgres, only=lambda name, _: name != "alembic_version")
        for table in schema.sorted_tables:
            for column in table.columns:
                if isinstance(column.type, sa.JSON):
                    column.type = sa.JSON(none_as_null=True)
            if rows := sqlite.execute(table.select()).mappings().all():
                postgres.execute(table.insert(), rows)
        for name, last_id in sqlite.exec_driver_sql("SELECT name, seq FROM sqlite_sequence"):
            sequence = sa.func.pg_get_serial_sequence(name, "id")
            postgres.execute(sa.select(sa.func.setval(sequence, last_id)))
    catalog_path.unlink()


def assert_contains(actual, expected, path):
    """Later releases may add fields to a response, but must keep the recorded ones."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_contains(actual[name], value, f"{path}.{name}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_contains(*pair, f"{path}[{index}]")
    else:
        assert actual == expected, path


def start_server(server, secret, *, has_worker):
    server.environment["PICTRACE_WORKER"] = str(has_worker)
    server.start().http.headers["Authorization"] = f"Bearer {secret}"
    return server


def list_images(server):
    images = server.request_json("GET", f"{ARCHIVE}/images")["images"]
    return {image["key"]: image for image in images}


def list_groups(server):
    groups = server.request_json("GET", f"{ARCHIVE}/duplicates")["groups"]
    return [sorted(image["key"] for image in group["images"]) for group in groups]


def find_source(server, collection, seed):
    crop = encode_image(generate_image(seed, 200, 150)[15:, 20:])
    return server.search(collection, crop, mode="match")["hits"][0]["image"]["key"]


def run_command(server, *arguments):
    command = [PICTRACE, *arguments, "--data", server.data, "--json"]
    output = subprocess.run(command, env=server.environment, stdout=subprocess.PIPE).stdout
    return json.loads(output)


@pytest.fixture(
    scope="module",
    params=[(revision, database) for revision in REVISIONS for database in ("sqlite", "postgres")],
    ids="-".join,
)
def upgraded(request, tmp_path_factory):
    """A server with a worker on the fixture, the recording, and its responses before any job."""
    revision, database = request.param
    root = tmp_path_factory.mktemp("released")
    with tarfile.open(STORES / f"{revision}.tar.xz") as archive:
        archive.extractall(root)
    recording = json.loads((root / "recording.json").read_text())
    server = Server(root / "store", PICTRACE_PROCESSES=1)
    if database == "postgres":
        url = request.getfixturevalue("postgres").create_database()
        copy_to_postgres(server.data / "catalog.sqlite", url, revision)
        server.environment["PICTRACE_DATABASE_URL"] = url
    try:
        start_server(server, recording["secret"], has_worker=False)
        responses = {path: server.request_json("GET", path) for path in recording["responses"]}
        server.stop()
        start_server(server, recording["secret"], has_worker=True)
        # The directory is now under another path, as after a remount.
        run_command(server, "ingest", root / "photos", "--collection", "archive")
        wait_until(lambda: server.request_json("GET", ARCHIVE)["pending"] == 0)
        yield server, recording["responses"], responses
    finally:
        server.kill()


def test_responses_equal_those_of_the_release(upgraded):
    _, recorded, responses = upgraded

    assert_contains(responses, recorded, "")


def test_access_key_is_still_required(upgraded):
    server, *_ = upgraded

    response = server.http.get("/v1/collections", headers={"Authorization": "Bearer wrong"})

    assert response.status_code == 401


def test_stored_descriptors_answer_without_another_extraction(upgraded):
    server, *_ = upgraded

    assert find_source(server, "archive", 3) == "upload/3"
    assert find_source(server, "archive", 10) == "photos/coast/10.jpg"
    assert server.search("paper", generate_jpeg(7), mode="similar")["hits"][0]["distance"] < 0.01
    assert "describe" not in [job["kind"] for job in server.request_json("GET", "/jobs")["jobs"]]


def test_originals_and_previews_are_intact(upgraded):
    server, *_ = upgraded

    for image in list_images(server).values():
        route = f"/v1{ARCHIVE}/images/{image['id']}"
        original = server.http.get(f"{route}/file").raise_for_status().content
        assert hashlib.sha256(original).hexdigest() == image["sha256"]
        assert server.http.get(f"{route}/preview").headers["content-type"] == "image/jpeg"
    assert run_command(server, "check", "--dry-run")["findings"] == []


def test_queued_job_runs_with_the_stored_classifier(upgraded):
    server, *_ = upgraded

    image = list_images(server)["queued"]

    assert (image["labels"], image["metadata"]) == (["late"], {"year": 2020})
    assert image["confidence"] is not None
    assert find_source(server, "archive", 8) == "queued"


def test_duplicate_groups_and_dismissals_survive_another_run(upgraded):
    server, recorded, _ = upgraded
    (group,) = recorded[f"{ARCHIVE}/duplicates"]["groups"]
    expected = sorted(image["key"] for image in group["images"])

    server.wait_for_job(server.request_json("POST", f"{ARCHIVE}/duplicates"))

    assert list_groups(server) == [expected]


def test_directory_remembers_deleted_images_and_missing_files(upgraded):
    server, recorded, _ = upgraded
    directory = server.data.with_name("photos")
    (directory / "alps" / "13.jpg").write_bytes(generate_jpeg(13))

    run_command(server, "ingest", directory, "--collection", "archive")

    images = list_images(server)
    assert "photos/coast/12.jpg" not in images
    assert images["photos/alps/13.jpg"]["labels"] == ["alps"]
    recorded_ids = [image["id"] for image in recorded[f"{ARCHIVE}/images"]["images"]]
    assert images["photos/alps/13.jpg"]["id"] < max(recorded_ids) < images["queued"]["id"]
