"""The results of a search and of a comparison."""

from dataclasses import dataclass
from typing import Literal

from indexer.catalog.images import Image
from indexer.matching.matcher import MatchVerdict
from indexer.matching.relations import Match

HitKind = Literal["match", "similar", "candidate"]
"""A `candidate` is ranked by a voting rule and not verified."""


@dataclass(frozen=True, slots=True)
class Hit:
    image: Image
    page: int
    kind: HitKind
    score: float
    """Higher is better. Scores of different kinds are not comparable."""
    distance: float | None = None
    match: Match | None = None


@dataclass(frozen=True, slots=True)
class SearchResult:
    verdict: MatchVerdict | None
    """None unless the search ran keypoint matching with verification."""
    pending: int
    """The number of images that are queued for ingest and not searchable yet."""
    hits: list[Hit]


@dataclass(frozen=True, slots=True)
class Comparison:
    match: Match | None
    distance: float
    """The Ls distance between the global descriptors of the two images."""
