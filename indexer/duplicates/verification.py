"""Verifies the groups that have changed, and stores the results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched

from indexer.catalog import duplicates, images, verified_members
from indexer.catalog.collections import Collection
from indexer.catalog.database import Catalog, Connection
from indexer.catalog.verified_members import VerifiedMember
from indexer.duplicates.partition import GroupPartitioner, GroupSnapshot
from indexer.extraction.originals import OriginalReader
from indexer.matching.keypoint_loader import load_keypoints
from indexer.runtime.process_pool import ProcessPool

_GROUPS_PER_THREAD = 16

type _Result = tuple[GroupSnapshot, list[VerifiedMember]]


@dataclass(frozen=True, slots=True)
class GroupVerifier:
    """Safe to run concurrently with any other writer, including another verifier."""

    catalog: Catalog
    pool: ProcessPool
    original_reader: OriginalReader

    def verify_groups(
        self,
        collection: Collection,
        comparison_id: int,
        check_interruption: Callable[[], None],
        *,
        include_unreadable: bool = False,
    ) -> None:
        """`check_interruption` may raise. The groups that were finished by then are stored."""
        with self.catalog.read() as connection:
            group_ids = verified_members.list_unverified_group_ids(
                connection, comparison_id, include_unreadable=include_unreadable
            )
        keypoint_loader = partial(load_keypoints, self.catalog, collection.settings.keypoint_config)

        def verify_group(group_id: int) -> _Result:
            check_interruption()
            with self.catalog.open_snapshot() as connection:
                group = _load_group(connection, comparison_id, group_id)
            partitioner = GroupPartitioner(
                group, self.pool, self.original_reader, keypoint_loader, check_interruption
            )
            return group, partitioner.partition_group() if group.members else []

        for batch in batched(group_ids, _GROUPS_PER_THREAD * self.pool.size, strict=False):
            results = list(self.pool.map_concurrently(verify_group, batch))
            self._save_results(
                comparison_id, [result for result in results if not isinstance(result, Exception)]
            )
            for result in results:
                if isinstance(result, Exception):
                    raise result

    def _save_results(self, comparison_id: int, results: Sequence[_Result]) -> None:
        """Skip a group whose members or files changed meanwhile. It remains unverified."""
        if not results:
            return
        with self.catalog.write() as connection:
            if not duplicates.try_lock_comparison(connection, comparison_id):
                return
            for group, verified in results:
                members = duplicates.list_members(connection, comparison_id, [group.group_id])
                hashes = duplicates.lock_image_hashes(connection, [m.image_id for m in members])
                if verified and hashes == {row.id: row.sha256 for row in group.images.values()}:
                    verified_members.replace_verified_members(connection, comparison_id, verified)


def _load_group(connection: Connection, comparison_id: int, group_id: int) -> GroupSnapshot:
    members = {
        member.image_id: member
        for member in duplicates.list_members(connection, comparison_id, [group_id])
    }
    return GroupSnapshot(
        group_id,
        members,
        {row.id: row for row in images.get_image_rows(connection, list(members))},
        verified_members.list_verified_members(connection, comparison_id, members),
    )
