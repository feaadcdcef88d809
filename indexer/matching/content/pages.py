"""Decodes and compares two pages. These functions run in a pool process."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from descriptors.decoding import DamagedImageError, ImageReader, Region
from indexer.extraction.decoding import open_budgeted_image
from indexer.extraction.pools import warm_up_extractors
from indexer.matching.content.borders import has_caption_bar
from indexer.matching.content.comparison import compare_content, compile_kernels
from indexer.matching.content.models import ContentDifference, ContentImage, Homography, Size
from indexer.matching.content.resolution import compute_decode_sides
from indexer.models import ImageSource


@dataclass(frozen=True, slots=True)
class PageSource:
    """One page of a file, or a region of that page."""

    content: ImageSource
    page: int = 1
    region: Region | None = None
    expected_sha256: str | None = None
    """Set for a file that may have been modified since it was indexed."""


@dataclass(frozen=True, slots=True)
class PageComparison:
    difference: ContentDifference
    inverted: bool
    """False if the pages only appeared inverted because of transparency."""
    has_caption_bar: bool
    """Whether either page extends the other with a caption bar."""
    has_unread_frames: bool


def compare_pages(
    sources: tuple[PageSource, PageSource],
    sizes: tuple[Size, Size],
    homography: Homography,
    inverted: bool,
    detect_caption_bars: bool,
) -> PageComparison:
    """Run the full pass. `sources` and `sizes` hold the query first, then the stored page."""
    sides = compute_decode_sides(*sizes, homography)
    pages = map(_decode_page, sources, sides, strict=True)
    (query, stored), are_animated = zip(*pages, strict=True)
    difference = compare_content(query, stored, homography, inverted=inverted)
    # Keypoints see transparency as white, so a flattening on black matches as a negative.
    if inverted and (query.alpha is not None or stored.alpha is not None):
        positive = compare_content(query, stored, homography)
        if positive.changed_fraction <= difference.changed_fraction:
            difference, inverted = positive, False
    has_bar = detect_caption_bars and (
        has_caption_bar(stored, query.size, homography)
        or has_caption_bar(query, stored.size, np.linalg.inv(homography).astype(np.float64))
    )
    return PageComparison(difference, inverted, has_bar, any(are_animated))


def read_content_image(reader: ImageReader, source: PageSource, side: int) -> ContentImage:
    """Decode `source`, which `reader` has open. Raises ImageError if its hash has changed."""
    if source.expected_sha256 and isinstance(source.content, Path):
        with source.content.open("rb") as stream:
            if hashlib.file_digest(stream, "sha256").hexdigest() != source.expected_sha256:
                raise DamagedImageError("The file has been modified since it was indexed.")
    page = reader.read_page(source.page, side, region=source.region, include_alpha=True)
    return ContentImage(page.rgb, page.width, page.height, page.alpha)


def warm_up_pool_process() -> None:
    """Compile or load the kernels of the default extractors and of the content comparison."""
    warm_up_extractors()
    compile_kernels()


def _decode_page(source: PageSource, side: int) -> tuple[ContentImage, bool]:
    """Return the page, and whether its file has frames that were not read."""
    with open_budgeted_image(source.content) as reader:
        return read_content_image(reader, source, side), reader.has_unread_frames
