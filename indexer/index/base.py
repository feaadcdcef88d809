"""The protocol that every index implements."""

from collections.abc import Callable, Sequence
from typing import Protocol, Self

from indexer.index.id_map import IdMap, NamedArrays
from indexer.models import PageDescriptor

type DescriptorSampler = Callable[[int], Sequence[PageDescriptor]]
"""Returns the stored descriptors of up to the given number of pages."""


class Index(Protocol):
    """A cache of one config's descriptors. One thread writes to it while others search it."""

    @property
    def id_map(self) -> IdMap: ...

    def apply_changes(
        self, removed_image_ids: Sequence[int], added: Sequence[PageDescriptor]
    ) -> None:
        """Delete all pages of `removed_image_ids`, ignoring unknown ids, then insert `added`."""

    @property
    def needs_rebuild(self) -> bool:
        """Whether many rows are deleted, or the index has outgrown its quantizer."""

    def create_replacement(self, sample_descriptors: DescriptorSampler) -> Self:
        """Return an empty index, to be filled from the catalog while this one serves searches.

        This may train a quantizer, which is slow.
        """

    def to_arrays(self) -> NamedArrays:
        """Return the state for a snapshot. The keys are part of the snapshot format."""

    def restore_arrays(self, arrays: NamedArrays) -> None:
        """Load the result of `to_arrays` into this empty index, without copying it."""
