"""Learn the whitening transform of the differential invariants from generated images.

Run it from the repository root with `python -m scripts.learn_differential`. New constants
invalidate stored descriptors, so increment `descriptors.keypoints.VERSION` with them.
"""

from pathlib import Path
from typing import get_args

import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from scipy.spatial import KDTree

from descriptors.decoding import open_image
from descriptors.keypoints import differential, jets
from descriptors.keypoints.differential import DifferentialParams, WhiteningTransform
from indexer.evaluation.views import View, project_points, render_view
from scripts.learn_constants import generate_dead_leaves

OUTPUT_PATH = Path(differential.__file__).with_name("differential.npz")
IMAGE_COUNT = 100
KNEE_FRACTION = 0.1
"""The knee of asinh, as a fraction of an invariant's median magnitude."""
INLIER_FRACTION = 0.85
"""The fraction of pairs used for the covariance. The others may be distinct, adjacent corners."""


def generate_true_pairs(
    rng: np.random.Generator, params: DifferentialParams
) -> NDArray[np.float64]:
    """Return (2, n, invariants): the same corners in an image and in a second view of it."""
    rgb = np.dstack([generate_dead_leaves(rng)] * 3)
    scale = differential.SCALE_STEP ** rng.uniform(-0.5, 0.5)
    view = View("", area_fraction=0.5, max_rotation_degrees=180, scale=scale, lighting_change=0.3)
    rendered = render_view(rgb, view, rng)
    with open_image(rendered.jpeg) as image:
        view_rgb = image.read_page(1, len(rgb)).rgb
    view_frames, view_invariants = differential.extract_invariants(view_rgb, params)
    frames, invariants = differential.extract_invariants(rgb, params)
    if not len(frames):
        return np.empty((2, 0, params.invariants))
    projected = project_points(rendered.homography, view_frames[:, :2])
    distances, nearest = KDTree(frames[:, :2]).query(projected)
    is_repeated = distances < jets.SIGMA / 2
    return np.stack([invariants[nearest[is_repeated]], view_invariants[is_repeated]])


def learn_whitening_transform(pairs: NDArray[np.float64]) -> WhiteningTransform:
    knees = KNEE_FRACTION * np.median(np.abs(pairs), axis=(0, 1))
    first, second = np.arcsinh(pairs / knees)
    inliers = differences = first - second
    for _ in range(5):
        mahalanobis = (differences @ np.linalg.inv(np.cov(inliers.T)) * differences).sum(axis=1)
        inliers = differences[mahalanobis < np.quantile(mahalanobis, INLIER_FRACTION)]

    # Of all matrices that whiten the differences, take the one that also decorrelates the vectors.
    identity = np.eye(len(knees))
    odd_indexes = np.arange(len(knees))[list(jets.ODD_INVARIANTS)]
    columns = []
    for basis in np.delete(identity, odd_indexes, axis=1), identity[:, odd_indexes]:
        _, directions = scipy.linalg.eigh(np.cov((first @ basis).T), np.cov((inliers @ basis).T))
        columns.append(basis @ directions[:, ::-1])
    return WhiteningTransform(knees, differential.NOISE_SIGMA * np.hstack(columns))


def main() -> None:
    arrays = {}
    for count in get_args(jets.InvariantCount):
        rng, params = np.random.default_rng(0), DifferentialParams(invariants=count, scales=1)
        samples = [generate_true_pairs(rng, params) for _ in range(IMAGE_COUNT)]
        pairs = np.concatenate(samples, axis=1)
        arrays[f"knees_{count}"], arrays[f"whitening_{count}"] = learn_whitening_transform(pairs)
        print(f"{count} invariants: from {pairs.shape[1]} pairs")
    np.savez_compressed(OUTPUT_PATH, allow_pickle=False, **arrays)


if __name__ == "__main__":
    main()
