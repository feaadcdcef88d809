"""The parameters of a search."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, cast, get_args

from descriptors.decoding import Region
from indexer.errors import InvalidRequestError
from indexer.index.vectors import Distance
from indexer.matching.matcher import DEFAULT_MIN_PROBABILITY
from indexer.matching.relations import Relation
from indexer.matching.voting_rules.rules import DEFAULT_ALPHA, Rule

SearchMode = Literal["auto", "match", "similar"]
Ranking = Literal["verified", Rule]

MAX_LIMIT = 1000
MAX_OFFSET = 10_000


@dataclass(frozen=True, slots=True)
class SearchOptions:
    mode: SearchMode = "auto"
    limit: int = 20
    offset: int = 0
    filter: str | None = None
    group_by: str | None = None
    region: Region | None = None
    page: int = 1
    """The page of the query image."""
    ranking: Ranking = "verified"
    alpha: float = DEFAULT_ALPHA
    distance: Distance | None = None
    """Ranks similar images in the Ls index. None uses the last enabled vector descriptor."""
    min_probability: float = DEFAULT_MIN_PROBABILITY
    min_overlap: float = 0.0
    relation: frozenset[Relation] = frozenset()
    """If not empty, only matches with one of these relations are returned."""

    def __post_init__(self) -> None:
        if self.relation and (self.mode == "similar" or self.ranking != "verified"):
            detail = (
                "relation requires verified matches, but "
                f"mode={self.mode} with ranking={self.ranking} returns none."
            )
            raise InvalidRequestError("bad_relation", detail)


def parse_region(text: str) -> Region:
    try:
        x, y, width, height = (round(float(number)) for number in text.split(","))
    except ValueError, OverflowError:
        detail = (
            f"region must be x,y,width,height in pixels, such as 0,0,400,300; got {text[:80]!r}."
        )
        raise InvalidRequestError("bad_region", detail) from None
    return Region(x, y, width, height)


def parse_relations(names: Iterable[str]) -> frozenset[Relation]:
    relations = frozenset(names)
    if unknown_names := relations.difference(get_args(Relation)):
        detail = (
            f"relation must be one of {', '.join(get_args(Relation))}; "
            f"got {min(unknown_names)[:80]!r}."
        )
        raise InvalidRequestError("bad_relation", detail)
    return cast(frozenset[Relation], relations)
