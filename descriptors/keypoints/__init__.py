"""Keypoints with invariant local descriptors, for finding copies and crops of an image."""

import copy
import struct

from descriptors.decoding import Page, downscale_image
from descriptors.extractor import Extractor, IndexKind
from descriptors.keypoints import differential, steered
from descriptors.keypoints.differential import DifferentialParams
from descriptors.keypoints.keypoint_set import Keypoints
from descriptors.keypoints.steered import SteeredParams

__all__ = [
    "EXTRACTOR",
    "PRESETS",
    "VERSION",
    "DifferentialParams",
    "KeypointParams",
    "Keypoints",
    "SteeredParams",
    "compute_input_side",
    "extract_keypoints",
]

VERSION = 1
"""Incremented when new descriptors are not comparable with stored ones."""

KeypointParams = SteeredParams | DifferentialParams
PRESETS: frozendict[str, KeypointParams] = frozendict(
    steered=SteeredParams(), differential=DifferentialParams()
)


def compute_input_side(width: int, height: int, params: KeypointParams, *, is_query: bool) -> int:
    """Return the longer side at which an image of full size `width` x `height` is analyzed."""
    if params.kind == "differential":
        return differential.compute_input_side(width, height, params)
    return steered.compute_input_side(width, height, params, is_query=is_query)


def extract_keypoints(page: Page, params: KeypointParams, *, is_query: bool) -> Keypoints:
    """Detect and describe keypoints. A page decoded above the input side is downscaled first."""
    side = compute_input_side(page.width, page.height, params, is_query=is_query)
    page = copy.replace(page, rgb=downscale_image(page.rgb, side))
    if params.kind == "differential":
        return differential.extract_keypoints(page, params, is_query=is_query)
    return steered.extract_keypoints(page, params, is_query=is_query)


class KeypointExtractor(Extractor[KeypointParams, Keypoints]):
    name = "invariants"
    id_prefix = "points"
    version = VERSION
    index_kind = IndexKind.KEYPOINT
    params_type = KeypointParams
    presets = PRESETS
    default_params = PRESETS["steered"]

    def compute_input_side(
        self, width: int, height: int, params: KeypointParams, *, is_query: bool
    ) -> int:
        return compute_input_side(width, height, params, is_query=is_query)

    def extract_features(self, page: Page, params: KeypointParams, *, is_query: bool) -> Keypoints:
        return extract_keypoints(page, params, is_query=is_query)

    def serialize_features(self, features: Keypoints) -> bytes:
        return features.to_bytes()

    def deserialize_features(self, data: bytes, params: KeypointParams) -> Keypoints:
        try:
            return Keypoints.from_bytes(data)
        except struct.error as error:
            raise ValueError(f"stored keypoints of {len(data)} bytes have no header") from error


EXTRACTOR = KeypointExtractor()
