"""A limit on the total number of pixels that all pool processes decode at the same time."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class PixelBudget:
    """A weighted semaphore with two priorities, so that queries are served before jobs."""

    def __init__(self, max_pixels: int) -> None:
        self.max_pixels = max_pixels
        self._available_pixels = max_pixels
        self._priority_waiter_count = 0
        self._condition = threading.Condition()

    @contextmanager
    def reserve_pixels(self, pixel_count: int, *, has_priority: bool) -> Iterator[None]:
        pixel_count = min(pixel_count, self.max_pixels)

        def can_reserve() -> bool:
            is_next = has_priority or self._priority_waiter_count == 0
            return is_next and pixel_count <= self._available_pixels

        with self._condition:
            self._priority_waiter_count += has_priority
            self._condition.wait_for(can_reserve)
            self._priority_waiter_count -= has_priority
            self._available_pixels -= pixel_count
            self._condition.notify_all()
        try:
            yield
        finally:
            with self._condition:
                self._available_pixels += pixel_count
                self._condition.notify_all()
