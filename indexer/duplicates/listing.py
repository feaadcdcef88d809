"""Loads a page of verified groups, with each member's relation to the image to keep."""

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from indexer.catalog import duplicates, images, verified_members
from indexer.catalog.collections import Collection
from indexer.catalog.database import Connection
from indexer.catalog.duplicates import GroupMember
from indexer.catalog.images import Image, ImageRow
from indexer.catalog.verified_members import DuplicateLevel, SetKey, VerifiedMember
from indexer.duplicates.disk_usage import compute_reclaimable_bytes, locate_file
from indexer.duplicates.links import compute_signed_area
from indexer.errors import InvalidRequestError
from indexer.matching.relations import Relation

_CURSOR_PATTERN = re.compile(r"([0-9]{1,18})-([0-9]{1,18})")


class InvalidCursorError(InvalidRequestError):
    def __init__(self, cursor: str) -> None:
        detail = f"Invalid cursor {cursor[:80]!r}. Pass the previous page's next_cursor unchanged."
        super().__init__("bad_cursor", detail)


@dataclass(frozen=True, slots=True)
class GroupImage:
    image: Image
    collection: str
    shares_file: bool
    """Whether the image and an earlier one of its group are links to one file in a directory."""


@dataclass(frozen=True, slots=True)
class DuplicatePair:
    """The relation of image `a` to image `b`, which is the first image of the group."""

    a: int
    b: int
    relation: Relation
    probability: float
    mirrored: bool


@dataclass(frozen=True, slots=True)
class DuplicateGroup:
    images: list[GroupImage]
    """In descending order of quality."""
    pairs: list[DuplicatePair]
    """One for each image after the first."""
    reclaimable_bytes: int


@dataclass(frozen=True, slots=True)
class GroupPage:
    groups: list[DuplicateGroup]
    total: int
    next_cursor: str | None
    unverified: int = 0
    """The number of groups that are withheld until their content is verified."""


@dataclass(frozen=True, slots=True)
class _Entry:
    row: ImageRow
    member: GroupMember
    verified: VerifiedMember


def parse_cursor(cursor: str | None) -> SetKey:
    if cursor is None:
        return SetKey(0, 0)
    if match := _CURSOR_PATTERN.fullmatch(cursor):
        return SetKey(int(match[1]), int(match[2]))
    raise InvalidCursorError(cursor)


def load_group_page(
    connection: Connection,
    collection: Collection,
    against: Collection,
    level: DuplicateLevel,
    after: SetKey,
    limit: int,
) -> GroupPage:
    comparison_id = duplicates.find_comparison(connection, collection.id, against.id)
    if comparison_id is None:
        return GroupPage([], 0, None)
    set_page = verified_members.list_set_keys(
        connection,
        comparison_id,
        level,
        is_cross_collection=collection.id != against.id,
        after=after,
        limit=limit + 1,
    )
    keys = set_page.keys[:limit]
    next_cursor = "-".join(map(str, keys[-1])) if len(set_page.keys) > limit else None

    entries_by_key = _load_sets(connection, comparison_id, level, {key.group_id for key in keys})
    names = {collection.id: collection.name, against.id: against.name}
    groups = [_build_group(connection, entries_by_key[key], level, names) for key in keys]
    unverified_count = len(verified_members.list_unverified_group_ids(connection, comparison_id))
    stale_count = groups.count(None)
    return GroupPage(
        [group for group in groups if group],
        set_page.total_count - stale_count,
        next_cursor,
        unverified_count + stale_count,
    )


def _load_sets(
    connection: Connection, comparison_id: int, level: DuplicateLevel, group_ids: set[int]
) -> dict[SetKey, list[_Entry]]:
    members = {
        member.image_id: member
        for member in duplicates.list_members(connection, comparison_id, group_ids)
    }
    verified_by_id = verified_members.list_verified_members(connection, comparison_id, members)
    sets: dict[Hashable, list[_Entry]] = defaultdict(list)
    for row in images.get_image_rows(connection, list(members)):
        verified = verified_by_id[row.id]
        leader_id = verified.best_id if level == "variants" else verified.keeper_id
        set_id = leader_id, row.sha256 if level == "exact" else None
        sets[set_id].append(_Entry(row, members[row.id], verified))
    return {
        SetKey(entries[0].member.group_id, min(entry.row.id for entry in entries)): entries
        for entries in sets.values()
    }


def _build_group(
    connection: Connection,
    entries: Sequence[_Entry],
    level: DuplicateLevel,
    collection_names: Mapping[int, str],
) -> DuplicateGroup | None:
    """Omit the files that changed after their verification. None if no group is left."""
    files = {entry.row.id: locate_file(connection, entry.row) for entry in entries}
    ranked = sorted(entries, key=lambda entry: entry.verified.quality_rank)
    rank_by_hash = {entry.row.sha256: entry.verified.quality_rank for entry in reversed(ranked)}

    # These can change without a new verification, and order only identical files.
    def compute_sort_key(entry: _Entry) -> tuple[int, ...]:
        row, file = entry.row, files[entry.row.id]
        is_stale, is_annotated = not file.is_current, bool(row.labels or row.metadata)
        return rank_by_hash[row.sha256], is_stale, file.is_symlink, not is_annotated, row.id

    ranked.sort(key=compute_sort_key)
    if level != "variants":
        has_keeper = files[ranked[0].row.id].is_current
        ranked = [entry for entry in ranked if files[entry.row.id].is_current]
        if not has_keeper or len(ranked) < 2:
            return None
    group_images, seen_identities = [], set()
    for row in (entry.row for entry in ranked):
        identity = files[row.id].identity
        shares_file = row.in_place and identity in seen_identities
        seen_identities.add(identity)
        group_images.append(
            GroupImage(row.to_image(), collection_names[row.collection_id], shares_file)
        )
    return DuplicateGroup(
        group_images,
        [_build_pair(entry, ranked[0], level) for entry in ranked[1:]],
        compute_reclaimable_bytes([files[entry.row.id] for entry in ranked]),
    )


def _build_pair(entry: _Entry, first: _Entry, level: DuplicateLevel) -> DuplicatePair:
    if entry.row.sha256 == first.row.sha256:
        return DuplicatePair(entry.row.id, first.row.id, "identical", 1.0, mirrored=False)
    verified = entry.verified
    relation = verified.best_relation if level == "variants" else verified.keeper_relation
    member, first_member = entry.member, first.member
    orientation = compute_signed_area(member.transform) * compute_signed_area(
        first_member.transform
    )
    return DuplicatePair(
        entry.row.id,
        first.row.id,
        cast(Relation, relation),
        min(member.probability, first_member.probability),
        mirrored=orientation < 0,
    )
