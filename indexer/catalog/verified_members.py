"""The content verification of duplicate groups, and the sets that are listed at each level."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import batched
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, Select, and_, case, delete, func, insert, or_, select, tuple_

from indexer.catalog.database import MAX_BOUND_VALUES
from indexer.catalog.schema import group_members, images, verified_members

DuplicateLevel = Literal["exact", "same_content", "variants"]


@dataclass(frozen=True, slots=True)
class VerifiedMember:
    """A row of `verified_members`, whose definition describes the fields."""

    image_id: int
    group_id: int
    quality_rank: int
    quality: dict[str, Any] | None
    keeper_id: int
    keeper_relation: str
    best_id: int
    best_relation: str
    is_unreadable: bool


class SetKey(NamedTuple):
    """Identifies and orders the subsets of groups that one level lists."""

    group_id: int
    min_image_id: int


@dataclass(frozen=True, slots=True)
class SetPage:
    keys: list[SetKey]
    total_count: int


def list_unverified_group_ids(
    connection: Connection, comparison_id: int, *, include_unreadable: bool = False
) -> Sequence[int]:
    """Return the groups of several images that have changed since they were verified."""
    query = _select_unverified_groups(comparison_id, include_unreadable=include_unreadable)
    return connection.scalars(query.order_by(group_members.c.group_id)).all()


def list_verified_members(
    connection: Connection, comparison_id: int, image_ids: Iterable[int]
) -> dict[int, VerifiedMember]:
    columns = verified_members.c[VerifiedMember.__match_args__]
    query = select(*columns).filter_by(comparison_id=comparison_id)
    return {
        row.image_id: VerifiedMember(*row)
        for batch in batched(image_ids, MAX_BOUND_VALUES, strict=False)
        for row in connection.execute(query.where(verified_members.c.image_id.in_(batch)))
    }


def replace_verified_members(
    connection: Connection, comparison_id: int, members: Sequence[VerifiedMember]
) -> None:
    statement = delete(verified_members).filter_by(comparison_id=comparison_id)
    for batch in batched((member.image_id for member in members), MAX_BOUND_VALUES, strict=False):
        connection.execute(statement.where(verified_members.c.image_id.in_(batch)))
    rows = [asdict(member) | {"comparison_id": comparison_id} for member in members]
    connection.execute(insert(verified_members), rows)


def list_set_keys(
    connection: Connection,
    comparison_id: int,
    level: DuplicateLevel,
    *,
    is_cross_collection: bool,
    after: SetKey,
    limit: int,
) -> SetPage:
    """Return the sets of verified groups whose keys are greater than `after`, in key order."""
    member = verified_members.c
    set_columns = {
        "exact": (member.keeper_id, images.c.sha256),
        "same_content": (member.keeper_id,),
        "variants": (member.best_id,),
    }[level]
    is_current = and_(
        group_members.c.image_id == member.image_id,
        group_members.c.comparison_id == member.comparison_id,
        group_members.c.group_id == member.group_id,
    )
    query = (
        select(member.group_id, func.min(member.image_id).label("min_image_id"))
        .join_from(verified_members, group_members, is_current)
        .join(images, images.c.id == member.image_id)
        .where(member.comparison_id == comparison_id)
        .where(member.group_id.not_in(_select_unverified_groups(comparison_id).correlate(None)))
        .group_by(member.group_id, *set_columns)
    )
    # Deletions leave sets with one member, or with members of only one collection. Those are
    # hidden but kept, because a new copy makes them valid again.
    if is_cross_collection:
        query = query.having(func.min(images.c.collection_id) < func.max(images.c.collection_id))
    else:
        query = query.having(func.count() > 1)
    sets = query.subquery()
    total_count = connection.execute(select(func.count()).select_from(sets)).scalar_one()
    page_query = select(sets).where(tuple_(*sets.c) > tuple(after)).order_by(*sets.c).limit(limit)
    return SetPage([SetKey(*row) for row in connection.execute(page_query)], total_count)


def _select_unverified_groups(
    comparison_id: int, *, include_unreadable: bool = False
) -> Select[Any]:
    """A member is unverified if it, its keeper or its best image is new, moved or deleted."""
    own, keeper, best = (verified_members.alias() for _ in range(3))
    keeper_member, best_member = group_members.alias(), group_members.alias()
    member = group_members.c
    joined: Any = group_members
    for table, image_id in (
        (own, member.image_id),
        (keeper, own.c.keeper_id),
        (keeper_member, keeper.c.image_id),
        (best, own.c.best_id),
        (best_member, best.c.image_id),
    ):
        # The index on the group is much less selective than the primary key, so `+ 0` hides it.
        condition = and_(
            table.c.image_id == image_id,
            table.c.comparison_id == member.comparison_id,
            table.c.group_id + 0 == member.group_id,
        )
        joined = joined.outerjoin(table, condition)
    is_unverified = or_(keeper_member.c.image_id.is_(None), best_member.c.image_id.is_(None))
    if include_unreadable:
        is_unverified |= own.c.is_unreadable
    return (
        select(member.group_id)
        .select_from(joined)
        .where(member.comparison_id == comparison_id)
        .group_by(member.group_id)
        .having(func.count() > 1, func.max(case((is_unverified, 1), else_=0)) == 1)
    )
