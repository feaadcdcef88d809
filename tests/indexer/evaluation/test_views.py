"""Synthetic views."""

import cv2
import numpy as np
import pytest

from descriptors.decoding import open_image
from indexer.evaluation.match_protocol import CROP_VIEWS, TRANSFORMED_VIEWS
from indexer.evaluation.views import render_view
from tests.support.images import generate_image

GEOMETRIC_VIEWS = [view for view in CROP_VIEWS + TRANSFORMED_VIEWS if not view.lighting_change]


@pytest.mark.parametrize("view", GEOMETRIC_VIEWS, ids=lambda view: view.name)
def test_rendered_pixels_match_the_homography(view):
    rgb = cv2.GaussianBlur(generate_image(0)[..., [0, 0, 0]], (0, 0), 3)

    jpeg, homography = render_view(rgb, view, np.random.default_rng(0))

    with open_image(jpeg) as reader:
        rendered = reader.read_page(1, 1000).rgb
    expected = cv2.warpPerspective(
        rgb, np.linalg.inv(homography), rendered.shape[1::-1], borderMode=cv2.BORDER_REPLICATE
    )
    assert cv2.absdiff(rendered, expected).mean() < 4
    signed_area = np.linalg.det(homography) * rendered.size / rgb.size
    expected_area = -view.area_fraction if view.is_mirrored else view.area_fraction
    assert signed_area == pytest.approx(expected_area, rel=0.03)
