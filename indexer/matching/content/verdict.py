"""Completes a geometric match with a content comparison, for search, compare and duplicates."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace

import numpy as np

from descriptors.decoding import ImageError, Region
from descriptors.keypoints import Keypoints
from indexer.catalog.images import ImageRow
from indexer.errors import NotFoundError
from indexer.extraction.originals import OriginalReader
from indexer.matching.content.comparison import compare_content
from indexer.matching.content.geometry import create_scaling
from indexer.matching.content.models import COARSE_PASS, ContentDifference, ContentImage, Size
from indexer.matching.content.pages import PageComparison, PageSource, compare_pages
from indexer.matching.relations import Match, compute_alignment
from indexer.runtime.process_pool import ProcessLostError, ProcessPool

logger = logging.getLogger(__name__)

UNREADABLE_ERRORS = (NotFoundError, ImageError, ProcessLostError, OSError)
"""Raised for an original that is missing, modified, damaged or too slow to decode."""
MIN_CROP_COVERAGE = 0.35
"""A smaller fraction of an image is a detail of it, or one tile of a collage."""
MIN_PADDED_COVERAGE = 0.15
"""The fraction of a letterboxed image that its content covers at least."""

_MAX_AXIS_DEVIATION = 0.003
_MAX_ANISOTROPY = 1.02
_MIN_THUMBNAIL_OVERLAP_AREA = 16 * 16


@dataclass(frozen=True, slots=True)
class MatchedPage:
    """One side of a match. `open_source` is called only if the full pass needs the file."""

    keypoints: Keypoints
    open_source: Callable[[], AbstractContextManager[PageSource]]


@dataclass(frozen=True, slots=True)
class Verdict:
    match: Match
    is_same_content: bool = False
    """Whether the full pass found no difference. Only this justifies a deletion."""


def verify_content(
    pool: ProcessPool,
    match: Match,
    query: MatchedPage,
    stored: MatchedPage,
    *,
    detect_caption_bars: bool = False,
) -> Verdict:
    """Add `differences` to `match`, and narrow a `copy` to `edited` or `same_frame`.

    A pair that could be a duplicate is compared on the originals, and any other on the stored
    thumbnails. With `detect_caption_bars`, a caption bar makes `is_same_content` false.
    """
    verdict = _verify_alignment(pool, match, query, stored, detect_caption_bars)
    if verdict.match.relation == "edited" and (upright := _align_upright(match, query, stored)):
        # The outline of a symmetric object also fits its mirror image or its half turn.
        alternative = _verify_alignment(pool, upright, query, stored, detect_caption_bars)
        if alternative.is_same_content:
            return alternative
    return verdict


def mark_identical(match: Match) -> Match:
    """Return the verdict for one page of two files with equal bytes."""
    return replace(match, relation="identical", differences=(), changed_fraction=0.0)


def is_duplicate_geometry(match: Match) -> bool:
    """Return whether the frames are equal, or differ by a large crop or by padding."""
    if match.relation == "copy":
        return True
    linear = np.array(match.homography)[:2, :2]
    coverage = min(match.query_overlap, match.image_overlap)
    if (np.abs(linear).min(axis=0) < _MAX_AXIS_DEVIATION * np.abs(linear).max(axis=0)).all():
        return coverage >= MIN_PADDED_COVERAGE
    return coverage >= MIN_CROP_COVERAGE and bool(np.linalg.cond(linear) < _MAX_ANISOTROPY)


def get_thumbnail(keypoints: Keypoints) -> ContentImage:
    return ContentImage(keypoints.thumbnail, keypoints.width, keypoints.height)


@contextmanager
def open_stored_page(
    original_reader: OriginalReader, image: ImageRow, page: int = 1, region: Region | None = None
) -> Iterator[PageSource]:
    with original_reader.open_original(image) as path:
        yield PageSource(path, page, region, image.sha256 if image.in_place else None)


def _align_upright(match: Match, query: MatchedPage, stored: MatchedPage) -> Match | None:
    """Return `match` as a plain resize, or None if it is not reflected along any axis."""
    if min(match.homography[0][0], match.homography[1][1]) >= 0:
        return None
    resize = create_scaling(_get_size(query), _get_size(stored))
    alignment = compute_alignment(query.keypoints, stored.keypoints, resize)
    return alignment and alignment.create_match(
        "copy", match.probability, match.inliers, inverted=match.inverted
    )


def _get_size(page: MatchedPage) -> Size:
    return page.keypoints.width, page.keypoints.height


def _verify_alignment(
    pool: ProcessPool,
    match: Match,
    query: MatchedPage,
    stored: MatchedPage,
    detect_caption_bars: bool,
) -> Verdict:
    if match.relation == "same_scene":
        return Verdict(match)
    is_full_pass = is_duplicate_geometry(match)
    if not is_full_pass and _has_thumbnail_overlap(match, query.keypoints, stored.keypoints):
        return Verdict(_add_difference(match, _compare_thumbnails(match, query, stored)))
    try:
        comparison = _compare_originals(pool, match, query, stored, detect_caption_bars)
    except UNREADABLE_ERRORS as error:
        logger.info("The content of a match was not compared: %s", error)
        return _mark_uncompared(match)
    if comparison.has_unread_frames and comparison.difference.is_same:
        return _mark_uncompared(match)
    is_same = is_full_pass and comparison.difference.is_same and not comparison.has_caption_bar
    match = replace(match, inverted=comparison.inverted)
    return Verdict(_add_difference(match, comparison.difference), is_same)


def _mark_uncompared(match: Match) -> Verdict:
    return Verdict(replace(match, relation="same_frame") if match.relation == "copy" else match)


def _has_thumbnail_overlap(match: Match, query: Keypoints, stored: Keypoints) -> bool:
    areas = query.thumbnail.size * match.query_overlap, stored.thumbnail.size * match.image_overlap
    return min(areas) >= _MIN_THUMBNAIL_OVERLAP_AREA


def _compare_thumbnails(match: Match, query: MatchedPage, stored: MatchedPage) -> ContentDifference:
    return compare_content(
        get_thumbnail(query.keypoints),
        get_thumbnail(stored.keypoints),
        np.array(match.homography),
        inverted=match.inverted,
        params=COARSE_PASS,
    )


def _compare_originals(
    pool: ProcessPool,
    match: Match,
    query: MatchedPage,
    stored: MatchedPage,
    detect_caption_bars: bool,
) -> PageComparison:
    with query.open_source() as query_source, stored.open_source() as stored_source:
        return pool.run_function(
            compare_pages,
            (query_source, stored_source),
            (_get_size(query), _get_size(stored)),
            np.array(match.homography),
            match.inverted,
            detect_caption_bars and match.relation != "copy",
        )


def _add_difference(match: Match, difference: ContentDifference) -> Match:
    is_edited = match.relation == "copy" and not difference.is_same
    return replace(
        match,
        relation="edited" if is_edited else match.relation,
        differences=difference.boxes,
        changed_fraction=difference.changed_fraction,
    )
