"""Renders a page as a small JPEG. These functions run in a pool process."""

from typing import NamedTuple

from descriptors.decoding import PREVIEW_SIDE, encode_preview
from indexer.extraction.decoding import open_budgeted_image
from indexer.models import ImageSource


class QueryPreview(NamedTuple):
    """The preview of one page, and the full size that regions and matches refer to."""

    jpeg: bytes
    width: int
    height: int
    page_count: int


def render_query_preview(source: ImageSource, page_number: int) -> QueryPreview:
    with open_budgeted_image(source) as reader:
        page = reader.read_page(page_number, PREVIEW_SIDE)
        return QueryPreview(encode_preview(page.rgb), page.width, page.height, reader.page_count)


def render_preview(source: ImageSource, page_number: int) -> bytes:
    return render_query_preview(source, page_number).jpeg
