"""An in-memory collection, for tests of the keypoint index and of matching."""

import cv2
import numpy as np

from descriptors.decoding import Page
from descriptors.keypoints import PRESETS, Keypoints, extract_keypoints
from indexer.index.keypoints import KeypointIndex
from indexer.matching.matcher import find_matches
from indexer.models import PageDescriptor, PageRef

STEERED = PRESETS["steered"]


def extract_from_rgb(rgb, params=STEERED, *, is_query=False):
    page = Page(np.ascontiguousarray(rgb), rgb.shape[1], rgb.shape[0])
    return extract_keypoints(page, params, is_query=is_query)


def create_entry(image_id, rgb, params=STEERED):
    return PageDescriptor(PageRef(image_id, 1), extract_from_rgb(rgb, params).to_bytes())


def resize_image(rgb, scale):
    return cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def recompress_image(rgb, quality):
    _, jpeg = cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return cv2.imdecode(jpeg, cv2.IMREAD_COLOR)


class InMemoryCollection:
    """An image's id is its index in `images`."""

    def __init__(self, images, params=STEERED):
        self.params = params
        self.entries = [create_entry(image_id, rgb, params) for image_id, rgb in enumerate(images)]
        self.index = KeypointIndex(params)
        self.index.apply_changes([], self.entries)

    def load_keypoints(self, refs):
        return {ref: Keypoints.from_bytes(self.entries[ref.image_id].data) for ref in refs}

    def find_matches(self, rgb, **options):
        query = extract_from_rgb(rgb, self.params, is_query=True)
        return find_matches(query, self.index, self.load_keypoints, **options)

    def find_image_ids(self, rgb, **options):
        return [hit.ref.image_id for hit in self.find_matches(rgb, **options).hits]
