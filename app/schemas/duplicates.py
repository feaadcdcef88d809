"""Wire models of duplicate groups."""

from typing import Any

from pydantic import model_validator

from app.schemas.base import ResponseModel
from app.schemas.images import Image
from indexer.duplicates.listing import GroupImage
from indexer.matching.relations import Relation


class Copy(Image):
    collection: str
    shares_file: bool
    """Whether this and an earlier image of the group are links to one file in a directory."""

    @model_validator(mode="before")
    @classmethod
    def _flatten_image(cls, value: Any) -> Any:
        if isinstance(value, GroupImage):
            image = Image.model_validate(value.image)
            return dict(image, collection=value.collection, shares_file=value.shares_file)
        return value


class Pair(ResponseModel):
    """The relation of image `a` to image `b`, the first of its group."""

    a: int
    b: int
    relation: Relation
    probability: float
    mirrored: bool


class Group(ResponseModel):
    images: list[Copy]
    """The image to keep comes first."""
    pairs: list[Pair]
    """One for each image after the first."""
    reclaimable_bytes: int
    """The disk space that deleting all but the first image would free."""


class GroupPage(ResponseModel):
    groups: list[Group]
    total: int
    next_cursor: str | None
    unverified: int
    """The number of groups that are withheld until a duplicates job has verified their content."""


class Dismissal(ResponseModel):
    id: str
    image_ids: list[int]


class DismissalPage(ResponseModel):
    dismissals: list[Dismissal]
    next_cursor: str | None
