"""Checks that the keypoints of two collections can be compared.

The errors name no collection, because a job's `detail` is visible to an access key that is
restricted to the job's own collection.
"""

from indexer.catalog.collections import Collection
from indexer.errors import ConflictError


class ReextractionPendingError(ConflictError):
    def __init__(self) -> None:
        detail = "The images' keypoints are being extracted again. Retry when that job is done."
        super().__init__("being_described", detail)


def require_comparable(collection: Collection, against: Collection) -> None:
    config = collection.settings.keypoint_config
    if config != against.settings.keypoint_config:
        detail = (
            "The two collections have different keypoint parameters and cannot be compared. "
            f"Give both the same `{config.name}` setting."
        )
        raise ConflictError("different_recipes", detail)
    if any(config.descriptor_id not in side.signature.split() for side in (collection, against)):
        raise ReextractionPendingError
