"""Mapping a pool function over image files, skipping those that cannot be read."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from descriptors.decoding import ImageError
from indexer.classification.examples import FileOpener
from indexer.errors import NotFoundError
from indexer.runtime.process_pool import ProcessLostError
from indexer.runtime.stages import Stage


def map_readable_files[T](
    function: Callable[..., T],
    file_openers: Sequence[FileOpener],
    argument_tuples: Sequence[tuple[Any, ...]],
    stage: Stage,
) -> Iterator[tuple[int, T]]:
    """Yield `(index, function(path, *argument_tuples[index]))` for each readable file, in order.

    Each call runs in the stage's pool, with the pool's decode timeout.
    """

    def process_file(index: int) -> tuple[int, T] | None:
        try:
            with file_openers[index]() as path:
                return index, stage.pool.run_function(function, path, *argument_tuples[index])
        except ImageError, ProcessLostError, NotFoundError, OSError:
            return None

    return filter(None, stage.map_concurrently(process_file, range(len(file_openers))))
