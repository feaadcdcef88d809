"""Learn the steered descriptor's whitening and initial quantizer from generated images.

Run it from the repository root with `python -m scripts.learn_constants`. New constants invalidate
stored descriptors, so increment `descriptors.keypoints.VERSION` with them.
"""

from pathlib import Path

import cv2
import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from scipy.spatial import KDTree

from descriptors.keypoints import steered
from descriptors.keypoints.patches import MIRROR_PERMUTATION, POOLED_DIMENSIONS
from indexer.index.quantizer import INITIAL_LIST_COUNT, canonicalize_mirroring, train_quantizer

OUTPUT_PATH = Path(steered.__file__).with_name("constants.npz")
IMAGE_COUNT = 240
IMAGE_SIDE = 384
KEYPOINTS_PER_IMAGE = 600
NOISE_SIGMA = 6.0
"""The standard deviation of a stored int8 component between two views of one keypoint."""

type FloatArray = NDArray[np.float32]


def generate_dead_leaves(rng: np.random.Generator) -> NDArray[np.uint8]:
    """Generate a grayscale image of occluding shapes of all sizes, plus 1/f noise.

    The dead leaves model (Lee, Mumford and Huang, 2001) has the statistics of photographs.
    """
    side = 2 * IMAGE_SIDE
    canvas = np.full((side, side), 128, np.uint8)
    min_radius, dominant_angle = rng.uniform(3, 14), rng.uniform(0, 180)
    for _ in range(int(0.6 * side**2 / min_radius**2 / 8)):
        radius = min(min_radius / np.sqrt(rng.random()), side / 4)
        elongation = np.exp(abs(rng.normal(0, 0.6)))
        angle = dominant_angle + 90 * rng.integers(2) if rng.random() < 0.5 else rng.uniform(0, 180)
        size = 2 * radius * elongation, 2 * radius / elongation
        box = tuple(rng.uniform(0, side, 2)), size, angle
        color = [rng.uniform(0, 255)]
        if rng.random() < 0.4:
            cv2.ellipse(canvas, box, color, -1)
        else:
            corners = cv2.boxPoints(box)[: rng.integers(3, 5)]
            cv2.fillConvexPoly(canvas, corners.astype(np.int32), color)
    image_size = IMAGE_SIDE, IMAGE_SIDE
    shapes = cv2.resize(canvas, image_size, interpolation=cv2.INTER_AREA) - 128.0
    noise = sum(
        cv2.resize(rng.normal(size=(n, n)), image_size, interpolation=cv2.INTER_CUBIC)
        for n in IMAGE_SIDE >> np.arange(7)
    )
    gray = 128 + shapes * rng.uniform(0.15, 0.8) + noise * rng.uniform(1, 8)
    return gray.clip(0, 255).astype(np.uint8)


def render_random_view(
    gray: NDArray[np.uint8], rng: np.random.Generator
) -> tuple[NDArray[np.uint8], NDArray[np.float64]]:
    """Apply a random affine warp, tone curve and JPEG compression. Also returns the 2x3 warp."""
    scale = 2 ** rng.uniform(-0.7, 0.5)
    before, after = (cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), 1) for _ in range(2))
    linear = scale * after[:, :2] @ np.diag([1, rng.uniform(0.75, 1)]) @ before[:, :2]
    center = IMAGE_SIDE / 2
    affine = np.column_stack([linear, center - linear @ [center, center]])
    blurred = cv2.GaussianBlur(gray, (0, 0), rng.uniform(0.3, 0.7) / scale)
    view = cv2.warpAffine(blurred, affine, (IMAGE_SIDE, IMAGE_SIDE), borderMode=cv2.BORDER_REFLECT)
    gain, gamma = rng.uniform(0.6, 1), rng.uniform(0.7, 1.4)
    relit = 255 * gain * (view / 255) ** gamma + rng.normal(0, 2, view.shape)
    jpeg_options = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 95))]
    _, jpeg = cv2.imencode(".jpg", relit.clip(0, 255).astype(np.uint8), jpeg_options)
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE)), affine


def generate_training_sample(rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
    """Return one image's pooled derivatives, and their differences to those of a second view."""
    gray = generate_dead_leaves(rng)
    view, affine = render_random_view(gray, rng)
    (frames, pooled), (view_frames, view_pooled) = (
        steered.extract_pooled_derivatives(
            np.dstack([image] * 3), KEYPOINTS_PER_IMAGE, is_query=False
        )
        for image in (gray, view)
    )
    linear = affine[:, :2]
    expected_positions = frames[:, :2] @ linear.T + affine[:, 2]
    expected_scales = frames[:, 2] * np.sqrt(np.linalg.det(linear))
    gradients = np.column_stack([np.cos(frames[:, 3]), np.sin(frames[:, 3])])
    gradients = gradients @ np.linalg.inv(linear)
    distances, nearest = KDTree(view_frames[:, :2]).query(expected_positions)
    angle_errors = view_frames[nearest, 3] - np.arctan2(gradients[:, 1], gradients[:, 0])
    scale_errors = np.log(view_frames[nearest, 2] / expected_scales)
    is_repeated = (
        (distances < expected_scales) & (np.cos(angle_errors) > 0.9) & (abs(scale_errors) < 0.35)
    )
    return pooled, pooled[is_repeated] - view_pooled[nearest[is_repeated]]


def learn_whitening(
    centered: FloatArray, differences: FloatArray, mirror_sign: int, count: int
) -> FloatArray:
    """Return the `count` most discriminative directions that mirroring scales by `mirror_sign`."""
    identity = np.eye(POOLED_DIMENSIONS)
    basis = scipy.linalg.orth(identity + mirror_sign * identity[MIRROR_PERMUTATION])
    signal, noise = 2 * np.cov((centered @ basis).T), np.cov((differences @ basis).T)
    ratios, directions = scipy.linalg.eigh(signal, noise + 1e-3 * noise.max() * np.eye(len(noise)))
    # With these weights, squared distance is the log-likelihood ratio of a true pair to chance.
    weights = np.sqrt(np.maximum(1 - 1 / ratios, 0))
    strongest = (NOISE_SIGMA * basis @ (directions * weights))[:, ::-1][:, :count]
    # The product quantizer encodes components in pairs, so pair each strong one with a weak one.
    order = np.column_stack([np.arange(count), np.arange(count)[::-1]]).ravel()[:count]
    return strongest[:, order].astype(np.float32)


def main() -> None:
    rng = np.random.default_rng(0)
    samples = [generate_training_sample(rng) for _ in range(IMAGE_COUNT)]
    pooled, differences = (np.vstack(arrays) for arrays in zip(*samples, strict=True))
    mean = (pooled + pooled[:, MIRROR_PERMUTATION]).mean(axis=0) / 2
    centered = pooled - mean
    even = learn_whitening(centered, differences, 1, steered.DIMENSIONS - steered.ODD_COUNT)
    odd = learn_whitening(centered, differences, -1, steered.ODD_COUNT)
    whitening = np.hstack([even, odd])

    vectors, _ = canonicalize_mirroring(centered @ whitening, steered.ODD_COUNT)
    quantizer = train_quantizer(vectors, INITIAL_LIST_COUNT)
    np.savez_compressed(
        OUTPUT_PATH,
        mean=mean,
        whitening=whitening,
        groups=quantizer.groups.astype(np.float16),
        centroids=quantizer.centroids.astype(np.float16),
        codebook=quantizer.codebook,
    )
    print(f"{OUTPUT_PATH.name}: from {len(pooled)} keypoints and {len(differences)} pairs")


if __name__ == "__main__":
    main()
