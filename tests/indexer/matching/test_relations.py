"""The relation that `match_pair` reports for each kind of edit or second shot."""

import cv2
import numpy as np
import pytest

from indexer.matching.matcher import match_pair
from tests.support.images import generate_image, load_photograph
from tests.support.matching import extract_from_rgb, recompress_image, resize_image

ORIGINAL = load_photograph("coffee")
CORNERS = np.float32([[0, 0], [600, 0], [600, 400], [0, 400]])


def match_images(query, candidate=ORIGINAL):
    return match_pair(extract_from_rgb(query, is_query=True), extract_from_rgb(candidate))


def rotate_original(degrees):
    return cv2.warpAffine(ORIGINAL, cv2.getRotationMatrix2D((299.5, 199.5), degrees, 1), (600, 400))


def overlay_object(x):
    rgb = ORIGINAL.copy()
    rgb[120:280, x : x + 130] = generate_image(0, 130, 160)
    return rgb


def simulate_print(corners):
    """Return the original warped onto a background at `corners`, and that homography."""
    homography = cv2.getPerspectiveTransform(CORNERS, np.float32(corners))
    scene = generate_image(1, 800, 600) // 4 + 190
    cv2.warpPerspective(ORIGINAL, homography, (800, 600), scene, borderMode=cv2.BORDER_TRANSPARENT)
    return recompress_image(scene, 80), homography


EDITS = {
    "downscaled": (resize_image(ORIGINAL, 0.5), "copy"),
    "other aspect ratio": (cv2.resize(ORIGINAL, (480, 400), interpolation=cv2.INTER_AREA), "copy"),
    "stretched": (cv2.resize(ORIGINAL, (300, 480), interpolation=cv2.INTER_AREA), "copy"),
    "recompressed": (recompress_image(ORIGINAL, 15), "copy"),
    "brightened": (cv2.convertScaleAbs(ORIGINAL, alpha=1.2, beta=15), "copy"),
    "overlay": (overlay_object(40), "copy"),
    "mirrored": (ORIGINAL[:, ::-1], "copy"),
    "rotated 90 degrees": (np.rot90(ORIGINAL), "copy"),
    "rotated 7 degrees": (rotate_original(7), "copy"),
    "cropped on two sides": (ORIGINAL[20:, :560], "part_of"),
    "cropped on all sides": (ORIGINAL[40:360, 60:540], "part_of"),
    "cropped and downscaled": (resize_image(ORIGINAL[60:340, 100:460], 0.6), "part_of"),
    "collage": (np.hstack([ORIGINAL, generate_image(2, 400, 400)]), "contains"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_edit_has_expected_relation(edit):
    edited, expected_relation = EDITS[edit]

    match = match_images(edited)

    assert (match.relation, match.mirrored) == (expected_relation, edit == "mirrored")


def test_overlapping_crops_are_shared_part():
    match = match_images(ORIGINAL[:, :400], ORIGINAL[:, 200:])

    assert match.relation == "shared_part"
    assert (match.query_overlap, match.image_overlap) == pytest.approx((0.5, 0.5), abs=0.01)


def test_object_motion_is_same_scene():
    assert match_images(overlay_object(200), overlay_object(260)).relation == "same_scene"


def test_camera_motion_is_same_scene():
    moved_corners = CORNERS + np.float32([[-14, 6], [-8, 10], [-9, 7], [-17, 9]])
    homography = cv2.getPerspectiveTransform(CORNERS, moved_corners)
    query = cv2.warpPerspective(ORIGINAL, homography, (600, 400), borderMode=cv2.BORDER_REFLECT)

    assert match_images(query).relation == "same_scene"


@pytest.mark.parametrize(
    "corners",
    [
        [[120, 110], [690, 80], [720, 520], [90, 470]],
        [[250, 90], [610, 150], [640, 470], [200, 520]],
    ],
)
def test_print_in_perspective_is_contained_and_localized(corners):
    query, true_homography = simulate_print(corners)

    match = match_images(query)

    assert match.relation == "contains"
    round_trip = np.array(match.homography) @ true_homography
    projected = cv2.perspectiveTransform(CORNERS[None], round_trip)[0]
    assert np.linalg.norm(projected - CORNERS, axis=1).mean() < 3


def test_print_without_margins_of_stored_image_is_contained():
    query, _ = simulate_print([[150, 110], [660, 80], [690, 480], [120, 440]])
    padded = np.pad(ORIGINAL, ((40, 40), (60, 60), (0, 0)), constant_values=255)

    assert match_images(query, padded).relation == "contains"


def test_partly_occluded_print_is_contained():
    query, _ = simulate_print([[120, 110], [690, 80], [720, 520], [90, 470]])
    query[150:450, 400:560] = generate_image(3, 160, 300)

    assert match_images(query).relation == "contains"


@pytest.mark.parametrize("other", [load_photograph("cat"), np.zeros((1, 1, 3), np.uint8)])
def test_unrelated_images_do_not_match(other):
    assert match_images(other) is None
    assert match_images(ORIGINAL, other) is None
