"""A process that loads libraries and kernels once, and forks initialized pool processes.

A fork takes milliseconds where a new interpreter takes seconds, and the forks share memory.
`multiprocessing`'s fork server is unsuitable: it imports `__main__`, and outlives a shutdown that
occurs during the first compilation.
"""

import atexit
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

type Initializer = Callable[[], object]

_STOP_TIMEOUT_SECONDS = 2
# Work is parallel across images, so each library gets one thread. Forking requires that too.
SINGLE_THREAD_ENVIRONMENT = frozendict(
    OMP_NUM_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
    MKL_NUM_THREADS="1",
    VECLIB_MAXIMUM_THREADS="1",
    OPENCV_FOR_THREADS_NUM="1",
)
# By default glibc returns each image's buffers to the kernel, and page-faults them in for the next.
_MALLOC_ENVIRONMENT = frozendict(
    MALLOC_MMAP_THRESHOLD_=str(32 << 20), MALLOC_TRIM_THRESHOLD_=str(64 << 20)
)
_ENTRY_POINT = "import indexer.runtime.child_process as m; m.run_fork_server(should_exec={})"
# Apple's frameworks, such as Metal under torch's MPS device, crash in a fork that has not exec'd.
_IS_FORK_UNSAFE = sys.platform == "darwin"


class _RunningServer(NamedTuple):
    process: subprocess.Popen[bytes]
    control_socket: socket.socket


class ForkServer:
    """Starts the server process on first use, and restarts it if it has died."""

    def __init__(self, initializer: Initializer | None) -> None:
        self._initializer_names = (
            [f"{initializer.__module__}:{initializer.__name__}"] if initializer else []
        )
        self._lock = threading.Lock()
        # Nothing is written to this pipe. Forks exit on EOF, which means that this process exited.
        self._parent_alive_fd, self._parent_alive_write_fd = os.pipe()
        self._server: _RunningServer | None = None
        atexit.register(self._close)

    def fork_process(self) -> socket.socket:
        """Return a socket to a new process, without waiting for the process to start."""
        parent_socket, child_socket = socket.socketpair()
        with self._lock, child_socket:
            while True:
                if self._server is None:
                    self._server = self._start_server()
                try:
                    socket.send_fds(self._server.control_socket, [b"."], [child_socket.fileno()])
                except ConnectionError:
                    self._stop_server()
                else:
                    return parent_socket

    def _start_server(self) -> _RunningServer:
        control_socket, server_socket = socket.socketpair()
        arguments = [str(server_socket.fileno()), *self._initializer_names]
        environment = {**os.environ, **SINGLE_THREAD_ENVIRONMENT, **_MALLOC_ENVIRONMENT}
        environment["PYTHONPATH"] = os.pathsep.join(sys.path)
        with server_socket:
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", _ENTRY_POINT.format(_IS_FORK_UNSAFE), *arguments],
                stdin=self._parent_alive_fd,
                stdout=subprocess.DEVNULL,
                pass_fds=[server_socket.fileno()],
                env=environment,
            )
        return _RunningServer(process, control_socket)

    def _stop_server(self) -> None:
        if self._server is None:
            return
        process, control_socket = self._server
        self._server = None
        control_socket.close()
        with process:
            with suppress(subprocess.TimeoutExpired):  # It may be compiling kernels.
                process.wait(_STOP_TIMEOUT_SECONDS)
            process.kill()

    def _close(self) -> None:
        os.close(self._parent_alive_write_fd)
        self._stop_server()


@cache
def get_fork_server(initializer: Initializer | None) -> ForkServer:
    """Return the server that all pools with this `initializer` share."""
    return ForkServer(initializer)
