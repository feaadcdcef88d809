"""Ranks the pages of one index for a query. Keypoint matches are also verified."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np

from descriptors.extractor import DescriptorConfig, IndexKind
from descriptors.keypoints import Keypoints
from descriptors.vectors import Vector
from indexer.catalog.collections import Collection
from indexer.catalog.database import Catalog
from indexer.catalog.images import Image
from indexer.index.id_map import Scope
from indexer.index.manager import IndexManager
from indexer.matching.keypoint_loader import load_keypoints
from indexer.matching.matcher import MatchVerdict, find_matches, verify_pair
from indexer.matching.relations import Match
from indexer.matching.scenes.affinity import compute_distance_factors
from indexer.matching.voting_rules.rules import rank_pages
from indexer.models import PageRef
from indexer.search.options import SearchOptions
from indexer.search.results import Hit, HitKind

_VERIFIED_NEIGHBOR_COUNT = 3


@dataclass(frozen=True, slots=True)
class Candidate:
    """A ranked page whose catalog record is not loaded yet."""

    ref: PageRef
    kind: HitKind
    score: float
    distance: float | None = None
    match: Match | None = None

    def to_hit(self, image: Image) -> Hit:
        return Hit(image, self.ref.page, self.kind, self.score, self.distance, self.match)


@dataclass(frozen=True, slots=True)
class Retrieval:
    candidates: list[Candidate]
    """Best first."""
    verdict: MatchVerdict | None = None


@dataclass(frozen=True)
class Retriever:
    """Queries the indexes of `collection` on behalf of one search."""

    catalog: Catalog
    indexes: IndexManager
    collection: Collection
    scope: Scope
    options: SearchOptions
    query_features: Mapping[DescriptorConfig, Any] = frozendict()
    """In `auto` mode it has keypoints and a vector, and each assists the ranking by the other."""

    def retrieve_candidates(self, config: DescriptorConfig, features: Any, limit: int) -> Retrieval:
        """Return the best `limit` pages for the query's `features` in the index of `config`."""
        if config.index_kind is IndexKind.KEYPOINT:
            return self._retrieve_by_keypoints(config, features, limit)
        return self._retrieve_by_vector(config, features, limit)

    def _retrieve_by_keypoints(
        self, config: DescriptorConfig, keypoints: Keypoints, limit: int
    ) -> Retrieval:
        options = self.options
        index = self.indexes.get_keypoint_index(self.collection, config)
        keypoint_loader = partial(load_keypoints, self.catalog, config)
        if options.ranking != "verified":
            ranked_pages = rank_pages(
                keypoints,
                index,
                keypoint_loader,
                options.ranking,
                alpha=options.alpha,
                scope=self.scope,
                limit=limit,
            )
            return Retrieval([Candidate(ref, "candidate", score) for ref, score in ranked_pages])

        result = find_matches(
            keypoints,
            index,
            keypoint_loader,
            scope=self.scope,
            limit=limit,
            min_probability=options.min_probability,
            min_overlap=options.min_overlap,
        )
        candidates = [
            Candidate(hit.ref, "match", hit.score, match=hit.match) for hit in result.hits
        ]
        neighbor_matches = self._verify_semantic_neighbors(config, keypoints, tuple(candidates))
        candidates += islice(neighbor_matches, limit - len(candidates))
        return Retrieval(candidates, "match" if candidates else result.verdict)

    def _verify_semantic_neighbors(
        self, config: DescriptorConfig, keypoints: Keypoints, matches: Sequence[Candidate]
    ) -> Iterator[Candidate]:
        """Yield the model's nearest neighbors that match, although they got too few votes.

        They rank after `matches`, so their scores are capped.
        """
        if not (semantic := self._get_query_features(IndexKind.COSINE)):
            return
        options = self.options
        index = self.indexes.get_vector_index(self.collection, semantic[0])
        neighbors = index.search_nearest(
            semantic[1], len(matches) + _VERIFIED_NEIGHBOR_COUNT, self.scope
        )
        matched_refs = {match.ref for match in matches}
        refs = [ref for ref, _ in neighbors if ref not in matched_refs][:_VERIFIED_NEIGHBOR_COUNT]
        stored = load_keypoints(self.catalog, config, refs)
        max_score = matches[-1].score if matches else math.inf
        for ref in filter(stored.__contains__, refs):
            verified = verify_pair(
                keypoints, stored[ref], len(index.id_map), options.min_probability
            )
            if verified is None:
                continue
            match = verified.match
            if min(match.query_overlap, match.image_overlap) >= options.min_overlap:
                max_score = min(max_score, verified.evidence)
                yield Candidate(ref, "match", max_score, match=match)

    def _retrieve_by_vector(
        self, config: DescriptorConfig, vector: Vector, limit: int
    ) -> Retrieval:
        index = self.indexes.get_vector_index(self.collection, config)
        distances = dict(index.search_nearest(vector, limit, self.scope, self.options.distance))
        # A factor only lowers a distance, so these two sets contain the top `limit`.
        if factors := self._distance_factors:
            scope = Scope(np.array([ref.image_id for ref in factors], np.int64))
            distances.update(index.search_nearest(vector, len(index.id_map), scope))
        fused = {ref: distance * factors.get(ref, 1.0) for ref, distance in distances.items()}
        refs = sorted(fused, key=lambda ref: (fused[ref], ref))[:limit]
        return Retrieval(
            [Candidate(ref, "similar", 1 / (1 + fused[ref]), distances[ref]) for ref in refs]
        )

    @cached_property
    def _distance_factors(self) -> Mapping[PageRef, float]:
        """Empty if the query has no keypoints, or if the options select a particular ranking."""
        features = self._get_query_features(IndexKind.KEYPOINT)
        if features is None or self.options.distance or self.options.ranking != "verified":
            return {}
        config, keypoints = features
        index = self.indexes.get_keypoint_index(self.collection, config)
        return compute_distance_factors(keypoints, index, self.scope)

    def _get_query_features(self, kind: IndexKind) -> tuple[DescriptorConfig, Any] | None:
        return next(
            (item for item in self.query_features.items() if item[0].index_kind is kind), None
        )
