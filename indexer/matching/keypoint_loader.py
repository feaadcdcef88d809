"""Loads the stored keypoints of candidate pages from the catalog."""

from collections.abc import Callable, Mapping, Sequence

from descriptors.extractor import DescriptorConfig
from descriptors.keypoints import Keypoints
from indexer.catalog.database import Catalog
from indexer.catalog.stored_descriptors import get_page_descriptors
from indexer.index.deserialization import deserialize_intact
from indexer.models import PageRef

type KeypointLoader = Callable[[Sequence[PageRef]], Mapping[PageRef, Keypoints]]
"""Returns the stored keypoints of the given pages. Deleted and damaged pages are omitted."""


def load_keypoints(
    catalog: Catalog, config: DescriptorConfig, refs: Sequence[PageRef]
) -> dict[PageRef, Keypoints]:
    """A `KeypointLoader` once `catalog` and `config` are bound."""
    with catalog.read() as connection:
        serialized = get_page_descriptors(connection, config.descriptor_id, refs)
    return deserialize_intact(config, serialized.items())
