"""Retrieves and verifies the candidates of one query, in passes of increasing cost."""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from descriptors.keypoints import Keypoints
from descriptors.keypoints.inversion import invert_keypoints
from indexer.index.id_map import Scope
from indexer.index.keypoints import KeypointIndex
from indexer.matching.keypoint_loader import KeypointLoader
from indexer.matching.scenes.verification import find_scene_matches
from indexer.matching.verification import VerifiedMatch, verify_candidate, verify_copy
from indexer.matching.votes import (
    Candidates,
    Votes,
    compute_votes,
    concatenate_votes,
    score_candidates,
)
from indexer.models import PageRef


class _SearchPass(NamedTuple):
    neighbor_count: int
    probe_count: int
    max_failed_verifications: int
    significant_score: float
    """A vote score that is rare by chance. Lower ones are verified only if the best is low too."""


_FAST_PASS = _SearchPass(
    neighbor_count=8, probe_count=3, max_failed_verifications=2, significant_score=2.0
)
_NEGATIVE_PASS = _SearchPass(
    neighbor_count=8, probe_count=3, max_failed_verifications=1, significant_score=2.0
)
"""The fast pass of the inverted query."""
_RESIDUAL_PASS = _SearchPass(
    neighbor_count=8, probe_count=3, max_failed_verifications=3, significant_score=1.8
)
"""For the keypoints outside the regions that earlier passes matched."""
_FULL_PASS = _SearchPass(
    neighbor_count=12, probe_count=6, max_failed_verifications=8, significant_score=2.5
)
"""For a query that has no hit after the fast pass."""
_COLLAGE_PASS = _SearchPass(
    neighbor_count=16, probe_count=12, max_failed_verifications=12, significant_score=1.0
)
"""For the tiles of a collage that are still unexplained, which have few keypoints each."""

_MIN_COLLAGE_KEYPOINTS = 8
_MIN_NEGATIVE_KEYPOINTS = 24
"""A query that has a hit is rarely a negative too, so it spends only these on finding out."""
_FAST_PASS_KEYPOINTS = 96
_MAX_KEYPOINTS = 2000
_MAX_NEIGHBORS = 128
_MAX_LOAD_BATCH_SIZE = 32
_COVERAGE_GRID_SIZE = 64

type _Hits = Iterator[tuple[PageRef, VerifiedMatch]]


