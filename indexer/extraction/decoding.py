"""Opens an image in a pool process, within the parent's pixel limits."""

from collections.abc import Iterator
from contextlib import contextmanager

from descriptors.decoding import ImageReader, open_image
from indexer.models import ImageSource
from indexer.runtime.child_process import parent_process

# One image of this size per process cannot exhaust memory, so it needs no round trip to the parent.
_MAX_UNBUDGETED_PIXELS = 16_000_000


@contextmanager
def open_budgeted_image(source: ImageSource) -> Iterator[ImageReader]:
    with open_image(source, max_pixels=parent_process.max_pixels) as reader:
        if reader.max_page_pixels > _MAX_UNBUDGETED_PIXELS:
            parent_process.reserve_pixels(reader.max_page_pixels)
        yield reader
