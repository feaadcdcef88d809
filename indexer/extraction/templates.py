"""Decodes templates. These functions run in a pool process."""

import cv2

from descriptors.decoding import Page
from descriptors.extractor import DescriptorConfig
from descriptors.keypoints import Keypoints
from indexer.extraction.decoding import open_budgeted_image
from indexer.models import ImageSource

TEMPLATE_SIDE = 768


def render_template_png(source: ImageSource) -> bytes:
    bgr = cv2.cvtColor(_read_first_page(source).rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".png", bgr)[1].tobytes()


def extract_template(png: bytes, config: DescriptorConfig) -> tuple[Page, Keypoints]:
    page = _read_first_page(png)
    return page, config.extract_features(page, is_query=False)


def _read_first_page(source: ImageSource) -> Page:
    with open_budgeted_image(source) as reader:
        return reader.read_page(1, TEMPLATE_SIDE)
