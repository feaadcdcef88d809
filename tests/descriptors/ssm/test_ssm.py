"""Dense SIFT, region codes and SSM representations, checked against their definitions."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from descriptors import ssm
from descriptors.ssm import PRESETS, SsmParams
from tests.support.images import generate_image, load_photograph

FISHER_PARAMS = SsmParams(side=96, scales=2, components=16, words=8)
COUNT_PARAMS = replace(PRESETS["paper"], side=96, words=12)


def learn_test_codebook(params):
    patches = [ssm.compute_dense_sift(generate_image(seed), params) for seed in range(3)]
    return ssm.learn_codebook(np.concatenate(patches), params, seed=0)


def compute_reference_sift(gray, x, y, is_root_sift):
    """Compute the descriptor of the patch centered on (x, y) directly from the definition."""
    dx, dy = cv2.Sobel(gray, cv2.CV_64F, 1, 0), cv2.Sobel(gray, cv2.CV_64F, 0, 1)
    bin_positions = np.arctan2(dy, dx) / (2 * np.pi) * 8
    ys, xs = np.indices(gray.shape) + 0.5
    patch = np.zeros((4, 4, 8))
    for row, column, orientation in np.ndindex(patch.shape):
        offsets = [
            (ys - y) / 4 - (row - 1.5),
            (xs - x) / 4 - (column - 1.5),
            (bin_positions - orientation + 4) % 8 - 4,
        ]
        weights = np.prod(np.clip(1 - np.abs(offsets), 0, None), axis=0)
        patch[row, column, orientation] = (np.hypot(dx, dy) * weights).sum()
    if is_root_sift:
        return np.sqrt(patch / patch.sum()).ravel()
    patch = np.minimum(patch / np.linalg.norm(patch), 0.2)
    return (patch / np.linalg.norm(patch)).ravel()


@pytest.mark.parametrize("is_root_sift", [False, True])
def test_dense_sift_matches_reference(is_root_sift):
    rgb = cv2.resize(load_photograph("gravel"), (64, 64), interpolation=cv2.INTER_AREA)
    params = SsmParams(side=64, scales=1, step=4, rooted=is_root_sift, mirror=False)

    patches = ssm.compute_dense_sift(rgb, params)

    positions = [(x, y) for y in (8, 24, 40, 56) for x in (8, 24, 40, 56)]
    np.testing.assert_allclose(patches[:, 128:] * 64, positions)
    expected = [compute_reference_sift(rgb[..., 0], x, y, is_root_sift) for x, y in positions]
    np.testing.assert_allclose(patches[:, :128], expected, atol=0.005)


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.slow
def test_codes_are_mirror_invariant_only_if_enabled(mirror):
    params = replace(FISHER_PARAMS, mirror=mirror)
    codebook, rgb = learn_test_codebook(params), generate_image(7)

    original = ssm.encode_regions(rgb, codebook, params).codes
    mirrored = ssm.encode_regions(rgb[:, ::-1], codebook, params).codes

    assert (np.vecdot(original, mirrored).min() > 0.98) == mirror


def test_image_is_more_similar_to_thumbnail_than_to_unrelated_image():
    codebook, rgb = learn_test_codebook(FISHER_PARAMS), load_photograph("coffee")
    thumbnail = cv2.resize(rgb, (150, 100), interpolation=cv2.INTER_AREA)

    full_code, thumbnail_code, unrelated_code = (
        ssm.encode_regions(image, codebook, FISHER_PARAMS).codes[0]
        for image in (rgb, thumbnail, load_photograph("rocket"))
    )

    assert full_code @ thumbnail_code > full_code @ unrelated_code + 0.3


def test_word_counts_match_reference():
    codebook, rgb = learn_test_codebook(COUNT_PARAMS), generate_image(9)
    expected = np.zeros((21, COUNT_PARAMS.words))
    for *values, x, y in ssm.compute_dense_sift(rgb, COUNT_PARAMS):
        word_id = np.linalg.norm(codebook.words - values, axis=1).argmin()
        for level_start, grid_side in (0, 1), (1, 2), (5, 4):
            region_id = level_start + int(y * grid_side) * grid_side + int(x * grid_side)
            expected[region_id, word_id] += 1

    regions = ssm.encode_regions(rgb, codebook, COUNT_PARAMS)

    np.testing.assert_array_equal(regions.counts, expected)
    np.testing.assert_allclose(regions.codes**2, expected / expected.sum(1)[:, None], atol=1e-6)


def test_fisher_codes_match_reference():
    codebook, rgb = learn_test_codebook(FISHER_PARAMS), generate_image(9)
    sums = np.zeros((5, FISHER_PARAMS.words, 2, FISHER_PARAMS.components))
    for patch in ssm.compute_dense_sift(rgb, FISHER_PARAMS):
        projected = patch @ codebook.projection
        word_id = np.linalg.norm(codebook.words - projected, axis=1).argmin()
        residual = (projected - codebook.words[word_id]) / codebook.spreads[word_id]
        region_id = 1 + int(patch[-1] * 2) * 2 + int(patch[-2] * 2)
        sums[[0, region_id], word_id] += residual, residual**2 - 1
    normalized = (sums / np.abs(sums).sum(axis=-1, keepdims=True).clip(min=1e-9)).reshape(5, -1)

    codes = ssm.encode_regions(rgb, codebook, FISHER_PARAMS).codes

    expected = normalized / np.abs(normalized).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(codes * np.abs(codes), expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (8, 5000), (5000, 1), (300, 200)])
@pytest.mark.parametrize("params", [FISHER_PARAMS, COUNT_PARAMS], ids=["fisher", "counts"])
@pytest.mark.slow
def test_blank_image_of_any_size_has_finite_codes(shape, params):
    blank = np.full((*shape, 3), 200, np.uint8)
    codebook = ssm.learn_codebook(ssm.compute_dense_sift(blank, params), params, seed=0)

    regions = ssm.encode_regions(blank, codebook, params)

    assert np.linalg.norm(regions.codes[0]) == pytest.approx(1, abs=1e-4)
    assert np.isfinite(regions.codes).all()


def test_only_spm_depends_on_region_order():
    codes = np.random.default_rng(0).random((21, 6), np.float32)
    codes /= np.linalg.norm(codes, axis=1, keepdims=True)
    batch = np.stack([codes, codes[[0, 4, 3, 2, 1, *range(20, 4, -1)]]])

    for representation, length in ("bovw", 6), ("reordered", 126), ("spm", 126):
        original, permuted = ssm.compute_spatial_vectors(batch, representation)

        assert original.shape == (length,)
        assert original @ original == pytest.approx(1)
        assert np.array_equal(original, permuted) == (representation != "spm")


def test_semantic_vectors_sum_regions_with_same_centroid():
    centroids = np.eye(3, dtype=np.float32)
    counts = np.array([[[9, 1, 0], [0, 1, 4], [7, 0, 3]]], np.float32)

    vectors = ssm.compute_semantic_vectors(np.concatenate([counts, counts[:, ::-1]]), centroids)

    expected = np.sqrt(np.array([16, 1, 3, 0, 0, 0, 0, 1, 4]) / 25)
    np.testing.assert_allclose(vectors, [expected, expected], atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"words": 1}, "words must be from 2"),
        ({"place_weight": float("nan")}, "place_weight must be"),
        ({"coding": "vlad"}, "'counts' or 'fisher'"),
        ({"words": 1024, "levels": 3}, "use fewer words"),
    ],
)
def test_invalid_parameters_are_rejected(arguments, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        SsmParams(**arguments)
