"""Maps an index's dense row ids to pages, and filters rows by search scope."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from indexer.models import PageRef

type NamedArrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True, slots=True)
class Scope:
    """The images that a search may return."""

    included_ids: NDArray[np.int64] | None = None
    """Image ids, or None for all images."""
    excluded_ids: tuple[int, ...] = ()


ALL_IMAGES = Scope()


@dataclass(frozen=True, slots=True)
class IdMap:
    """Assigns each page a dense row id, and records which rows are not deleted.

    It is immutable. A search takes the current map and ignores rows beyond its length, so it sees
    each write completely or not at all.
    """

    image_ids: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    pages: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))
    is_live: NDArray[np.bool_] = field(default_factory=lambda: np.empty(0, np.bool_))

    def __len__(self) -> int:
        return len(self.is_live)

    def get_ref(self, row_id: int) -> PageRef:
        return PageRef(int(self.image_ids[row_id]), int(self.pages[row_id]))

    def with_changes(
        self, removed_image_ids: Sequence[int], added_refs: Sequence[PageRef]
    ) -> IdMap:
        """Return a copy with all pages of `removed_image_ids` deleted and `added_refs` appended."""
        added = np.array(added_refs, np.int64).reshape(-1, 2)
        is_live = self.compute_mask(Scope(excluded_ids=tuple(removed_image_ids)))
        return IdMap(
            np.concatenate([self.image_ids, added[:, 0]]),
            np.concatenate([self.pages, added[:, 1].astype(np.int32)]),
            np.concatenate([is_live, np.ones(len(added), bool)]),
        )

    def compute_mask(self, scope: Scope) -> NDArray[np.bool_]:
        """Flag the rows that are live and in `scope`. The caller must not modify the result."""
        mask = self.is_live
        if scope.included_ids is not None:
            mask = mask & np.isin(self.image_ids, scope.included_ids)
        if scope.excluded_ids:
            mask = mask & np.isin(self.image_ids, scope.excluded_ids, invert=True)
        return mask

    @property
    def needs_compaction(self) -> bool:
        """Whether enough rows are deleted to justify a rebuild."""
        deleted_count = len(self) - int(np.count_nonzero(self.is_live))
        return deleted_count > max(256, len(self) // 4)

    def to_arrays(self) -> NamedArrays:
        return {"image_ids": self.image_ids, "pages": self.pages, "alive": self.is_live}

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> Self:
        return cls(arrays["image_ids"], arrays["pages"], arrays["alive"])
