"""A process pool for calls that can crash, hang or hold the GIL, such as image decoding.

The standard library's pools cannot kill a single hung call, and fail every pending call when one
process dies.
"""

import os
import signal
import socket
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any, Self

from descriptors import MAX_PIXELS
from indexer.errors import InvalidRequestError, ShuttingDownError, UnavailableError
from indexer.runtime.child_process import CallFailure, CallResult, PixelRequest, configure_process
from indexer.runtime.fork_server import Initializer, get_fork_server
from indexer.runtime.pixel_budget import PixelBudget

_BACKGROUND_NICENESS = 10
_MAX_PENDING_CALLS_PER_PROCESS = 8


class ProcessLostError(InvalidRequestError):
    """The process crashed or timed out during a call."""


class _PoolProcess:
    """The parent's handle to one process. `pid` is None until the process is configured."""

    def __init__(self, process_socket: socket.socket) -> None:
        self._socket = process_socket
        self.connection = Connection(os.dup(process_socket.fileno()))
        self.pid: int | None = None

    @property
    def has_exited(self) -> bool:
        try:
            return not self._socket.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def kill(self) -> None:
        # The pid of an exited process may have been reused.
        if self.pid and not self.has_exited:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        with suppress(OSError):
            # Unblocks a thread that waits for a process that is not yet forked.
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with self._socket, self.connection:
            self.kill()


class ProcessPool:
    """Up to `size` single-threaded processes, started on demand and replaced when they die.

    A pool with `is_background` has lower priority for the CPU and for `pixel_budget`. Each new
    process first calls `initializer` without a timeout, so that start-up time does not count
    against the `timeout` of its first call.
    """

    def __init__(
        self,
        size: int,
        *,
        pixel_budget: PixelBudget | None = None,
        is_background: bool = False,
        timeout: float | None = None,
        initializer: Initializer | None = None,
    ) -> None:
        self.size = size
        self._initializer = initializer
        self._fork_server = get_fork_server(initializer)
        self._pixel_budget = pixel_budget or PixelBudget(MAX_PIXELS)
        self._is_background = is_background
        self._timeout = timeout
        self._free_slots = threading.Semaphore(size)
        self._lock = threading.Lock()
        self._idle_processes: list[_PoolProcess] = []
        self._busy_processes: set[_PoolProcess] = set()
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run_function[T](
        self, function: Callable[..., T], *args: Any, timeout: float | None = None
    ) -> T:
        """Call the module-level `function` in a pool process, and re-raise its exception.

        `timeout` overrides the pool's for this call.
        """
        with self._acquire_process() as process:
            self._initialize_process(process)
            return self._call_function(process, function, args, timeout or self._timeout)

    def map_concurrently[T](
        self, function: Callable[[Any], T], inputs: Iterable[Any]
    ) -> Generator[T | Exception]:
        """Apply `function`, which calls `run_function`, to `inputs` in one thread per process.

        Yields each result or exception in the order of `inputs`.
        """

        def capture_result(argument: Any) -> T | Exception:
            try:
                return function(argument)
            except Exception as error:
                return error

        executor = ThreadPoolExecutor(self.size)
        futures: deque[Future[T | Exception]] = deque()
        try:
            for argument in inputs:
                futures.append(executor.submit(capture_result, argument))
                if len(futures) >= _MAX_PENDING_CALLS_PER_PROCESS * self.size:
                    yield futures.popleft().result()
            while futures:
                yield futures.popleft().result()
        finally:
            executor.shutdown(cancel_futures=True)

    def warm_up(self) -> None:
        """Start and initialize all processes now."""
        with ExitStack() as stack, ThreadPoolExecutor(self.size) as executor:
            processes = [stack.enter_context(self._acquire_process()) for _ in range(self.size)]
            list(executor.map(self._initialize_process, processes))

    def close(self) -> None:
        """Kill all processes. Running calls raise `ShuttingDownError`."""
        with self._lock:
            self._is_closed = True
            for process in self._busy_processes:
                process.kill()
            while self._idle_processes:
                self._idle_processes.pop().close()

    @contextmanager
    def _acquire_process(self) -> Iterator[_PoolProcess]:
        with self._free_slots:
            with self._lock:
                self._raise_if_closed()
                process = self._pop_idle_process() or _PoolProcess(self._fork_server.fork_process())
                self._busy_processes.add(process)
            try:
                yield process
            finally:
                with self._lock:
                    self._busy_processes.remove(process)
                    if self._is_closed or process.connection.closed:
                        process.close()
                    else:
                        self._idle_processes.append(process)

    def _pop_idle_process(self) -> _PoolProcess | None:
        while self._idle_processes:
            process = self._idle_processes.pop()
            if not process.has_exited:
                return process
            process.close()
        return None

    def _initialize_process(self, process: _PoolProcess) -> None:
        if process.pid is not None:
            return
        niceness = _BACKGROUND_NICENESS if self._is_background else 0
        limits = (self._pixel_budget.max_pixels, niceness)
        try:
            process.pid = self._call_function(process, configure_process, limits, timeout=None)
            if self._initializer:
                self._call_function(process, self._initializer, (), timeout=None)
        except ProcessLostError:
            detail = "A decoder process could not be started. Check the machine's free memory."
            raise UnavailableError("decoder_unavailable", detail) from None
        except Exception:
            process.close()
            raise

    def _call_function[T](
        self,
        process: _PoolProcess,
        function: Callable[..., T],
        args: tuple[Any, ...],
        timeout: float | None,
    ) -> T:
        try:
            process.connection.send((function, args))
            reply = self._receive_reply(process.connection, timeout)
        except BaseException as error:
            process.close()  # The call may still be running, so the process cannot be reused.
            self._raise_if_closed()
            if isinstance(error, TimeoutError):
                detail = (
                    f"Decoding the image timed out after {timeout:g} s. Convert it to a common "
                    "format, or raise PICTRACE_DECODE_SECONDS."
                )
                raise ProcessLostError("decoder_timed_out", detail) from None
            if isinstance(error, EOFError | ConnectionError):
                detail = (
                    "The decoder process crashed on this image. The file may be damaged, or too "
                    "large for the available memory. Convert it to a common format."
                )
                raise ProcessLostError("decoder_crashed", detail) from None
            raise
        if isinstance(reply, CallFailure):
            raise reply.error
        return reply.value

    def _receive_reply(
        self, connection: Connection, timeout: float | None
    ) -> CallResult | CallFailure:
        """Serve pixel requests until the call returns. `timeout` applies to each message."""
        with ExitStack() as reservation:
            while connection.poll(timeout):
                message = connection.recv()
                if not isinstance(message, PixelRequest):
                    return message
                reservation.close()
                reservation.enter_context(
                    self._pixel_budget.reserve_pixels(
                        message.pixel_count, has_priority=not self._is_background
                    )
                )
                connection.send(None)
        raise TimeoutError

    def _raise_if_closed(self) -> None:
        if self._is_closed:
            raise ShuttingDownError
