"""Builds duplicate groups from links, and splits them after a dismissal.

Each group has a coordinate frame, and each member has a transform into it. The relation between
any two members can therefore be computed after the members that linked them have been deleted.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from indexer.catalog.duplicates import GroupMember
from indexer.duplicates.links import (
    DOMINANT_COVERAGE,
    Affine,
    Link,
    compute_overlaps,
    compute_signed_area,
)

MAX_REPRESENTATIVES = 6
MIN_MEMBER_OVERLAP = 0.1
"""Members that overlap less are different images that are adjacent in a collage."""
MAX_MERGE_TARGETS = 8


@dataclass(slots=True)
class _Group:
    members: list[GroupMember] = field(default_factory=list)
    dismissal_ids: set[str] = field(default_factory=set)
    representatives: list[GroupMember] = field(default_factory=list)
    """The members with the largest area, one per copy set. They bound the cost of a merge."""

    def select_representatives(self, candidates: Iterable[GroupMember]) -> None:
        by_area = sorted(candidates, key=lambda member: -abs(compute_signed_area(member.transform)))
        largest_by_copy_set: dict[int, GroupMember] = {}
        for member in by_area:
            largest_by_copy_set.setdefault(member.copy_set_id, member)
        self.representatives = list(largest_by_copy_set.values())[:MAX_REPRESENTATIVES]


class GroupEditor:
    """Merges or splits groups in memory, and collects the results in `changed_members`.

    `members` must contain every member of each of its groups. `dismissal_ids` maps an image id to
    the dismissals that contain the image; two images of one dismissal are never grouped.
    `unused_ids` yields ids for new groups and copy sets.
    """

    def __init__(
        self,
        members: Iterable[GroupMember],
        dismissal_ids: Mapping[int, set[str]],
        unused_ids: Iterator[int],
    ) -> None:
        self._members = {member.image_id: member for member in members}
        self._dismissal_ids = dismissal_ids
        self._unused_ids = unused_ids
        self._groups: dict[int, _Group] = {}
        self.changed_members: dict[int, GroupMember] = {}
        for member in self._members.values():
            self._add_to_group(member)
        for group in self._groups.values():
            group.select_representatives(group.members)

    def apply_links(self, links: Iterable[Link]) -> None:
        """Merge groups along `links`, strongest first, except where that chains distinct images."""
        for link in _sort_by_strength(links):
            query = self._get_or_create_member(link.query_id)
            candidate = self._get_or_create_member(link.candidate_id)
            query_group_size = len(self._groups[query.group_id].members)
            if query_group_size > len(self._groups[candidate.group_id].members):
                self._apply_link(link, candidate, query, np.linalg.inv(link.affine))
            else:
                self._apply_link(link, query, candidate, link.affine)

    def split_group(self, links: Iterable[Link]) -> None:
        """Split the only loaded group by its dismissals. Each member follows its strongest link."""
        (original_group_id,) = self._groups
        self._groups = {}
        for member in self._members.values():
            member.group_id = next(self._unused_ids)
            self._add_to_group(member)
        for link in _sort_by_strength(links):
            query, candidate = self._members[link.query_id], self._members[link.candidate_id]
            self._merge_unless_dismissed(query, candidate)

        # Some members were connected only through an image that has since been deleted.
        first_members = [group.members[0] for group in self._groups.values()]
        targets = first_members[:MAX_MERGE_TARGETS]
        for source in first_members:
            for target in sorted(targets, key=lambda t: t.copy_set_id != source.copy_set_id):
                self._merge_unless_dismissed(source, target)

        # Listings are ordered by group id, so the largest part keeps its position.
        for member in max((group.members for group in self._groups.values()), key=len):
            member.group_id = original_group_id
        self.changed_members = self._members

    def _get_or_create_member(self, image_id: int) -> GroupMember:
        if image_id not in self._members:
            new_id = next(self._unused_ids)
            member = GroupMember(image_id, group_id=new_id, copy_set_id=new_id, transform=np.eye(3))
            self._members[image_id] = member
            self._add_to_group(member).representatives = [member]
        return self._members[image_id]

    def _add_to_group(self, member: GroupMember) -> _Group:
        group = self._groups.setdefault(member.group_id, _Group())
        group.members.append(member)
        group.dismissal_ids.update(self._dismissal_ids.get(member.image_id, ()))
        return group

    def _apply_link(
        self, link: Link, source: GroupMember, target: GroupMember, affine: Affine
    ) -> None:
        """Merge the group of `source` into that of `target`. `affine` maps source to target."""
        source_group = self._groups[source.group_id]
        target_group = self._groups[target.group_id]
        if source_group is not target_group:
            frame_transform = target.transform @ affine @ np.linalg.inv(source.transform)
            if not source_group.dismissal_ids.isdisjoint(target_group.dismissal_ids):
                return
            if not (
                link.is_full_copy or self._is_single_image(link, source, target, frame_transform)
            ):
                return
            for member in source_group.members:
                member.transform = frame_transform @ member.transform
                member.probability = min(member.probability, link.probability)
                self.changed_members[member.image_id] = member
            self.changed_members[target.image_id] = target
            self._merge_groups(source_group, target_group)

        source_set_id = source.copy_set_id
        if link.is_full_copy and source_set_id != target.copy_set_id:
            for member in source_group.members:
                if member.copy_set_id == source_set_id:
                    member.copy_set_id = target.copy_set_id
                    self.changed_members[member.image_id] = member
        target_group.select_representatives(
            target_group.representatives + source_group.representatives
        )

    def _is_single_image(
        self, link: Link, source: GroupMember, target: GroupMember, frame_transform: Affine
    ) -> bool:
        """Return whether two groups that a crop links would still depict a single image."""
        if link.coverage < DOMINANT_COVERAGE:
            source_area = abs(compute_signed_area(frame_transform @ source.transform))
            target_area = abs(compute_signed_area(target.transform))
            crop = source if source_area < target_area else target
            # Two images that contain the same element may have nothing else in common.
            if crop.copy_set_id != self._groups[crop.group_id].representatives[0].copy_set_id:
                return False
        pairs = product(
            self._groups[source.group_id].representatives,
            self._groups[target.group_id].representatives,
        )
        return all(
            max(compute_overlaps(frame_transform @ a.transform, b.transform)) >= MIN_MEMBER_OVERLAP
            for a, b in pairs
        )

    def _merge_unless_dismissed(self, first: GroupMember, second: GroupMember) -> None:
        groups = self._groups[first.group_id], self._groups[second.group_id]
        smaller, larger = sorted(groups, key=lambda group: len(group.members))
        if smaller is not larger and smaller.dismissal_ids.isdisjoint(larger.dismissal_ids):
            self._merge_groups(smaller, larger)

    def _merge_groups(self, source: _Group, target: _Group) -> None:
        del self._groups[source.members[0].group_id]
        for member in source.members:
            member.group_id = target.members[0].group_id
        target.members += source.members
        target.dismissal_ids |= source.dismissal_ids


def _sort_by_strength(links: Iterable[Link]) -> list[Link]:
    return sorted(links, key=lambda link: link.strength, reverse=True)
