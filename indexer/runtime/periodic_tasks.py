"""Background threads that call a function periodically, and back off after any error."""

import logging
import random
import threading
import time
from collections.abc import Callable

from indexer.errors import ShuttingDownError, UnavailableError

logger = logging.getLogger(__name__)

_MIN_RETRY_DELAY_SECONDS = 1
_MAX_RETRY_DELAY_SECONDS = 30
_STOP_TIMEOUT_SECONDS = 5


class Backoff:
    """Exponential delays with jitter, as S3 requires after `SlowDown`.

    Only time resets it: a task also succeeds when another thread has leased the failing work.
    """

    def __init__(self) -> None:
        self._delay_seconds = 0.0
        self._failed_at = 0.0

    def compute_delay(self, now: float) -> float:
        is_repeated = now - self._failed_at < 2 * _MAX_RETRY_DELAY_SECONDS
        doubled = max(2 * self._delay_seconds * is_repeated, _MIN_RETRY_DELAY_SECONDS)
        self._delay_seconds = min(doubled, _MAX_RETRY_DELAY_SECONDS)
        self._failed_at = now
        return self._delay_seconds * random.uniform(0.75, 1)


class PeriodicTasks:
    """A group of tasks, each in its own thread, that are woken and stopped together."""

    def __init__(self) -> None:
        self._stop_event = threading.Event()
        self._threads: list[threading.Thread] = []
        self._wake_events: list[threading.Event] = []

    def start_task(
        self, function: Callable[[], object], interval_seconds: float, *, is_wakeable: bool = True
    ) -> None:
        """Call `function` repeatedly, starting now.

        If it returns a true value, it is called again immediately. Otherwise the task sleeps for
        `interval_seconds`, or until `wake_tasks` if `is_wakeable`.
        """
        wake_event = threading.Event() if is_wakeable else None
        if wake_event is not None:
            self._wake_events.append(wake_event)
        arguments = (function, interval_seconds, wake_event)
        thread = threading.Thread(target=self._run_task, args=arguments, daemon=True)
        self._threads.append(thread)
        thread.start()

    def wake_tasks(self) -> None:
        for wake_event in self._wake_events:
            wake_event.set()

    def raise_if_stopping(self) -> None:
        if self._stop_event.is_set():
            raise ShuttingDownError

    def request_stop(self) -> None:
        self._stop_event.set()
        self.wake_tasks()

    def stop_tasks(self) -> None:
        self.request_stop()
        for thread in self._threads:
            thread.join(_STOP_TIMEOUT_SECONDS)

    def _run_task(
        self,
        function: Callable[[], object],
        interval_seconds: float,
        wake_event: threading.Event | None,
    ) -> None:
        backoff = Backoff()
        while not self._stop_event.is_set():
            try:
                if function():
                    continue
                if wake_event is None:
                    self._stop_event.wait(interval_seconds)
                elif wake_event.wait(interval_seconds):
                    wake_event.clear()
            except Exception as error:
                if not self._stop_event.is_set():
                    delay_seconds = backoff.compute_delay(time.monotonic())
                    logger.warning(
                        "background task failed, retrying in %.0f s: %s",
                        delay_seconds,
                        error,
                        exc_info=not isinstance(error, UnavailableError),
                    )
                    self._stop_event.wait(delay_seconds)