@dataclass
class CandidateSearch:
    """The state of one query's search."""

    query: Keypoints
    index: KeypointIndex
    load_keypoints: KeypointLoader
    scope: Scope
    min_probability: float
    min_overlap: float
    _hits: list[VerifiedMatch] = field(default_factory=list, init=False)
    _verified_rows: set[int] = field(default_factory=set, init=False)
    """The rows that passed verification, including those whose overlap is below `min_overlap`."""
    _failed_scores: dict[tuple[int, bool, bool], float] = field(default_factory=dict, init=False)
    """The vote score with which each (row id, mirrored, inverted) last failed verification."""

    def iterate_hits(self) -> _Hits:
        """Yield hits lazily, in an order that does not depend on how many are consumed.

        Queries with the first keypoints, then with the others only where nothing has matched.
        """
        yield from self._find_copies()
        # A stored copy of the query does not rule out images that contain it or that it contains.
        copy_count = len(self._hits)
        keypoint_ids = np.arange(min(len(self.query), _MAX_KEYPOINTS))
        fast_ids, other_ids = np.split(keypoint_ids, [_FAST_PASS_KEYPOINTS])
        votes = yield from self._run_pass(self.query, fast_ids, _FAST_PASS)
        if (negative := invert_keypoints(self.query)) is not None:
            negative_ids = fast_ids[:_MIN_NEGATIVE_KEYPOINTS] if self._hits else fast_ids
            yield from self._run_pass(negative, negative_ids, _NEGATIVE_PASS)
        residual_ids = _select_uncovered(self.query, other_ids, self._hits[copy_count:])
        if not self._hits:
            yield from self._run_pass(self.query, keypoint_ids, _FULL_PASS)
        elif len(residual_ids) > len(keypoint_ids) / 4:
            yield from self._run_pass(self.query, residual_ids, _RESIDUAL_PASS, votes)
        yield from self._complete_collage(keypoint_ids, copy_count)
        yield from self._find_scenes()

    def _complete_collage(self, keypoint_ids: NDArray[np.int64], copy_count: int) -> _Hits:
        """Once sources are found in two regions, search the rest until no new region matches."""
        searched_count = math.inf
        while _has_disjoint_regions(hits := self._hits[copy_count:]):
            uncovered_ids = _select_uncovered(self.query, keypoint_ids, hits)
            if (
                len(uncovered_ids) > 0.9 * searched_count
                or len(uncovered_ids) < _MIN_COLLAGE_KEYPOINTS
            ):
                return
            searched_count = len(uncovered_ids)
            yield from self._run_pass(self.query, uncovered_ids, _COLLAGE_PASS)

    def _find_scenes(self) -> _Hits:
        """Verify as another view of a 3D scene the candidates that no homography explained."""
        id_map = self.index.id_map
        row_ids, scores = {}, {}
        for (row_id, mirrored, inverted), score in self._failed_scores.items():
            if not (mirrored or inverted or row_id in self._verified_rows):
                ref = id_map.get_ref(row_id)
                row_ids[ref], scores[ref] = row_id, score
        for ref, verified in find_scene_matches(
            self.query, scores, self.load_keypoints, len(id_map), self.min_probability
        ):
            yield from self._accept_match(row_ids[ref], verified)

    def _find_copies(self) -> _Hits:
        """Search by color signature, which also finds icons and images without keypoints."""
        remaining_failures = 3 if len(self.query) > 2 * _FAST_PASS_KEYPOINTS else 24
        page_count = len(self.index.id_map)
        row_ids = self.index.search_by_color(self.query, page_count, self.scope).tolist()
        for row_id, candidate in zip(row_ids, self._iterate_keypoints(row_ids), strict=True):
            if candidate is None:
                continue
            verified = verify_copy(self.query, candidate, page_count)
            if verified and verified.match.probability >= self.min_probability:
                yield from self._accept_match(row_id, verified)
            elif not (remaining_failures := remaining_failures - 1):
                break

    def _run_pass(
        self,
        query: Keypoints,
        keypoint_ids: NDArray[np.int64],
        search_pass: _SearchPass,
        earlier_votes: Votes | None = None,
    ) -> Generator[tuple[PageRef, VerifiedMatch], None, Votes | None]:
        """Add the votes of `keypoint_ids` to `earlier_votes`, and verify the best candidates.

        `query` is `self.query` or its negative.
        """
        votes, neighbor_count = earlier_votes, search_pass.neighbor_count
        # This many verified pages can displace other matches from the neighbor lists. The search
        # then repeats without them.
        saturation_count = search_pass.neighbor_count // 2
        while len(keypoint_ids):
            previous_count = len(self._verified_rows)
            neighbors = self.index.search_neighbors(
                query.vectors[keypoint_ids],
                neighbor_count,
                self.scope,
                odd_count=query.odd_count,
                probe_count=search_pass.probe_count,
                skipped_rows=list(self._verified_rows)
                if previous_count >= saturation_count
                else (),
            )
            votes = compute_votes(neighbors, keypoint_ids)
            if earlier_votes is not None:
                votes = concatenate_votes(earlier_votes, votes)
            yield from self._verify_candidates(query, score_candidates(query, votes), search_pass)
            if len(self._verified_rows) - previous_count < saturation_count:
                break
            neighbor_count = min(4 * neighbor_count, _MAX_NEIGHBORS)
        return votes

    def _verify_candidates(
        self, query: Keypoints, candidates: Candidates, search_pass: _SearchPass
    ) -> _Hits:
        """Verify candidates in descending order of score, until too many have failed."""
        scores, inverted = candidates.scores, query is not self.query
        min_score = search_pass.significant_score
        if not inverted:
            min_score = min(min_score, 0.3 * scores.max(initial=0))
        row_ids = candidates.row_ids[scores >= min_score].tolist()
        keys = [(*key, inverted) for key in zip(row_ids, candidates.mirrored, strict=False)]
        ranks = [
            rank
            for rank, key in enumerate(keys)
            if row_ids[rank] not in self._verified_rows
            and scores[rank] > 1.5 * self._failed_scores.get(key, 0)
        ]
        loaded = self._iterate_keypoints([row_ids[rank] for rank in ranks])
        max_failures = search_pass.max_failed_verifications
        remaining_failures: float = max_failures
        for rank, candidate in zip(ranks, loaded, strict=True):
            row_id = row_ids[rank]
            if candidate is None or row_id in self._verified_rows:
                continue
            initial = candidates.get_initial_transform(rank, candidate)
            page_count = len(self.index.id_map)
            verified = verify_candidate(query, candidate, initial, page_count, inverted=inverted)
            if verified and verified.match.probability >= self.min_probability:
                yield from self._accept_match(row_id, verified)
                remaining_failures = min(remaining_failures + 1, 4 * max_failures)
                continue
            self._failed_scores[keys[rank]] = scores[rank]
            # A high score that fails is not chance but shared content such as a logo. It counts
            # less, because the true source may rank next.
            is_high_score = scores[rank] >= 3 * search_pass.significant_score
            remaining_failures -= 0.25 if is_high_score else 1
            if remaining_failures <= 0:
                break

    def _iterate_keypoints(self, row_ids: Sequence[int]) -> Iterator[Keypoints | None]:
        """Yield each row's keypoints, or None if deleted. Loads lazily, in growing batches."""
        id_map = self.index.id_map
        start, batch_size = 0, 2
        while start < len(row_ids):
            refs = [id_map.get_ref(row_id) for row_id in row_ids[start : start + batch_size]]
            yield from map(self.load_keypoints(refs).get, refs)
            start += batch_size
            batch_size = min(2 * batch_size, _MAX_LOAD_BATCH_SIZE)

    def _accept_match(self, row_id: int, verified: VerifiedMatch) -> _Hits:
        """Record `verified`, and yield it if it reaches `min_overlap`."""
        self._verified_rows.add(row_id)
        if min(verified.match.query_overlap, verified.match.image_overlap) >= self.min_overlap:
            self._hits.append(verified)
            yield self.index.id_map.get_ref(row_id), verified


