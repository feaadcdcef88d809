"""Runs the HTTP server: the socket, the first key, warm-up and shutdown."""

import gc
import ipaddress
import logging
import os
import resource
import signal
import socket
import sys
import tempfile
from contextlib import suppress

import uvicorn

from app.api.application import create_app
from app.api.http_protocol import HttpProtocol
from app.api.shutdown import SHUTDOWN_TIMEOUT_SECONDS, DrainingServer
from indexer.engine import Engine
from indexer.errors import ConflictError
from indexer.runtime.periodic_tasks import PeriodicTasks

logger = logging.getLogger("pictrace")

FIRST_KEY_FILE = "first-key.txt"
# Time for aborted requests to send their 503, before uvicorn cancels the remaining tasks.
_ABORT_TIMEOUT_SECONDS = 2
_MAX_OPEN_FILES = 10_240
# A search takes the interpreter lock many times, and would wait 5 ms for it each time.
_THREAD_SWITCH_SECONDS = 0.0005


def run_server(engine: Engine) -> None:
    """Returns after Ctrl-C or SIGTERM."""
    listener = _create_listener(engine.settings.host, engine.settings.port)
    host, port = listener.getsockname()[:2]
    address = ipaddress.ip_address(host)
    display_host = (
        "localhost" if address.is_unspecified else f"[{host}]" if address.version == 6 else host
    )
    url = f"http://{display_host}:{port}"
    if not address.is_loopback and not engine.access_keys.list_keys():
        _write_first_key(engine)
    app = create_app(engine, is_loopback=address.is_loopback)
    server = DrainingServer(
        uvicorn.Config(
            app,
            log_config=None,
            log_level="warning",
            access_log=False,
            server_header=False,
            http=HttpProtocol,
            ws="none",
            timeout_keep_alive=75,
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS + _ABORT_TIMEOUT_SECONDS,
        ),
        engine,
        app.state.pending_reads,
    )
    startup = PeriodicTasks()

    def warm_up_engine() -> None:
        engine.warm_up()
        startup.request_stop()
        gc.freeze()
        logger.info("ready at %s", url)

    def handle_stop_signal(*_: object) -> None:
        server.should_exit = True

    # uvicorn raises the signal again when it is done, which would skip closing the engine.
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, handle_stop_signal)
    # Starlette spools uploads to the default temporary directory, which is often small or in RAM.
    tempfile.tempdir = str(engine.scratch_directory)
    _raise_open_file_limit()
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    logger.info("starting at %s with the store %s", url, engine.settings.data)
    logger.info("warming up, which takes about a minute the first time")
    startup.start_task(warm_up_engine, interval_seconds=1)
    try:
        server.run([listener])
    finally:
        startup.request_stop()


def _create_listener(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port),
            family=socket.AF_INET6 if ":" in host else socket.AF_INET,
            dualstack_ipv6=_is_ipv6_wildcard(host) and socket.has_dualstack_ipv6(),
        )
    except OSError as error:
        detail = f"Cannot listen on {host}:{port}: {error.strerror}. Try another --host or --port."
        raise ConflictError("cannot_listen", detail) from None


def _is_ipv6_wildcard(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.IPv6Address(host).is_unspecified
    return False


def _raise_open_file_limit() -> None:
    """Each connection takes a file descriptor, and the soft limit is often 1,024 or 256."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft_limit < _MAX_OPEN_FILES:
        new_limit = hard_limit if 0 <= hard_limit < _MAX_OPEN_FILES else _MAX_OPEN_FILES
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (new_limit, hard_limit))


def _write_first_key(engine: Engine) -> None:
    path = engine.settings.data / FIRST_KEY_FILE
    path.unlink(missing_ok=True)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        print(engine.access_keys.create_key("first key", "write").secret, file=file)
    logger.warning("this address needs a key; the first one is in %s", path)
