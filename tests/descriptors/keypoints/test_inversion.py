import numpy as np

from descriptors.keypoints import PRESETS
from descriptors.keypoints.inversion import invert_keypoints
from tests.support.images import load_photograph
from tests.support.matching import extract_from_rgb


def test_inverted_keypoints_approximate_those_extracted_from_negative():
    rgb = load_photograph("coffee")

    derived, extracted = invert_keypoints(extract_from_rgb(rgb)), extract_from_rgb(255 - rgb)

    frame_distances = np.linalg.norm(derived.frames[:, None] - extracted.frames, axis=2)
    assert np.quantile(frame_distances.min(axis=1), 0.9) < 0.05
    errors = ((derived.vectors - extracted.vectors[frame_distances.argmin(axis=1)]) ** 2).sum(1)
    random_pair_error = 2 * extracted.vectors.var(axis=0).sum()
    assert np.median(errors) < 0.03 * random_pair_error


def test_differential_keypoints_cannot_be_inverted():
    keypoints = extract_from_rgb(load_photograph("coffee"), PRESETS["differential"])

    assert invert_keypoints(keypoints) is None
