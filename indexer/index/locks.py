"""A readers-writer lock."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class ReadWriteLock:
    """Phase-fair: a writer waits only for current readers, and a reader for at most one writer."""

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._reader_count = 0
        self._waiting_reader_count = 0
        self._has_writer = False

    @contextmanager
    def acquire_read(self) -> Iterator[None]:
        with self._condition:
            self._waiting_reader_count += 1
            self._condition.wait_for(lambda: not self._has_writer)
            self._waiting_reader_count -= 1
            self._reader_count += 1
        try:
            yield
        finally:
            with self._condition:
                self._reader_count -= 1
                self._condition.notify_all()

    @contextmanager
    def acquire_write(self) -> Iterator[None]:
        with self._condition:
            self._condition.wait_for(lambda: not (self._has_writer or self._waiting_reader_count))
            self._has_writer = True
            self._condition.wait_for(lambda: not self._reader_count)
        try:
            yield
        finally:
            with self._condition:
                self._has_writer = False
                self._condition.notify_all()
