"""The differential invariants and the Harris detector."""

from functools import cache

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial import KDTree

from descriptors.keypoints import DifferentialParams, Keypoints
from descriptors.keypoints.differential import NOISE_SIGMA, detect_harris_corners
from descriptors.keypoints.jets import SIGMA, compute_invariants, compute_jet
from tests.support.images import load_photograph
from tests.support.matching import extract_from_rgb

CENTER = np.array([[20.3, 19.6]])

seeds = st.integers(0, 1000)
angles, offsets, gains = st.floats(0, 2 * np.pi), st.floats(-100, 100), st.floats(0.2, 5)
deterministic = settings(derandomize=True, deadline=None, max_examples=40, database=None)


def generate_surface(seed, angle=0.0):
    """Return a ramp plus random sinusoids, rotated about CENTER analytically."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:41, :41] - CENTER[0, ::-1, None, None]
    u, v = np.cos(angle) * x + np.sin(angle) * y, np.cos(angle) * y - np.sin(angle) * x
    sinusoids = [np.sin(a * u + b * v + 20 * c) for a, b, c in rng.uniform(-0.5, 0.5, (5, 3))]
    return (128 + 10 * u + 10 * sum(sinusoids)).astype(np.float32)


def compute_center_invariants(gray, count):
    return compute_invariants(compute_jet(gray, CENTER), count)[0]


@cache
def compute_mean_magnitudes(count):
    samples = [compute_center_invariants(generate_surface(seed), count) for seed in range(8)]
    return np.abs(samples).mean(axis=0)


def have_equal_invariants(first_gray, second_gray, count):
    """Compare with a tolerance of 1% of each invariant's mean magnitude."""
    first = compute_center_invariants(first_gray, count)
    second = compute_center_invariants(second_gray, count)
    return np.all(np.abs(first - second) < 0.01 * (compute_mean_magnitudes(count) + np.abs(first)))


@deterministic
@given(seeds, angles, st.sampled_from([9, 8, 7]))
def test_all_sets_are_invariant_to_rotation(seed, angle, count):
    assert have_equal_invariants(generate_surface(seed), generate_surface(seed, angle), count)


@deterministic
@given(seeds, angles, offsets, st.sampled_from([8, 7]))
def test_sets_of_8_and_7_are_invariant_to_offset(seed, angle, offset, count):
    transformed = generate_surface(seed, angle) + offset
    assert have_equal_invariants(generate_surface(seed), transformed, count)


@deterministic
@given(seeds, angles, offsets, gains)
def test_set_of_7_is_invariant_to_gain(seed, angle, offset, gain):
    transformed = gain * generate_surface(seed, angle) + offset
    assert have_equal_invariants(generate_surface(seed), transformed, 7)


def test_each_set_is_sensitive_to_other_changes():
    surface = generate_surface(0)
    assert not have_equal_invariants(surface, surface + 20, 9)
    assert not have_equal_invariants(surface, surface * 1.2, 8)
    assert not have_equal_invariants(surface, generate_surface(1), 7)


@pytest.mark.parametrize("seed", range(3))
def test_invariants_match_scipy_derivatives_in_gradient_frame(seed):
    """With w along the gradient and v orthogonal to it, Eqs. 1 and 2 are single derivatives."""
    jet = compute_jet(generate_surface(seed), CENTER)
    aligned = generate_surface(seed, -np.arctan2(*jet.first[0, ::-1])).astype(float)

    def compute_derivative(w, v):
        filtered = ndimage.gaussian_filter(aligned, SIGMA, order=(v, w), truncate=6)
        return SIGMA ** (w + v) * ndimage.map_coordinates(filtered, CENTER.T[::-1], order=5)[0]

    d = {(w, v): compute_derivative(w, v) for w in range(4) for v in range(4 - w)}
    gradient = d[1, 0]
    second_order = [
        gradient**2 * d[2, 0],
        d[2, 0] + d[0, 2],
        d[2, 0] ** 2 + 2 * d[1, 1] ** 2 + d[0, 2] ** 2,
    ]
    third_order = gradient**3 * np.array([-d[0, 3], d[1, 2], -d[2, 1], d[3, 0]])
    actual = compute_invariants(jet, 9)[0]
    assert actual[:5] == pytest.approx([d[0, 0], gradient**2, *second_order], rel=0.02)
    assert actual[5:] == pytest.approx(third_order, abs=0.02 * gradient**3)


def test_harris_detects_corners_and_not_edges():
    gray = np.zeros((100, 100), np.float32)
    gray[30:70, 30:70] = 200
    expected = [(x, y) for x in (29.5, 69.5) for y in (29.5, 69.5)]

    corners = detect_harris_corners(gray, 50)

    assert len(corners) == 4
    assert KDTree(corners).query(expected)[0].max() < SIGMA


@pytest.mark.parametrize("count", [9, 8, 7])
def test_mirroring_preserves_keypoints_and_negates_odd_components(count):
    rgb, params = load_photograph("gravel"), DifferentialParams(invariants=count, scales=2)
    original, mirrored = extract_from_rgb(rgb, params), extract_from_rgb(rgb[:, ::-1], params)
    reflected = np.column_stack([rgb.shape[1] - 1 - mirrored.frames[:, 0], mirrored.frames[:, 1:3]])
    distances, nearest = KDTree(reflected).query(original.frames[:, :3])
    signs = np.repeat([1, -1], [count - original.odd_count, original.odd_count])

    assert distances.max() < 0.01
    assert original.vectors == pytest.approx(mirrored.vectors[nearest] * signs, abs=0.1)


def test_downscaled_image_matches_with_five_scales_but_not_one():
    rgb = load_photograph()
    downscaled = cv2.resize(rgb, (320, 320), interpolation=cv2.INTER_AREA)
    query = extract_from_rgb(downscaled, DifferentialParams(scales=1))

    def compute_correct_fraction(scale_count):
        stored = extract_from_rgb(rgb, DifferentialParams(scales=scale_count))
        distances, nearest = KDTree(stored.vectors).query(query.vectors)
        errors = np.linalg.norm(stored.frames[nearest, :2] - query.frames[:, :2] * 1.6, axis=1)
        return np.mean((errors < 5) & (distances < 3 * NOISE_SIGMA))

    assert compute_correct_fraction(5) > 0.5
    assert compute_correct_fraction(1) < 0.1


@pytest.mark.parametrize("shape", [(1, 1), (22, 22), (23, 23), (20, 900), (300, 300)])
def test_tiny_or_blank_image_serializes_with_no_keypoints(shape):
    keypoints = extract_from_rgb(np.full((*shape, 3), 90, np.uint8), DifferentialParams())
    assert Keypoints.from_bytes(keypoints.to_bytes()).vectors.shape == (0, 7)


@pytest.mark.parametrize("option", [{"invariants": 6}, {"scales": 0}, {"side": 1}, {"spacing": 1}])
def test_error_names_invalid_parameter(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        DifferentialParams(**option)
