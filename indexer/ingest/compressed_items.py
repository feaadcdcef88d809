"""Buffers job items compactly, so that they are prepared before the write lock is taken."""

import pickle
import zlib
from collections.abc import Iterable, Iterator
from itertools import batched

from indexer.catalog.job_items import NewItem

_CHUNK_SIZE = 1000


class CompressedItems:
    def __init__(self, items: Iterable[NewItem]) -> None:
        chunks = batched(items, _CHUNK_SIZE, strict=False)
        self._chunks = [zlib.compress(pickle.dumps(chunk), 1) for chunk in chunks]

    def __iter__(self) -> Iterator[NewItem]:
        for chunk in self._chunks:
            # The pickles never leave this object.
            yield from pickle.loads(zlib.decompress(chunk))
