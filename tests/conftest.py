"""Fixtures with real components.

An engine or a server is slow to start, so most tests share one and use a collection of their own.
"""

import os
import subprocess
import uuid

import pytest

from indexer.settings import Settings
from tests.support.server import Server
lazy from indexer.engine import Engine
lazy from tests.support import backends

# A test that requests one of these, directly or not, is marked `slow`.
SLOW_FIXTURES = {"open_engine", "create_server", "browser", "backend_programs"}

# Inherited settings could point a test at a developer's store.
for name in [name for name in os.environ if name.startswith(("PICTRACE_", "AWS_"))]:
    del os.environ[name]


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        choices=("local", "cluster"),
        default="local",
        help="where tests keep their stores: SQLite and a directory, or PostgreSQL and S3",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def backend_programs(pytestconfig):
    if missing := backends.list_missing_programs():
        is_required = os.environ.get("CI") or pytestconfig.getoption("backend") == "cluster"
        reason = f"needs PostgreSQL and SeaweedFS; not on PATH: {', '.join(missing)}"
        (pytest.fail if is_required else pytest.skip)(reason)


@pytest.fixture(scope="session")
def postgres(backend_programs):
    with backends.Postgres() as postgres:
        yield postgres


@pytest.fixture(scope="session")
def object_store(backend_programs):
    with backends.ObjectStore() as object_store:
        os.environ.update(object_store.variables)
        yield object_store


@pytest.fixture(scope="session")
def create_cluster_settings(postgres, object_store):
    """Like `create_store_settings`, but on PostgreSQL and S3 regardless of `--backend`."""
    return lambda: {
        "database_url": postgres.create_database(),
        "files_url": object_store.create_prefix(),
    }


@pytest.fixture(scope="session")
def create_store_settings(request, pytestconfig):
    """A factory of the `Settings` keyword arguments, except `data`, of an empty store."""
    if pytestconfig.getoption("backend") == "cluster":
        return request.getfixturevalue("create_cluster_settings")
    return dict


@pytest.fixture(scope="session")
def open_engine(create_store_settings):
    """A factory of engines with no running worker. The same `data` reopens the same store."""
    store_settings = {}

    def open_engine(data, **settings):
        if data not in store_settings:
            store_settings[data] = create_store_settings()
        return Engine(Settings(data=data, **{"processes": 2, **store_settings[data], **settings}))

    return open_engine


@pytest.fixture(scope="session")
def create_server(create_store_settings):
    """A factory of unstarted servers on empty stores. Keyword arguments are settings."""

    def create_server(data, *arguments, prefix=(), **settings):
        settings = {"processes": 1, **create_store_settings(), **settings}
        variables = {f"PICTRACE_{name.upper()}": value for name, value in settings.items()}
        return Server(data, *arguments, prefix=prefix, **variables)

    return create_server


@pytest.fixture(scope="session")
def engine(open_engine, tmp_path_factory):
    with open_engine(tmp_path_factory.mktemp("engine")) as engine:
        engine.start_worker()
        yield engine


@pytest.fixture(scope="session")
def server(create_server, tmp_path_factory):
    with create_server(tmp_path_factory.mktemp("server") / "store") as server:
        yield server


@pytest.fixture
def collection():
    """A collection name that no other test uses."""
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def small_disk(tmp_path):
    """The mount point of a 24 MB file system."""
    mount_point = tmp_path / "disk"
    mount_point.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", mount_point]
    if subprocess.run(command, capture_output=True).returncode:
        pytest.skip("mounting a tmpfs requires root on Linux")
    yield mount_point
    subprocess.run(["umount", "--lazy", mount_point], capture_output=True)
