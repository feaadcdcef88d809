"""Limits the number of concurrent requests, fairly among access keys."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from indexer.errors import UnavailableError


class AdmissionControl:
    """Admits `max_requests`, and beyond that any key that has less than its equal share of them.

    One key can use all slots while it is alone, yet its stalled requests never block another key.
    Not thread-safe: it runs on the event loop.
    """

    def __init__(self, max_requests: int) -> None:
        self._max_requests = max_requests
        self._count_by_key_id: Counter[int | None] = Counter()

    @contextmanager
    def admit_request(self, key_id: int | None) -> Iterator[None]:
        counts = self._count_by_key_id
        key_count = len(counts) + (key_id not in counts)
        fair_share = max(1, self._max_requests // key_count)
        if counts.total() >= self._max_requests and counts[key_id] >= fair_share:
            raise UnavailableError("overloaded", "Too many concurrent requests. Retry the request.")
        counts[key_id] += 1
        try:
            yield
        finally:
            counts[key_id] -= 1
            if not counts[key_id]:
                del counts[key_id]
