"""Detection, invariance and serialization of steered keypoints."""

import math
import pickle

import numpy as np
import pytest
from scipy.spatial import KDTree

from descriptors.keypoints import (
    EXTRACTOR,
    Keypoints,
    SteeredParams,
    compute_input_side,
    pyramid,
    steered,
)
from tests.support.images import generate_image, load_photograph
from tests.support.matching import STEERED, extract_from_rgb


def match_frames(keypoints, expected_frames):
    """Return the indexes of the expected frames that were detected, and of their keypoints."""
    distances, nearest = KDTree(keypoints.frames[:, :3]).query(expected_frames[:, :3])
    detected = np.flatnonzero(distances < 0.1)
    return detected, nearest[detected]


def assert_vectors_close(expected, actual):
    assert len(expected) > 300
    assert np.quantile(np.abs(expected - actual).max(axis=1), 0.9) <= 2


@pytest.mark.parametrize("sigma", [2.0, 3.5, 7.0, 12.0])
def test_blob_position_and_scale_are_detected(sigma):
    y, x = np.mgrid[:200, :240]
    gray = 30 + 200 * np.exp(-((x - 120.3) ** 2 + (y - 90.7) ** 2) / (2 * sigma**2))

    frames = extract_from_rgb(np.dstack([np.rint(gray).astype(np.uint8)] * 3)).frames

    x, y, scale, _ = frames[np.hypot(frames[:, 0] - 120, frames[:, 1] - 90).argmin()]
    assert (x, y) == pytest.approx((120.3, 90.7), abs=0.05 * sigma)
    assert scale == pytest.approx(sigma, rel=0.25)


def test_rotation_by_90_degrees_rotates_frames_and_preserves_vectors():
    rgb = load_photograph()
    original, rotated = extract_from_rgb(rgb), extract_from_rgb(np.rot90(rgb))

    x, y, scale, angle = original.frames.T
    expected_frames = np.column_stack([y, rgb.shape[1] - 1 - x, scale])
    original_ids, rotated_ids = match_frames(rotated, expected_frames)

    assert_vectors_close(original.vectors[original_ids], rotated.vectors[rotated_ids])
    angle_errors = rotated.frames[rotated_ids, 3] - angle[original_ids] + math.pi / 2
    assert np.median(np.cos(angle_errors)) > 0.9999


def test_mirroring_negates_only_odd_components():
    rgb = load_photograph()
    original, mirrored = extract_from_rgb(rgb), extract_from_rgb(rgb[:, ::-1])

    x, y, scale, _ = original.frames.T
    expected_frames = np.column_stack([rgb.shape[1] - 1 - x, y, scale])
    original_ids, mirrored_ids = match_frames(mirrored, expected_frames)

    signs = np.repeat([1, -1], [steered.DIMENSIONS - original.odd_count, original.odd_count])
    assert_vectors_close(original.vectors[original_ids] * signs, mirrored.vectors[mirrored_ids])


def test_vectors_are_invariant_to_gain_and_offset():
    dark_rgb = np.dstack([load_photograph("cameraman")[..., 0] // 3] * 3)
    dark, bright = extract_from_rgb(dark_rgb), extract_from_rgb(dark_rgb * 2 + 40)

    dark_ids, bright_ids = match_frames(bright, dark.frames)

    assert_vectors_close(dark.vectors[dark_ids], bright.vectors[bright_ids])


def test_low_contrast_region_gets_keypoints():
    rgb = generate_image(0, 400, 400)
    rgb[:, 200:] = rgb[:, 200:] // 4 + 100

    assert np.mean(extract_from_rgb(rgb).frames[:, 0] > 205) > 0.1


def test_fine_texture_does_not_suppress_coarse_keypoints():
    rng = np.random.default_rng(0)
    texture = np.kron(rng.integers(0, 2, (134, 134)), np.full((3, 3), 220))[:400, :400, None]
    rgb = (texture + generate_image(0, 400, 400) // 8).astype(np.uint8)

    scales = extract_from_rgb(rgb).frames[:, 2]

    assert np.sum(scales > 2.5 * pyramid.LEVEL_SIGMA) > 20


def test_serialization_round_trips_within_size_limit():
    keypoints = extract_from_rgb(load_photograph("coffee"))

    data = keypoints.to_bytes()
    stored = Keypoints.from_bytes(data)

    assert len(data) <= 66 * len(keypoints) + 1000
    assert (stored.width, stored.height, stored.odd_count) == (600, 400, keypoints.odd_count)
    for name in ("vectors", "thumbnail", "color_grid"):
        np.testing.assert_array_equal(getattr(stored, name), getattr(keypoints, name))
    np.testing.assert_allclose(stored.frames[:, :2], keypoints.frames[:, :2], atol=0.01)
    np.testing.assert_allclose(stored.frames[:, 2], keypoints.frames[:, 2], rtol=0.05)
    assert np.cos(stored.frames[:, 3] - keypoints.frames[:, 3]).min() > 0.9999
    assert pickle.loads(pickle.dumps(keypoints)).to_bytes() == data


@pytest.mark.parametrize("length", [0, 5, 100, -1])
def test_truncated_data_raises_value_error(length):
    data = EXTRACTOR.serialize_features(extract_from_rgb(generate_image(0)))

    with pytest.raises(ValueError):
        EXTRACTOR.deserialize_features(data[:length], STEERED)


@pytest.mark.parametrize("is_query", [False, True])
@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (1, 5000), (7, 7), (12, 900), (3000, 13)])
def test_extraction_accepts_any_image_shape(shape, is_query):
    rgb = np.random.default_rng(0).integers(0, 256, (*shape, 3), dtype=np.uint8)

    keypoints = Keypoints.from_bytes(extract_from_rgb(rgb, is_query=is_query).to_bytes())

    assert (keypoints.height, keypoints.width) == shape
    assert np.isfinite(keypoints.frames).all()
    assert keypoints.thumbnail.size


def test_input_side_grows_smoothly_up_to_limit():
    sides = np.geomspace(100, 15_000, 200).astype(int).tolist()

    input_sides = np.array([compute_input_side(s, s, STEERED, is_query=False) for s in sides])

    assert input_sides[0] == 100
    assert (np.diff(input_sides) >= -1).all()
    assert (input_sides[1:] / input_sides[:-1]).max() < 1.04
    assert input_sides[-1] < 2000


@pytest.mark.parametrize("options", [{"side": 10}, {"points": 0}, {"max_points": 100}])
def test_error_names_invalid_parameter(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        SteeredParams(**options)
