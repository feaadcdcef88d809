"""Partitions one group into sets of equal content, each led by the image to keep.

Equal content is not transitive: two invoices can both match one thumbnail. So each member is
compared with its keeper directly.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
from numpy.typing import NDArray

from indexer.catalog.duplicates import GroupMember
from indexer.catalog.images import ImageRow
from indexer.catalog.verified_members import VerifiedMember
from indexer.duplicates import quality
from indexer.duplicates.inspection import Inspection, inspect_file
from indexer.duplicates.links import Affine, classify_relation, is_redundant
from indexer.duplicates.shortlist import KeeperShortlist
from indexer.extraction.originals import OriginalReader
from indexer.matching.content.verdict import (
    UNREADABLE_ERRORS,
    MatchedPage,
    open_stored_page,
    verify_content,
)
from indexer.matching.keypoint_loader import KeypointLoader
from indexer.matching.matcher import match_pair
from indexer.matching.relations import Relation
from indexer.models import PageRef
from indexer.runtime.process_pool import ProcessPool


@dataclass(frozen=True, slots=True)
class GroupSnapshot:
    """One group in one catalog snapshot. The mappings are by image id."""

    group_id: int
    members: Mapping[int, GroupMember]
    images: Mapping[int, ImageRow]
    previous: Mapping[int, VerifiedMember]
    """The earlier verification of the members that have one."""


@dataclass(frozen=True, slots=True)
class _PairResult:
    relation: Relation
    is_same_content: bool = False
    is_unreadable: bool = False


@dataclass(frozen=True, slots=True)
class GroupPartitioner:
    """`check_interruption` is called before each file is read, and may raise."""

    group: GroupSnapshot
    pool: ProcessPool
    original_reader: OriginalReader
    load_keypoints: KeypointLoader
    check_interruption: Callable[[], None]

    def partition_group(self) -> list[VerifiedMember]:
        images_by_hash = defaultdict(list)
        for image in sorted(self.group.images.values(), key=_compute_tie_key):
            images_by_hash[image.sha256].append(image)
        # The first readable one of identical files represents them.
        inspections: dict[int, Inspection | None] = {}
        for identical_images in images_by_hash.values():
            image, inspection = identical_images[0], None
            if len(images_by_hash) > 1:
                image, inspection = self._inspect_first_readable(identical_images)
            inspections[image.id] = inspection

        verified: list[VerifiedMember] = []
        for representative in self._verify_representatives(inspections):
            identical_images = images_by_hash[self.group.images[representative.image_id].sha256]
            other_ids = [
                image.id for image in identical_images if image.id != representative.image_id
            ]
            for image_id in representative.image_id, *other_ids:
                verified.append(
                    replace(representative, image_id=image_id, quality_rank=len(verified))
                )
        return verified

    def _inspect_first_readable(
        self, identical_images: Sequence[ImageRow]
    ) -> tuple[ImageRow, Inspection | None]:
        for image in identical_images:
            if (previous := self.group.previous.get(image.id)) and previous.quality:
                return image, Inspection.from_json(previous.quality)
            self.check_interruption()
            try:
                with open_stored_page(self.original_reader, image) as source:
                    return image, self.pool.run_function(inspect_file, source, image.file_size)
            except UNREADABLE_ERRORS:
                continue
        return identical_images[0], None

    def _verify_representatives(
        self, inspections: Mapping[int, Inspection | None]
    ) -> list[VerifiedMember]:
        ranked_ids = self._rank_images(inspections)
        best_id = ranked_ids[0]
        shortlist = KeeperShortlist(partial(self._load_thumbnail, best_id))
        keeper_ids: list[int] = []
        verified = []
        for image_id in ranked_ids:
            inspection = inspections[image_id]
            member = VerifiedMember(
                image_id=image_id,
                group_id=self.group.group_id,
                quality_rank=0,
                quality=inspection.to_json() if inspection else None,
                keeper_id=image_id,
                keeper_relation="identical",
                best_id=image_id,
                best_relation="identical",
                is_unreadable=inspection is None and len(inspections) > 1,
            )
            if not (inspection and inspection.has_unread_frames):
                if image_id != best_id:
                    member = self._assign_keeper(member, best_id, keeper_ids, shortlist)
                if member.keeper_id == image_id and inspection:
                    keeper_ids.append(image_id)
            verified.append(member)
        return verified

    def _rank_images(self, inspections: Mapping[int, Inspection | None]) -> list[int]:
        """Order readable still images by quality, then unreadable ones, then animations."""
        qualities = {
            image_id: inspection.quality
            for image_id, inspection in inspections.items()
            if inspection and not inspection.has_unread_frames
        }
        still_ids = list(qualities)
        ranked_indexes = quality.rank_by_quality(
            [
                quality.PlacedImage(qualities[image_id], self._get_pixel_transform(image_id))
                for image_id in still_ids
            ]
        )
        other_ids = [image_id for image_id in inspections if image_id not in qualities]
        other_ids.sort(key=lambda image_id: inspections[image_id] is not None)
        return [still_ids[index] for index in ranked_indexes] + other_ids

    def _assign_keeper(
        self,
        member: VerifiedMember,
        best_id: int,
        keeper_ids: Sequence[int],
        shortlist: KeeperShortlist,
    ) -> VerifiedMember:
        image_id = member.image_id
        best_result = self._get_pair_result(image_id, best_id, needs_relation=True)
        member = replace(member, best_id=best_id, best_relation=best_result.relation)
        if best_result.is_same_content:
            return replace(member, keeper_id=best_id, keeper_relation=best_result.relation)
        if member.is_unreadable:
            return member
        is_unreadable = best_result.is_unreadable
        for keeper_id in shortlist.select_keepers(image_id, keeper_ids[1:]):
            result = self._get_pair_result(image_id, keeper_id, needs_relation=False)
            if result.is_same_content:
                return replace(member, keeper_id=keeper_id, keeper_relation=result.relation)
            is_unreadable |= result.is_unreadable
        return replace(member, is_unreadable=is_unreadable)

    def _get_pair_result(
        self, image_id: int, keeper_id: int, *, needs_relation: bool
    ) -> _PairResult:
        """Reuse the previous verification if it covers this pair, and otherwise compare."""
        previous, keeper = map(self.group.previous.get, (image_id, keeper_id))
        # A keeper whose file was replaced has no previous verification.
        if previous and keeper and not (previous.is_unreadable or keeper.is_unreadable):
            if previous.keeper_id == keeper_id:
                return _PairResult(cast(Relation, previous.keeper_relation), is_same_content=True)
            if previous.best_id == keeper_id:
                return _PairResult(cast(Relation, previous.best_relation))
            were_distinct = (
                previous.best_id == keeper.best_id
                and previous.keeper_id == image_id
                and keeper.keeper_id == keeper_id
            )
            if were_distinct and not needs_relation:
                return _PairResult("edited")
        return self._compare_images(self.group.images[image_id], self.group.images[keeper_id])

    def _compare_images(self, image: ImageRow, keeper: ImageRow) -> _PairResult:
        if image.pages != keeper.pages:
            return _PairResult("shared_part")
        for page in range(1, image.pages + 1):
            self.check_interruption()
            result = self._compare_pages(image, keeper, page)
            if not result.is_same_content:
                break
            if image.pages > 1 and result.relation != "copy":
                return _PairResult(result.relation)
        return result

    def _compare_pages(self, image: ImageRow, keeper: ImageRow, page: int) -> _PairResult:
        refs = PageRef(image.id, page), PageRef(keeper.id, page)
        keypoints_by_ref = self.load_keypoints(refs)
        if len(keypoints_by_ref) < len(refs):
            return _PairResult("same_frame", is_unreadable=True)
        query, stored = (
            MatchedPage(
                keypoints_by_ref[ref], partial(open_stored_page, self.original_reader, row, page)
            )
            for ref, row in zip(refs, (image, keeper), strict=True)
        )
        match = match_pair(query.keypoints, stored.keypoints)
        if match is None:
            # The two are connected through other members only.
            members = self.group.members
            relation = classify_relation(members[image.id].transform, members[keeper.id].transform)
            return _PairResult("edited" if relation == "copy" else relation)
        verdict = verify_content(self.pool, match, query, stored, detect_caption_bars=True)
        relation = verdict.match.relation
        return _PairResult(
            relation,
            # Nothing shows which of an image and its negative is the original.
            is_same_content=verdict.is_same_content
            and not verdict.match.inverted
            and is_redundant(query.keypoints, stored.keypoints, verdict.match),
            is_unreadable=verdict.match.differences is None and relation != "same_scene",
        )

    def _get_pixel_transform(self, image_id: int) -> NDArray[np.float64]:
        """Return the transform from the image's pixels to the group's frame."""
        image = self.group.images[image_id]
        x, y = 1 / image.width, 1 / image.height
        to_unit_square = np.array([[x, 0, x / 2], [0, y, y / 2], [0, 0, 1]])
        return np.asarray(self.group.members[image_id].transform @ to_unit_square, np.float64)

    def _load_thumbnail(self, best_id: int, image_id: int) -> tuple[NDArray[np.uint8], Affine]:
        ref, members = PageRef(image_id, 1), self.group.members
        keypoints = self.load_keypoints([ref]).get(ref)
        thumbnail = np.zeros((1, 1), np.uint8) if keypoints is None else keypoints.thumbnail
        return thumbnail, np.linalg.solve(members[best_id].transform, members[image_id].transform)


def _compute_tie_key(image: ImageRow) -> tuple[bool, int]:
    """Among images of equal quality, an annotated one is kept, and then the oldest."""
    return not (image.labels or image.metadata), image.id
