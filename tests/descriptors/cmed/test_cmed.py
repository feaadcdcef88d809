"""CMED, checked against reference implementations of the paper's equations."""

import colorsys
import itertools
from collections import Counter, defaultdict
from dataclasses import replace
from fractions import Fraction

import cv2
import numpy as np
import pytest
from scipy import ndimage

from descriptors.cmed import INPUT_SIDE, PRESETS, CmedParams, compute_cmed
from descriptors.cmed.feature_maps import compute_feature_maps
from descriptors.cmed.microstructures import build_type_table
from descriptors.decoding import open_image
from descriptors.vectors import deserialize_vector, serialize_vector
from tests.support.images import PHOTOGRAPHS, encode_image, generate_image, load_photograph

PAPER, TUNED = PRESETS["paper"], PRESETS["tuned"]
NEIGHBOR_OFFSETS = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]


def compute_reference_color_and_intensity(pixel, center_hue_bins):
    """Evaluate Eqs. 1 to 5 in rational arithmetic."""
    hsv = colorsys.rgb_to_hsv(*(Fraction(int(channel), 255) for channel in pixel))
    h, s, v = (Fraction(value).limit_denominator(6 * 255) for value in hsv)
    hue_bin = int(8 * h + Fraction(center_hue_bins, 2)) % 8
    return 9 * hue_bin + 3 * min(int(3 * s), 2) + min(int(3 * v), 2), min(int(10 * v), 9)


def compute_reference_orientations(rgb):
    """Evaluate Eqs. 6 to 19, without the final floor."""
    h, s, v = np.apply_along_axis(lambda pixel: colorsys.rgb_to_hsv(*pixel), 2, rgb / 255).T
    hsv = np.stack([s * np.cos(2 * np.pi * h), s * np.sin(2 * np.pi * h), v]).transpose(0, 2, 1)

    def compute_angle(*kernels):
        a, b = (ndimage.correlate(hsv, kernel[None], mode="nearest") for kernel in kernels)
        norm_product = np.linalg.norm(a, axis=0) * np.linalg.norm(b, axis=0)
        return np.degrees(np.arccos((a * b).sum(axis=0) / (norm_product + 1e-4)))

    axial = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
    diagonal = np.array([[0, 1, 2], [-1, 0, 1], [-2, -1, 0]])
    return (compute_angle(axial, axial.T) + compute_angle(diagonal, diagonal[::-1])) / 2 * 6 / 180


def iterate_reference_blocks(values, mask):
    """Yield each block's center, and whether each of its neighbors is an element."""
    height, width = values.shape
    for top, left in itertools.product((0, 1), repeat=2):
        for y, x in itertools.product(range(top + 1, height - 1, 3), range(left + 1, width - 1, 3)):
            neighbors = [(y + dy, x + dx) for dy, dx in NEIGHBOR_OFFSETS]
            yield (y, x), [mask[y, x] and mask[n] and values[n] == values[y, x] for n in neighbors]


def compute_reference_mask(values):
    mask = np.zeros(values.shape, bool)
    for (y, x), pattern in iterate_reference_blocks(values, np.ones(values.shape, bool)):
        for dy, dx in itertools.compress(NEIGHBOR_OFFSETS, pattern):
            mask[y, x] = mask[y + dy, x + dx] = True
    return mask


def compute_shape_coefficients(pattern):
    """Section 3.3.2: transitions, the longest gap, the longest run, and asymmetric pairs."""

    def measure_longest_run(value):
        runs = [len(list(run)) for key, run in itertools.groupby(pattern * 2) if key == value]
        return min(max(runs, default=0), 8)

    transition_count = sum(pattern[i] != pattern[i - 1] for i in range(8))
    asymmetric_count = sum(pattern[i] != pattern[i + 4] for i in range(4))
    return transition_count, measure_longest_run(0), measure_longest_run(1), asymmetric_count


