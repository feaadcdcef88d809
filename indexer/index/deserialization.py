"""Deserializes stored descriptors, so that a damaged one affects only its own page."""

import logging
from collections.abc import Iterable
from typing import Any

from descriptors.extractor import DescriptorConfig
from indexer.models import PageRef

logger = logging.getLogger(__name__)


def deserialize_intact(
    config: DescriptorConfig, descriptors: Iterable[tuple[PageRef, bytes]]
) -> dict[PageRef, Any]:
    """Return the features of each page. A damaged descriptor is logged and omitted."""
    features = {}
    for ref, data in descriptors:
        try:
            features[ref] = config.deserialize_features(data)
        except ValueError as error:
            logger.error(
                "the %s descriptor of image %d, page %d, is damaged and is skipped (%s); "
                "run `pictrace check`",
                config.name,
                *ref,
                error,
            )
    return features
