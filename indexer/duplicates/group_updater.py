"""Applies new links and dismissals to the stored groups of one comparison."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count

import numpy as np

from indexer.catalog import dismissals, duplicates, images, verified_members
from indexer.catalog.database import Connection
from indexer.catalog.duplicates import GroupMember
from indexer.duplicates.grouping import GroupEditor
from indexer.duplicates.links import Link

CROP_BATCH_SIZE = 1000
_SAME_CONTENT_EVIDENCE = 1e9
"""Greater than the evidence of any match."""


class GroupUpdater:
    """Created in a write transaction, which then holds the comparison's lock until it ends."""

    def __init__(self, connection: Connection, comparison_id: int) -> None:
        self._connection = connection
        self._comparison_id = comparison_id
        self._unused_ids = count(duplicates.lock_comparison(connection, comparison_id))

    def add_links(self, links: Sequence[Link]) -> None:
        """Group full copies now. Crops stay pending, so that they cannot separate full copies."""
        full_copies = [link for link in links if link.is_full_copy]
        crops = [link for link in links if not link.is_full_copy]
        self._insert_links(full_copies, is_pending=False)
        self._insert_links(crops, is_pending=True)
        self._apply_links(full_copies)

    def apply_pending_crops(self) -> bool:
        """Apply one batch of pending links. Returns False if there were none."""
        rows = duplicates.dequeue_pending_pairs(
            self._connection, self._comparison_id, CROP_BATCH_SIZE
        )
        self._apply_links([Link.from_row(row) for row in rows])
        return bool(rows)

    def apply_dismissal(self, dismissed_ids: set[int]) -> None:
        """Split each group that contains more than one image of a newly stored dismissal."""
        members_by_group = defaultdict(list)
        for member in self._load_groups_containing(dismissed_ids):
            members_by_group[member.group_id].append(member)
        for members in members_by_group.values():
            member_ids = {member.image_id for member in members}
            if len(member_ids & dismissed_ids) > 1:
                with self._edit_groups(members, member_ids) as editor:
                    editor.split_group(self._load_split_links(member_ids))

    def undo_dismissal(self, dismissed_ids: set[int]) -> None:
        """Merge the groups that a deleted dismissal kept apart."""
        connection, comparison_id = self._connection, self._comparison_id
        collection_ids = duplicates.get_collection_ids(connection, comparison_id)
        rows = images.get_image_rows(connection, list(dismissed_ids))
        image_ids = {row.id for row in rows if row.collection_id in collection_ids}
        # The image that linked them may have been deleted, so the next job searches again.
        duplicates.unmark_compared(connection, comparison_id, image_ids)
        image_ids |= {member.image_id for member in self._load_groups_containing(image_ids)}
        links = self._load_links_among(image_ids)
        self._apply_links([link for link in links if link.query_id != link.candidate_id])

    def _insert_links(self, links: Sequence[Link], *, is_pending: bool) -> None:
        rows = [link.to_row() for link in links]
        duplicates.insert_pairs(self._connection, self._comparison_id, rows, is_pending=is_pending)

    def _apply_links(self, links: Sequence[Link]) -> None:
        linked_ids = {*(link.query_id, link.candidate_id) for link in links}
        members = self._load_groups_containing(linked_ids)
        image_ids = linked_ids | {member.image_id for member in members}
        with self._edit_groups(members, image_ids) as editor:
            editor.apply_links(links)

    @contextmanager
    def _edit_groups(
        self, members: Sequence[GroupMember], image_ids: set[int]
    ) -> Iterator[GroupEditor]:
        """Yield an editor that has the dismissals of `image_ids`, then save its changes."""
        connection, comparison_id = self._connection, self._comparison_id
        dismissal_ids = dismissals.get_dismissal_ids(connection, image_ids)
        editor = GroupEditor(members, dismissal_ids, self._unused_ids)
        yield editor
        if editor.changed_members:
            duplicates.save_members(connection, comparison_id, editor.changed_members.values())
            duplicates.set_next_group_id(connection, comparison_id, next(self._unused_ids))

    def _load_groups_containing(self, image_ids: set[int]) -> list[GroupMember]:
        group_ids = duplicates.find_group_ids(self._connection, self._comparison_id, image_ids)
        return duplicates.list_members(self._connection, self._comparison_id, group_ids)

    def _load_split_links(self, image_ids: set[int]) -> Iterator[Link]:
        """Rank the links between images of equal content above those between variants."""
        verified = verified_members.list_verified_members(
            self._connection, self._comparison_id, image_ids
        )
        keeper_ids = {image_id: member.keeper_id for image_id, member in verified.items()}
        for link in self._load_links_among(image_ids):
            keeper_id = keeper_ids.get(link.query_id)
            if keeper_id and keeper_id == keeper_ids.get(link.candidate_id):
                yield replace(link, coverage=1.0, evidence=link.evidence + _SAME_CONTENT_EVIDENCE)
            else:
                yield link
        for image_id, keeper_id in keeper_ids.items():
            if keeper_id in image_ids:
                yield Link(image_id, keeper_id, "copy", 1.0, 1.0, _SAME_CONTENT_EVIDENCE, np.eye(3))

    def _load_links_among(self, image_ids: set[int]) -> Iterator[Link]:
        # Identical files have stored links only to the first of them, which may have been deleted.
        first_id_by_hash: dict[str, int] = {}
        for image in images.get_image_rows(self._connection, sorted(image_ids)):
            first_id = first_id_by_hash.setdefault(image.sha256, image.id)
            yield Link.from_identical_files(image.id, first_id)
        for row in duplicates.list_pairs_among(self._connection, self._comparison_id, image_ids):
            yield Link.from_row(row)
