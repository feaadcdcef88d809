"""Finds the duplicates of one image, at an amortized cost that is independent of their number."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from descriptors.keypoints import Keypoints
from indexer.catalog.duplicates import ImageContent
from indexer.duplicates.links import FULL_COPY_RELATIONS, Link, is_variant
from indexer.index.id_map import Scope
from indexer.index.keypoints import KeypointIndex
from indexer.matching.content.verdict import MIN_PADDED_COVERAGE
from indexer.matching.keypoint_loader import KeypointLoader
from indexer.matching.matcher import MatchHit, find_matches, match_pair
from indexer.matching.templates import TemplateModel, has_own_evidence, mask_templates
from indexer.models import PageRef

INITIAL_HIT_LIMIT = 8
MAX_HIT_LIMIT = 128


class CopySets:
    """Disjoint sets of the images known to have the same frame. Thread-safe."""

    def __init__(self, copy_sets: Iterable[Sequence[int]]) -> None:
        self._lock = threading.Lock()
        self._sets = DisjointSet()
        for image_ids in copy_sets:
            for image_id in image_ids:
                self._sets.add(image_id)
                self._sets.merge(image_ids[0], image_id)

    def add_links(self, links: Iterable[Link]) -> list[Link]:
        """Return the links that merged two sets or that have a previously unknown candidate."""
        with self._lock:
            return [link for link in links if self._add_link(link)]

    def expand_to_copies(self, image_ids: Iterable[int]) -> set[int]:
        """Return `image_ids` together with all their known full copies."""
        expanded_ids: set[int] = set()
        with self._lock:
            for image_id in image_ids:
                if image_id not in self._sets:
                    expanded_ids.add(image_id)
                elif image_id not in expanded_ids:
                    expanded_ids |= self._sets.subset(image_id)
        return expanded_ids

    def _add_link(self, link: Link) -> bool:
        is_new_candidate = link.candidate_id not in self._sets
        self._sets.add(link.query_id)
        self._sets.add(link.candidate_id)
        has_merged = link.is_full_copy and self._sets.merge(link.query_id, link.candidate_id)
        return has_merged or is_new_candidate


class DuplicateFinder:
    """Finds duplicates among `candidates`, whose keypoints are in `index`. Thread-safe."""

    def __init__(
        self,
        candidates: Mapping[int, ImageContent],
        index: KeypointIndex,
        load_keypoints: KeypointLoader,
        copy_sets: CopySets,
        templates: Sequence[TemplateModel] = (),
    ) -> None:
        self._templates = templates
        self._candidates = candidates
        self._index = index
        self._load_keypoints = load_keypoints
        self._copy_sets = copy_sets
        self._ids_by_hash: dict[str, list[int]] = defaultdict(list)
        ids_by_page_count = defaultdict(list)
        for image_id, content in candidates.items():
            self._ids_by_hash[content.sha256].append(image_id)
            ids_by_page_count[content.page_count].append(image_id)
        self._ids_by_page_count = {
            page_count: np.array(ids, np.int64) for page_count, ids in ids_by_page_count.items()
        }

    def find_links(self, image_id: int, content: ImageContent) -> list[Link]:
        identical_ids = self._ids_by_hash.get(content.sha256, [])
        # Of identical files, only the first is used as a query.
        if image_id in self._candidates and identical_ids[0] != image_id:
            return [Link.from_identical_files(image_id, identical_ids[0])]
        links = [
            Link.from_identical_files(image_id, identical_id)
            for identical_id in identical_ids
            if identical_id != image_id
        ]
        links = self._copy_sets.add_links(links) or links[:1]

        page_count = content.page_count
        if page_count in self._ids_by_page_count:
            # Any single page may be blank, or a cover that many files share.
            for page in sorted({1, 1 + page_count // 2, page_count}):
                excluded_ids = {image_id, *identical_ids, *(link.candidate_id for link in links)}
                links += self._search_page(PageRef(image_id, page), page_count, excluded_ids)
        return links

    def _search_page(self, ref: PageRef, page_count: int, excluded_ids: set[int]) -> list[Link]:
        """Find the nearest duplicates, then repeat without them and without their known copies."""
        query = self._load_keypoints([ref]).get(ref)
        if query is None:
            return []
        masked = mask_templates(query, self._templates)
        needs_filter = len(self._ids_by_page_count) > 1
        included_ids = self._ids_by_page_count[page_count] if needs_filter else None
        links: list[Link] = []
        limit = INITIAL_HIT_LIMIT
        is_first_round = True
        while True:
            hits = find_matches(
                query if masked is None else masked,
                self._index,
                self._load_keypoints,
                scope=Scope(included_ids, tuple(excluded_ids)),
                limit=limit,
                min_overlap=MIN_PADDED_COVERAGE,
                block_size=limit,
            ).hits
            supported = [hit for hit in hits if masked is None or has_own_evidence(hit.match)]
            round_links = list(self._verify_hits(ref, query, page_count, supported))
            links += round_links
            has_new_links = bool(self._copy_sets.add_links(round_links))
            # A link is new only once, which bounds the total of extra rounds over all images.
            if len(hits) < INITIAL_HIT_LIMIT // 2 or not (has_new_links or is_first_round):
                return links
            hit_ids = [hit.ref.image_id for hit in hits]
            excluded_ids = self._copy_sets.expand_to_copies([*excluded_ids, *hit_ids])
            if has_new_links:
                limit = min(2 * limit, MAX_HIT_LIMIT)
            is_first_round = False

    def _verify_hits(
        self, ref: PageRef, query: Keypoints, page_count: int, hits: Sequence[MatchHit]
    ) -> Iterator[Link]:
        keypoints_by_ref = self._load_keypoints([hit.ref for hit in hits]) if hits else {}
        for hit in hits:
            candidate_id = hit.ref.image_id
            candidate = keypoints_by_ref.get(hit.ref)
            content = self._candidates.get(candidate_id)
            if candidate is None or content is None:
                continue
            if content.page_count != page_count or hit.ref.page != ref.page:
                continue
            if page_count == 1:
                if is_variant(query, candidate, hit.match):
                    yield Link.from_match(
                        ref.image_id, candidate_id, candidate, hit.match, hit.score
                    )
            elif link := self._match_all_pages(ref.image_id, candidate_id, page_count, hit.score):
                yield link

    def _match_all_pages(
        self, query_id: int, candidate_id: int, page_count: int, evidence: float
    ) -> Link | None:
        """Link two multi-page files if each page is a full copy of the corresponding page."""
        links = []
        for page in range(1, page_count + 1):
            query_ref, candidate_ref = PageRef(query_id, page), PageRef(candidate_id, page)
            keypoints_by_ref = self._load_keypoints([query_ref, candidate_ref])
            if len(keypoints_by_ref) < 2:
                return None
            candidate = keypoints_by_ref[candidate_ref]
            match = match_pair(keypoints_by_ref[query_ref], candidate)
            if match is None or match.relation not in FULL_COPY_RELATIONS:
                return None
            links.append(Link.from_match(query_id, candidate_id, candidate, match, evidence))
        return min(links, key=lambda link: link.probability)
