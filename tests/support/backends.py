"""A real PostgreSQL and a real S3-compatible store (SeaweedFS), on loopback ports of their own."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import obstore.exceptions
import psutil
import psycopg
from obstore.store import S3Store

from tests.support.server import wait_until

PROGRAMS = ("initdb", "postgres", "weed")
BUCKET = "images"


def list_missing_programs():
    return [name for name in PROGRAMS if shutil.which(name) is None]


def find_free_ports(count):
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


class Daemon:
    """A server process in a temporary directory. Subclasses define `command` and `is_ready`."""

    stop_signal = signal.SIGKILL

    def __init__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="pictrace-"))
        self.options = {"cwd": self.directory}

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.directory)

    def start(self):
        log = self.directory / "log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                self.command, stdout=output, stderr=output, **self.options
            )

        def is_started():
            assert self.process.poll() is None, log.read_text()[-3000:]
            return self.is_ready()

        try:
            wait_until(is_started)
        except BaseException:
            self.stop()
            raise

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait()

    @contextmanager
    def simulate_crash(self):
        """Stop the server for the duration of the block, so that connections are refused."""
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def simulate_hang(self):
        """Suspend the server, so that connections are accepted and never answered."""
        parent = psutil.Process(self.process.pid)
        parent.suspend()
        children = parent.children()
        try:
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.suspend()
            yield
        finally:
            for process in (*children, parent):
                with suppress(psutil.NoSuchProcess):
                    process.resume()


class Postgres(Daemon):
    stop_signal = signal.SIGQUIT  # No checkpoint, so the next start recovers as from a crash.

    def __init__(self):
        super().__init__()
        [port] = find_free_ports(1)
        self.password = password = secrets.token_hex(16)
        (self.directory / "password").write_text(password)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            for path in (self.directory, self.directory / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
            self.options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        initdb_arguments = (
            "-D data -U pictrace -A scram-sha-256 --pwfile password -E UTF8 --no-locale -N"
        )
        subprocess.run(
            [shutil.which("initdb"), *initdb_arguments.split()],
            check=True,
            stdout=subprocess.DEVNULL,
            **self.options,
        )
        arguments = f"-D data -h 127.0.0.1 -p {port} -N 300 -F -c unix_socket_directories="
        self.command = [shutil.which("postgres"), *arguments.split()]
        self.url = f"postgresql://pictrace:{password}@127.0.0.1:{port}"

    def is_ready(self):
        with suppress(psycopg.OperationalError), psycopg.connect(f"{self.url}/postgres"):
            return True

    def create_database(self, options=""):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(f"{self.url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return f"{self.url}/{name}"


class ObjectStore(Daemon):
    def __init__(self):
        super().__init__()
        components = ("master", "volume", "filer", "s3")
        flags = [f"{name}.{flag}" for name in components for flag in ("port", "port.grpc")]
        ports = dict(zip(flags, find_free_ports(len(flags)), strict=True))
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "pictrace",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
        }
        """A complete client configuration, so that no other credential provider is queried."""
        self.options["env"] = self.variables
        arguments = (
            "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -s3 "
            "-s3.port.iceberg=0 -filer.localSocket=filer.sock -s3.localSocket=s3.sock "
            "-master.volumeSizeLimitMB=1000 -volume.max=32 -volume.minFreeSpace=100MiB"
        )
        port_arguments = [f"-{flag}={port}" for flag, port in ports.items()]
        self.command = [shutil.which("weed"), *arguments.split(), *port_arguments]

    def is_ready(self):
        config = {name.lower(): value for name, value in self.variables.items()}
        bucket = S3Store(
            BUCKET,
            config=config,
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )
        with suppress(obstore.exceptions.BaseError):
            return bucket.put("probe", b"The first write creates the bucket.")

    def create_prefix(self):
        return f"s3://{BUCKET}/{uuid.uuid4().hex}"