def _has_disjoint_regions(hits: Sequence[VerifiedMatch]) -> bool:
    """Whether the center of some hit's overlap lies outside the overlap of the first hit."""
    polygons = [hit.alignment.overlap_in_query.astype(np.float32) for hit in hits]
    return any(
        cv2.pointPolygonTest(polygons[0], polygon.mean(axis=0).tolist(), False) < 0
        for polygon in polygons[1:]
    )


def _select_uncovered(
    query: Keypoints, keypoint_ids: NDArray[np.int64], hits: Sequence[VerifiedMatch]
) -> NDArray[np.int64]:
    """Return the `keypoint_ids` outside every region that a hit explains, on a coarse grid."""
    covered = np.zeros((_COVERAGE_GRID_SIZE + 1, _COVERAGE_GRID_SIZE + 1), np.uint8)
    scale = np.divide(_COVERAGE_GRID_SIZE, (query.width, query.height))
    for hit in hits:
        if hit.explains_overlap:
            polygon = (hit.alignment.overlap_in_query * scale).astype(np.int32)
            cv2.fillConvexPoly(covered, polygon, [1])
    x, y = (query.frames[keypoint_ids, :2] * scale).astype(int).clip(0, _COVERAGE_GRID_SIZE).T
    return keypoint_ids[covered[y, x] == 0]
