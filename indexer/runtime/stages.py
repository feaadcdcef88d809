"""Runs the stages of a long computation in a process pool, and reports their progress."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

from indexer.runtime.process_pool import ProcessPool

COMPUTE_TIMEOUT_SECONDS = 86_400
"""For calls that decode no image. They cannot hang, but are slow while searches use the CPU."""


@dataclass(frozen=True, slots=True)
class Stage:
    """The interval from `start` to `end` of a computation's progress.

    `on_progress` is called after each pool call, and raises to cancel, so calls must be short.
    """

    pool: ProcessPool
    on_progress: Callable[[float], None]
    start: float = 0.0
    end: float = 1.0

    def split_progress(self, *weights: float) -> list[Stage]:
        """Divide this stage into consecutive stages with lengths proportional to `weights`."""
        total_weight = sum(weights)
        fractions = [weight / total_weight for weight in accumulate(weights, initial=0)]
        boundaries = map(self._scale_progress, fractions)
        return [copy.replace(self, start=start, end=end) for start, end in pairwise(boundaries)]

    def report_progress(self, fraction: float) -> None:
        self.on_progress(self._scale_progress(fraction))

    def run_function[T](
        self, function: Callable[..., T], *args: Any, timeout: float | None = None
    ) -> T:
        (result,) = self.map_function(function, [args], timeout=timeout)
        return result

    def map_function[T](
        self,
        function: Callable[..., T],
        argument_tuples: Sequence[tuple[Any, ...]],
        *,
        timeout: float | None = None,
    ) -> Iterator[T]:
        """Call `function` in the pool. `timeout` is per call, and defaults to the pool's."""
        return self.map_concurrently(
            lambda args: self.pool.run_function(function, *args, timeout=timeout), argument_tuples
        )

    def map_concurrently[T](
        self, function: Callable[[Any], T], inputs: Sequence[Any]
    ) -> Iterator[T]:
        """Like `ProcessPool.map_concurrently`, but raise the first exception."""
        # Closing waits for the running calls, which may be writing scratch files.
        with closing(self.pool.map_concurrently(function, inputs)) as results:
            for completed_count, result in enumerate(results, start=1):
                if isinstance(result, Exception):
                    raise result
                self.report_progress(completed_count / len(inputs))
                yield result

    def _scale_progress(self, fraction: float) -> float:
        return self.end if fraction >= 1 else self.start + (self.end - self.start) * fraction
