"""An append-only array with amortized growth."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class GrowingArray:
    """One thread appends rows while others read. A view of `rows` stays valid after an append."""

    def __init__(self, rows: NDArray[Any]) -> None:
        self._buffer = rows
        self.rows = rows

    def append_rows(self, rows: NDArray[Any]) -> None:
        if not len(rows):
            return  # A restored buffer is read-only, and rejects even an empty assignment.
        start, end = len(self.rows), len(self.rows) + len(rows)
        if end > len(self._buffer):
            # The spare capacity uses no physical memory until it is written.
            self._buffer = np.empty((end + end // 2, *self.rows.shape[1:]), self.rows.dtype)
            self._buffer[:start] = self.rows
        self._buffer[start:end] = rows
        self.rows = self._buffer[:end]
