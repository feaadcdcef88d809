"""The entry points of verified matching: a query against an index, or against one image."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import cv2
import faiss
import numpy as np
from numpy.typing import NDArray

from descriptors.decoding import Page
from descriptors.keypoints import Keypoints, SteeredParams, extract_keypoints
from descriptors.keypoints.inversion import invert_keypoints
from descriptors.keypoints.keypoint_set import unpack_frames
from indexer.index.id_map import ALL_IMAGES, Scope
from indexer.index.keypoints import KeypointIndex, Neighbors
from indexer.index.vectors import warm_up_vector_kernels
from indexer.matching.candidate_search import CandidateSearch
from indexer.matching.keypoint_loader import KeypointLoader
from indexer.matching.ranking import MatchHit as MatchHit
from indexer.matching.ranking import rank_hits
from indexer.matching.relations import Match
from indexer.matching.scenes.verification import verify_scene
from indexer.matching.verification import VerifiedMatch, has_detail, verify_candidate, verify_copy
from indexer.matching.votes import InitialTransform, compute_votes, score_candidates
from indexer.models import PageDescriptor, PageRef

MatchVerdict = Literal["match", "no_match", "too_little_detail"]

DEFAULT_MIN_PROBABILITY = 0.5

_DEFAULT_BLOCK_SIZE = 128
_MIN_QUERY_KEYPOINTS = 8
_MAX_PAIRWISE_KEYPOINTS = 1000


@dataclass(frozen=True, slots=True)
class MatchResult:
    verdict: MatchVerdict
    hits: list[MatchHit]
    """In descending order of score."""


def find_matches(
    query: Keypoints,
    index: KeypointIndex,
    load_keypoints: KeypointLoader,
    *,
    scope: Scope = ALL_IMAGES,
    limit: int = 20,
    min_probability: float = DEFAULT_MIN_PROBABILITY,
    min_overlap: float = 0.0,
    block_size: int = _DEFAULT_BLOCK_SIZE,
) -> MatchResult:
    """Find the pages that the query is a part of, is a copy of, or contains.

    `min_overlap` is the fraction of both the query and the page that a match must cover.
    Hits are verified and ranked `block_size` at a time, whatever `limit` is, so the result for a
    smaller `limit` is a prefix of the result for a larger one.
    """
    search = CandidateSearch(query, index, load_keypoints, scope, min_probability, min_overlap)
    hits = list(islice(rank_hits(search.iterate_hits(), block_size), limit))
    if hits:
        return MatchResult("match", hits)
    is_searchable = len(query) >= _MIN_QUERY_KEYPOINTS and has_detail(query, 1.5)
    return MatchResult("no_match" if is_searchable else "too_little_detail", [])


def match_pair(query: Keypoints, candidate: Keypoints) -> Match | None:
    """Match two images without an index. Returns None if they do not match."""
    verified = verify_pair(query, candidate)
    return verified.match if verified else None


def verify_pair(
    query: Keypoints,
    candidate: Keypoints,
    page_count: int = 1,
    min_probability: float = DEFAULT_MIN_PROBABILITY,
) -> VerifiedMatch | None:
    """Verify a candidate without votes from an index. It was selected from `page_count` pages."""
    for verified in _iterate_verifications(query, candidate, page_count):
        if verified and verified.match.probability >= min_probability:
            return verified
    return None


def _iterate_verifications(
    query: Keypoints, candidate: Keypoints, page_count: int
) -> Iterator[VerifiedMatch | None]:
    """Verify each hypothesis in the order in which `CandidateSearch` does."""
    yield verify_copy(query, candidate, page_count)
    if not len(query) or not len(candidate):
        return
    for inverted in False, True:
        variant = invert_keypoints(query) if inverted else query
        if variant is None:
            continue
        for initial in iterate_initial_transforms(variant, candidate):
            yield verify_candidate(variant, candidate, initial, page_count, inverted=inverted)
    yield verify_scene(query, candidate, page_count)


def iterate_initial_transforms(
    query: Keypoints, candidate: Keypoints
) -> Iterator[InitialTransform]:
    """Yield the transforms that the query's keypoints vote for, best first."""
    if not len(query) or not len(candidate):
        return
    keypoint_ids = np.arange(min(len(query), _MAX_PAIRWISE_KEYPOINTS))
    neighbors = _find_exact_neighbors(query.vectors[keypoint_ids], candidate)
    hypotheses = score_candidates(query, compute_votes(neighbors, keypoint_ids))
    for rank in range(len(hypotheses.row_ids)):
        yield hypotheses.get_initial_transform(rank, candidate)


def warm_up_kernels() -> None:
    """Compile or load the numba kernels of keypoint extraction, the indexes and matching."""
    warm_up_vector_kernels()
    noise = np.random.default_rng(0).integers(0, 256, (24, 24, 3), dtype=np.uint8)
    page = Page(np.asarray(cv2.resize(noise, (128, 128)), np.uint8), 128, 128)
    params = SteeredParams()
    keypoints = extract_keypoints(page, params, is_query=True)
    index = KeypointIndex(params)
    index.apply_changes([], [PageDescriptor(PageRef(1, 1), keypoints.to_bytes())])
    scope = Scope(excluded_ids=(0,))
    find_matches(keypoints, index, lambda refs: dict.fromkeys(refs, keypoints), scope=scope)
    verify_scene(keypoints, keypoints, page_count=1)


def _find_exact_neighbors(vectors: NDArray[np.float32], candidate: Keypoints) -> Neighbors:
    """Search the candidate's descriptors and their mirrored versions by brute force."""
    keypoint_count = len(candidate)
    searched = np.vstack([candidate.vectors, candidate.vectors])
    searched[keypoint_count:, searched.shape[1] - candidate.odd_count :] *= -1
    distances, indexes = faiss.knn(vectors, searched, min(4, len(searched)))
    keypoint_ids = indexes % keypoint_count
    return Neighbors(
        row_ids=np.zeros_like(indexes),
        keypoint_ids=keypoint_ids,
        distances=distances.clip(0),
        mirrored=indexes >= keypoint_count,
        frames=unpack_frames(candidate.pack_frames()[keypoint_ids]),
    )