def compute_reference_histograms(maps, params):
    masks = [compute_reference_mask(values) for values in maps]
    get_type = compute_shape_coefficients if params.structure_types > 9 else sum
    structures, fractions = [], []
    for index, (values, bin_count) in enumerate(zip(maps, (72, 6, 10), strict=True)):
        correlation_mask = np.logical_or(*masks[:index], *masks[index + 1 :])
        block_mask = correlation_mask | (params.structure_source == "microstructure")
        patterns = [pattern for _, pattern in iterate_reference_blocks(values, block_mask)]
        if params.structure_types in (7, 28):
            patterns = [pattern for pattern in patterns if 0 < sum(pattern) < 8]
        type_counts = Counter(map(get_type, patterns))
        structures.append({key: count / len(patterns) for key, count in type_counts.items()})
        fractions.extend(np.bincount(values[correlation_mask], minlength=bin_count) / values.size)
    return structures, fractions


def compute_ls_distance(a, b):
    return np.sum(np.abs(a - b) / (1 + a + b), axis=-1)


@pytest.mark.parametrize("center_hue_bins", [False, True])
def test_colors_and_intensities_match_reference(center_hue_bins):
    rng = np.random.default_rng(0)
    boundary_pixels = list(itertools.product([0, 1, 51, 84, 85, 102, 153, 170, 204, 255], repeat=3))
    pixels = np.vstack([boundary_pixels, rng.integers(0, 256, (1000, 3))]).astype(np.uint8)

    maps = compute_feature_maps(pixels[None], center_hue_bins=center_hue_bins)

    colors, _, intensities = maps[:, 0]
    expected = [compute_reference_color_and_intensity(pixel, center_hue_bins) for pixel in pixels]
    assert list(zip(colors, intensities, strict=True)) == expected


@pytest.mark.parametrize("width", [1, 7, 16, 17, 67])
@pytest.mark.parametrize("name", ["astronaut", "cameraman"])
def test_orientations_match_reference(name, width):
    rgb = load_photograph(name)[100:160, 200 : 200 + width]
    expected = compute_reference_orientations(rgb)

    actual = compute_feature_maps(rgb, center_hue_bins=False)[1]

    assert np.all((np.floor(expected - 2e-3) <= actual) & (actual <= np.floor(expected + 2e-3)))


@pytest.mark.parametrize("source", ["microstructure", "correlation"])
@pytest.mark.parametrize("type_count", [7, 9, 28, 30])
@pytest.mark.parametrize("shape", [(3, 3), (4, 5), (20, 33), (21, 34), (22, 35), (9, 131)])
def test_histograms_match_reference(shape, type_count, source):
    rgb = load_photograph("coffee")[::2, ::2][60 : 60 + shape[0], 100 : 100 + shape[1]]
    params = replace(PAPER, structure_types=type_count, structure_source=source)
    maps = compute_feature_maps(rgb, center_hue_bins=False)
    expected_structures, expected_fractions = compute_reference_histograms(maps, params)

    vector = compute_cmed(rgb, params)

    assert vector[3 * type_count :] == pytest.approx(expected_fractions)
    structures = vector[: 3 * type_count].reshape(3, -1)
    for actual, expected in zip(structures, expected_structures, strict=True):
        if type_count <= 9:
            element_counts = range(9) if type_count == 9 else range(1, 8)
            assert actual == pytest.approx([expected.get(count, 0) for count in element_counts])
        assert sorted(actual[actual > 0]) == pytest.approx(sorted(expected.values()))


def test_shape_types_match_classes_of_paper_coefficients():
    actual, expected = defaultdict(list), defaultdict(list)
    for pattern in range(256):
        bits = [pattern >> bit & 1 for bit in range(8)]
        actual[build_type_table(30)[pattern].argmax()].append(pattern)
        expected[compute_shape_coefficients(bits)].append(pattern)

    assert len(actual) == 30
    assert sorted(actual.values()) == sorted(expected.values())


def test_coherence_is_mean_fraction_of_equal_neighbors():
    rgb = load_photograph("coffee")[100:140, 200:250]
    colors, orientations, intensities = compute_feature_maps(rgb, center_hue_bins=False)
    correlation_mask = compute_reference_mask(colors) | compute_reference_mask(orientations)
    fractions = np.zeros(intensities.shape)
    for offset in NEIGHBOR_OFFSETS:
        is_equal = np.roll(intensities, offset, (0, 1)) == intensities
        fractions[1:-1, 1:-1] += is_equal[1:-1, 1:-1] / 8
    groups = [fractions[correlation_mask & (intensities == value)] for value in range(10)]

    vector = compute_cmed(rgb, replace(PAPER, coherence=1.0))

    assert vector[-10:] == pytest.approx([group.mean() if group.size else 0 for group in groups])


