"""Creates the index that a descriptor config's index kind calls for."""

from descriptors.extractor import DescriptorConfig, IndexKind
from indexer.index.base import Index
from indexer.index.keypoints import KeypointIndex
from indexer.index.vectors import CosineIndex, LsIndex


def create_index(config: DescriptorConfig) -> Index:
    match config.index_kind:
        case IndexKind.LS:
            return LsIndex(config.dimensions)
        case IndexKind.COSINE:
            return CosineIndex(config.dimensions)
        case IndexKind.KEYPOINT:
            return KeypointIndex(config.params)
