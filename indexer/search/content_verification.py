"""Compares the content of a search's matches with the query."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from descriptors.decoding import Region
from descriptors.extractor import DescriptorConfig
from indexer.catalog import images
from indexer.catalog.database import Catalog
from indexer.catalog.images import ImageRow
from indexer.extraction.originals import OriginalReader
from indexer.matching.content.verdict import (
    MatchedPage,
    mark_identical,
    open_stored_page,
    verify_content,
)
from indexer.matching.keypoint_loader import load_keypoints
from indexer.matching.relations import Match
from indexer.models import PageRef
from indexer.runtime.process_pool import ProcessPool
from indexer.search.options import SearchOptions
from indexer.search.results import Hit


@dataclass(frozen=True, slots=True)
class HitVerifier:
    """The state of one search. Each page is compared at most once."""

    catalog: Catalog
    pool: ProcessPool
    original_reader: OriginalReader
    config: DescriptorConfig
    query: MatchedPage
    query_sha256: str
    options: SearchOptions
    _matches: dict[PageRef, Match] = field(default_factory=dict)

    def verify_hits(self, hits: Sequence[Hit]) -> list[Hit]:
        """Return `hits` with their final matches, without the images that have been deleted."""
        new_matches = {}
        for hit in hits:
            if hit.match is None or (ref := _get_ref(hit)) in self._matches:
                continue
            if self._is_query_file(hit):
                self._matches[ref] = mark_identical(hit.match)
            elif hit.match.relation == "same_scene":
                self._matches[ref] = hit.match
            else:
                new_matches[ref] = hit.match
        if new_matches:
            self._verify_matches(new_matches)

        verified_hits = []
        for hit in hits:
            if hit.match is None:
                verified_hits.append(hit)
            elif match := self._matches.get(_get_ref(hit)):
                match = _apply_region_offset(match, self.options.region)
                verified_hits.append(replace(hit, match=match))
        return verified_hits

    def _is_query_file(self, hit: Hit) -> bool:
        return (
            self.options.region is None
            and hit.image.sha256 == self.query_sha256
            and hit.page == self.options.page
        )

    def _verify_matches(self, matches: dict[PageRef, Match]) -> None:
        keypoints_by_ref = load_keypoints(self.catalog, self.config, list(matches))
        with self.catalog.read() as connection:
            rows = images.get_image_rows(connection, [ref.image_id for ref in matches])
        rows_by_id: dict[int, ImageRow] = {row.id: row for row in rows}
        refs = [ref for ref in keypoints_by_ref if ref.image_id in rows_by_id]

        def verify_match(ref: PageRef) -> Match:
            row = rows_by_id[ref.image_id]
            open_source = partial(open_stored_page, self.original_reader, row, ref.page)
            stored = MatchedPage(keypoints_by_ref[ref], open_source)
            return verify_content(self.pool, matches[ref], self.query, stored).match

        # Starting a thread costs more than it saves for a single hit.
        map_function = self.pool.map_concurrently if len(refs) > 1 else map
        for ref, result in zip(refs, map_function(verify_match, refs), strict=True):
            if isinstance(result, Exception):
                raise result
            self._matches[ref] = result


def _get_ref(hit: Hit) -> PageRef:
    return PageRef(hit.image.id, hit.page)


def _apply_region_offset(match: Match, region: Region | None) -> Match:
    """Make the match refer to the pixels of the full query image, not to those of `region`."""
    if region is None:
        return match
    translation = np.array([[1, 0, -region.x], [0, 1, -region.y], [0, 0, 1]])
    homography: Any = tuple(map(tuple, (np.array(match.homography) @ translation).tolist()))
    query_polygon = tuple((x + region.x, y + region.y) for x, y in match.query_polygon)
    return replace(match, homography=homography, query_polygon=query_polygon)
