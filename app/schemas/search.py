"""Wire models of search and comparison results."""

from app.schemas.base import ResponseModel
from app.schemas.images import Image
from indexer.matching.matcher import MatchVerdict
from indexer.matching.relations import Relation
from indexer.search.results import HitKind


class Match(ResponseModel):
    relation: Relation
    probability: float
    inliers: int
    mirrored: bool
    homography: list[list[float]]
    """Maps the query's pixels to the stored image's. Pixel centers are integers."""
    polygon: list[list[float]]
    """The query's outline on the stored image."""
    query_overlap: float
    image_overlap: float
    query_polygon: list[list[float]]
    """The stored image's outline on the query."""
    inverted: bool
    """Whether the query is a negative of the stored image."""
    differences: list[list[int]] | None = None
    """`[x, y, width, height]` boxes on the stored image around what differs inside the overlap,
    largest first. Null if the content was not compared."""
    changed_fraction: float | None = None
    """The fraction of the overlap that differs."""


class Hit(ResponseModel):
    image: Image
    page: int
    kind: HitKind
    score: float
    """Higher is better. Scores of different kinds are not comparable."""
    distance: float | None = None
    match: Match | None = None


class SearchResult(ResponseModel):
    verdict: MatchVerdict | None
    pending: int
    """The number of images that are not searchable yet."""
    hits: list[Hit]


class Comparison(ResponseModel):
    match: Match | None
    distance: float
    """The Ls distance between the two CMED vectors."""
