"""The code that runs in the fork server and in the pool processes that it forks."""

import gc
import os
import pkgutil
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from descriptors import MAX_PIXELS


class CallResult(NamedTuple):
    value: Any


class CallFailure(NamedTuple):
    error: Exception


class PixelRequest(NamedTuple):
    """Sent during a call, which resumes when the parent replies."""

    pixel_count: int


@dataclass
class ParentProcess:
    """The process that owns the pool. Outside a pool process, `connection` is None."""

    connection: Connection | None = None
    max_pixels: int = MAX_PIXELS

    def reserve_pixels(self, pixel_count: int) -> None:
        """Block until the pixel budget allows `pixel_count`, and restart the call's timeout.

        The reservation lasts until the next one, or the end of the call.
        """
        if self.connection is not None:
            self.connection.send(PixelRequest(pixel_count))
            self.connection.recv()


parent_process = ParentProcess()


def run_fork_server(*, should_exec: bool) -> None:
    """Fork a pool process for each socket that the parent sends over the control socket.

    With `should_exec`, each fork executes a new interpreter.
    """
    control_fd, *initializer_names = sys.argv[1:]
    # A terminal or service manager signals the process group, but the parent controls shutdown.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
    gc.disable()
    for name in initializer_names:
        with suppress(Exception):  # Each pool process calls it again, and can report the error.
            pkgutil.resolve_name(name)()
    gc.freeze()  # A garbage collection would write to, and so copy, the pages that forks share.
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel reaps exited children.
    control_socket = socket.socket(fileno=int(control_fd))
    while received_fds := socket.recv_fds(control_socket, 1, 1)[1]:
        with Connection(received_fds[0]) as connection:
            if os.fork() == 0:
                control_socket.close()
                if should_exec:
                    _exec_pool_process(connection)
                _serve_calls(connection)
    with suppress(ChildProcessError):
        os.wait()  # While SIGCHLD is ignored, this blocks until all children have exited.
    os._exit(0)


def configure_process(max_pixels: int, niceness: int) -> int:
    """Apply the pool's limits to this process, and return its process id."""
    parent_process.max_pixels = max_pixels
    os.nice(niceness)
    return os.getpid()


def _exec_pool_process(connection: Connection) -> None:
    os.set_inheritable(connection.fileno(), True)
    code = f"import {__name__} as m; m._serve_calls(m.Connection({connection.fileno()}))"
    os.execv(sys.executable, [sys.executable, "-P", "-c", code])


def _serve_calls(connection: Connection) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    parent_process.connection = connection
    with suppress(EOFError, ConnectionError):
        while True:
            connection.send(_call_function(*connection.recv()))
    os._exit(0)


def _call_function(function: Callable[..., Any], args: tuple[Any, ...]) -> CallResult | CallFailure:
    try:
        return CallResult(function(*args))
    except Exception as error:
        error.add_note(traceback.format_exc())
        return CallFailure(error)


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # The parent never writes, so this returns when it exits.
    os._exit(0)