def test_pyramid_averages_level_vectors():
    rgb = generate_image(0)
    level_vectors = [compute_cmed(level, PAPER) for level in (rgb, cv2.pyrDown(rgb))]

    vector = compute_cmed(rgb, replace(PAPER, depth=2))

    assert vector == pytest.approx(np.mean(level_vectors, axis=0))


@pytest.mark.parametrize("params", [PAPER, TUNED, CmedParams(28, "correlation", depth=8)])
@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (2, 900), (5000, 1), (3, 4), (400, 500)])
def test_any_image_size_gives_serializable_vector(shape, params):
    rgb = np.random.default_rng(0).integers(0, 256, (*shape, 3), dtype=np.uint8)

    vector = compute_cmed(rgb, params)

    assert vector.shape == (params.dimensions,)
    assert vector.min() >= 0
    assert deserialize_vector(serialize_vector(vector)) == pytest.approx(vector, abs=2e-5)


def test_single_pixel_images_rank_by_color():
    red, pink, blue = (
        compute_cmed(np.array([[color]], np.uint8), TUNED)
        for color in ((250, 0, 10), (240, 20, 10), (0, 0, 250))
    )
    assert compute_ls_distance(red, pink) < compute_ls_distance(red, blue)


@pytest.mark.parametrize("params", [PAPER, TUNED])
@pytest.mark.parametrize("transform", [np.rot90, np.fliplr, np.flipud])
def test_rotated_or_mirrored_image_is_nearest_to_its_source(params, transform):
    stored = np.array([compute_cmed(load_photograph(name), params) for name in PHOTOGRAPHS])
    for index, name in enumerate(PHOTOGRAPHS):
        query = compute_cmed(transform(load_photograph(name)), params)
        assert compute_ls_distance(stored, query).argmin() == index


def test_12_megapixel_image_and_thumbnail_are_mutual_nearest_neighbors():
    noise = np.random.default_rng(0).integers(0, 12, (3000, 4000, 3), dtype=np.uint8)
    large = cv2.add(cv2.resize(load_photograph("coffee"), (4000, 3000)), noise)
    thumbnail = cv2.resize(large, (160, 120), interpolation=cv2.INTER_AREA)
    distractors = [load_photograph(name) for name in PHOTOGRAPHS if name != "coffee"]
    vectors = []
    for rgb in [large, thumbnail, large[:1500, :2000], *distractors]:
        with open_image(encode_image(rgb)) as reader:
            vectors.append(compute_cmed(reader.read_page(1, INPUT_SIDE).rgb, TUNED))

    nearest = [compute_ls_distance(np.array(vectors), query).argsort()[1] for query in vectors[:2]]

    assert nearest == [1, 0]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("structure_types", 8),
        ("structure_source", "edges"),
        ("depth", 0),
        ("side", 385),
        ("coherence", 1.5),
        ("coherence", float("nan")),
    ],
)
def test_invalid_parameter_is_named_in_error(name, value):
    with pytest.raises(ValueError, match=name):
        CmedParams(**{name: value})


@pytest.mark.parametrize("shape", [(4, 4), (0, 4, 3), (4, 4, 4)])
def test_empty_or_non_rgb_input_is_rejected(shape):
    with pytest.raises(ValueError, match="RGB"):
        compute_cmed(np.zeros(shape, np.uint8), TUNED)


@pytest.mark.parametrize("side", [1, 9, 96])
def test_paper_pyramid_concatenates_structures_and_coherences(side):
    params, rgb = PRESETS["paper_pyramid"], generate_image(0, 96, 96)[:side, :side]

    levels = compute_cmed(rgb, params).reshape(4, 178)

    assert params.dimensions == levels.size
    reference = compute_cmed(rgb, replace(PAPER, structure_types=30, coherence=1.0))
    reference[178:250] *= 3  # Undo the weight of the color coherences.
    assert levels[0] == pytest.approx(np.r_[reference[:90], reference[178:]], abs=1e-6)
    if side == 96:
        assert levels[1] == pytest.approx(compute_cmed(cv2.pyrDown(rgb), params)[:178])
