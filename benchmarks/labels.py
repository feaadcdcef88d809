"""Time training and classifying against the same pipeline built from OpenCV and scikit-learn.

    python -m benchmarks.labels DIRECTORY

DIRECTORY holds a subdirectory of images per label, for at least 3 labels. Both sides use one core;
times are CPU time, and include decoding. One more training, on every core, gives the peak memory
over all its processes.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import psutil
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import normalize
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from descriptors.ssm.params import PRESETS, SsmParams
from indexer.classification.example_features import decode_first_page
from indexer.classification.examples import Example
from indexer.classification.options import TrainingOptions
from indexer.classification.training import train_classifier
from indexer.evaluation.dataset import list_labeled_files
from indexer.runtime.process_pool import ProcessPool

Array = NDArray[Any]
LabeledPaths = Sequence[tuple[Path, str]]
Labeler = Callable[[Path], str]


class Baseline:
    """Pictrace's grid, codebook, coding and search for alpha and C, as the libraries offer them.

    It omits mirroring and the color kernel, and holds every vector in memory.
    """

    def __init__(self, params: SsmParams, training: LabeledPaths) -> None:
        self.params = params
        self.sift = cv2.SIFT.create()
        paths, labels = zip(*training, strict=True)
        self.fit_codebook(paths[:: max(1, len(paths) // 200)])
        counts, spatial = map(np.stack, zip(*map(self.encode_image, paths), strict=True))
        regions = normalize_roots(counts[:: max(1, len(paths) // 256)].reshape(-1, params.words))
        self.slots = fit_k_means(48, regions)
        self.fit_svms(
            np.stack([self.compute_semantic_vector(each) for each in counts]), spatial, labels
        )

    def __call__(self, path: Path) -> str:
        counts, spatial = self.encode_image(path)
        scores = (
            self.weights @ np.concatenate([self.compute_semantic_vector(counts), spatial])
            + self.biases
        )
        return self.calibrator.classes_[self.calibrator.predict_proba(scores[None]).argmax()]

    def fit_codebook(self, paths: Sequence[Path]) -> None:
        rng = np.random.default_rng(0)
        patches = np.concatenate(
            [rng.permutation(self.extract_patches(path)[0])[:200] for path in paths]
        )
        self.pca = PCA(self.params.components).fit(patches)
        points = self.reduce_patches(patches)
        self.words = fit_k_means(self.params.words, points)
        variances = [points[self.words.labels_ == word].var(0) for word in range(self.params.words)]
        self.deviations = np.sqrt(np.nan_to_num(variances) + 0.02 * points.var(0).mean())

    def fit_svms(self, semantic: Array, spatial: Array, labels: Sequence[str]) -> None:
        grams = semantic @ semantic.T, spatial @ spatial.T

        def build_model(alpha: float, cost: float) -> tuple[OneVsRestClassifier, Array]:
            svms = OneVsRestClassifier(SVC(kernel="precomputed", C=cost))
            return svms, alpha * grams[0] + (1 - alpha) * grams[1]

        @cache
        def score_out_of_fold(alpha: float, cost: float) -> Array:
            return cross_val_predict(*build_model(alpha, cost), labels, method="decision_function")

        def compute_accuracy(alpha: float, cost: float) -> float:
            return np.mean(np.unique(labels)[score_out_of_fold(alpha, cost).argmax(1)] == labels)

        alpha = max((0.1, 0, 0.25, 0.5, 0.75), key=lambda alpha: compute_accuracy(alpha, 4))
        cost = max((4, 0.25, 1, 16), key=lambda cost: compute_accuracy(alpha, cost))
        self.calibrator = LogisticRegression().fit(score_out_of_fold(alpha, cost), labels)
        svms, gram = build_model(alpha, cost)
        duals = np.zeros((len(set(labels)), len(labels)), np.float32)
        for row, svm in zip(duals, svms.fit(gram, labels).estimators_, strict=True):
            row[svm.support_] = svm.dual_coef_[0]
        self.weights = np.hstack([alpha * duals @ semantic, (1 - alpha) * duals @ spatial])
        self.biases = np.concatenate([svm.intercept_ for svm in svms.estimators_])

    def extract_patches(self, path: Path) -> tuple[Array, Array]:
        gray: Any = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        values, positions = [], []
        for scale in range(self.params.scales):
            scale_factor = self.params.side / np.sqrt(gray.size * 2**scale)
            level = cv2.resize(gray, None, fx=scale_factor, fy=scale_factor)
            keypoints, relative_positions = build_grid(*level.shape, 4 * self.params.step)
            values.append(self.sift.compute(level, keypoints)[1])
            positions.append(relative_positions)
        patches = np.concatenate(values)
        return normalize_roots(patches) if self.params.rooted else patches / 512, np.concatenate(
            positions
        )

    def reduce_patches(self, patches: Array) -> Array:
        return patches @ self.pca.components_.T if self.params.components < 128 else patches

    def encode_image(self, path: Path) -> tuple[Array, Array]:
        patches, positions = self.extract_patches(path)
        points = self.reduce_patches(patches)
        words = self.words.predict(points)
        counts = []
        for grid_side in 1, 2, 4:
            slots = (positions * grid_side).astype(int) @ (1, grid_side) * self.params.words + words
            counts.append(np.bincount(slots, minlength=grid_side**2 * self.params.words))
        codes = regions = np.concatenate(counts).reshape(21, -1).astype(np.float32)
        if self.params.coding == "fisher":
            offsets = (points - self.words.cluster_centers_[words]) / self.deviations[words]
            moments = np.hstack([offsets, offsets**2 - 1])
            members = np.eye(self.params.words, dtype=np.float32)[words]
            quarters = (positions * 2).astype(int) @ (1, 2)
            sums = [members[quarters == n].T @ moments[quarters == n] for n in range(4)]
            codes = normalize_roots(np.reshape([sum(sums), *sums], (-1, self.params.components)))
        else:
            codes = normalize_roots(codes)
        return regions, codes.ravel() / np.linalg.norm(codes)

    def compute_semantic_vector(self, counts: Array) -> Array:
        sums = np.zeros_like(self.slots.cluster_centers_)
        np.add.at(sums, self.slots.predict(normalize_roots(counts)), counts)
        return normalize_roots(sums.reshape(1, -1))[0]


@cache
def build_grid(height: int, width: int, step: int) -> tuple[list[cv2.KeyPoint], Array]:
    positions = [(x, y) for y in range(8, height - 7, step) for x in range(8, width - 7, step)]
    # OpenCV's patch is six times its keypoint's size.
    keypoints = [cv2.KeyPoint(x, y, 16 / 6, 0) for x, y in positions]
    return keypoints, np.divide(positions, (width, height), dtype=np.float32)


def normalize_roots(rows: Array) -> Array:
    return np.copysign(np.sqrt(normalize(np.abs(rows), "l1")), rows)


def fit_k_means(count: int, points: Array) -> KMeans:
    return KMeans(count, init="random", n_init=1, max_iter=15, random_state=0).fit(points)


def train_pictrace(params: SsmParams, pool: ProcessPool, training: LabeledPaths) -> Labeler:
    examples = [Example.from_path(path, [label]) for path, label in training]
    options = TrainingOptions(ssm=params, colour=params == PRESETS["tuned"])
    with tempfile.TemporaryDirectory() as scratch:
        trained = train_classifier(examples, options, pool, Path(scratch), lambda _: None)
    return lambda path: trained.classifier.predict_labels(decode_first_page(path)).scores[0].label


def get_cpu_seconds() -> float:
    """Return the total of this process and its descendants."""
    return time.process_time() + sum(
        sum(c.cpu_times()[:2]) for c in psutil.Process().children(recursive=True)
    )


def measure_labeler(
    name: str,
    train_labeler: Callable[[LabeledPaths], Labeler],
    training: LabeledPaths,
    testing: LabeledPaths,
) -> NDArray[np.float64]:
    labels = sorted({label for _, label in training})[:3]
    sample = [pair for label in labels for pair in [p for p in training if p[1] == label][:5]]
    train_labeler(sample)(testing[0][0])  # Imports, and starts the pool.
    started = get_cpu_seconds()
    labeler = train_labeler(training)
    training_seconds = get_cpu_seconds() - started
    started = get_cpu_seconds()
    accuracy = np.mean([labeler(path) == label for path, label in testing])
    seconds_per_image = (get_cpu_seconds() - started) / len(testing)
    print(
        f"  {name:<10}{training_seconds:8.1f} s to train"
        f"{1000 * seconds_per_image:8.1f} ms per image{accuracy:8.1%}"
    )
    return np.array([training_seconds, seconds_per_image])


def measure_peak_memory(training: LabeledPaths) -> int:
    """Return the peak resident memory of this process and its descendants, in bytes."""
    peak = 0
    with ProcessPool(os.cpu_count() or 1) as pool, ThreadPoolExecutor(1) as threads:
        job = threads.submit(train_pictrace, PRESETS["tuned"], pool, training)
        while wait([job], timeout=0.01).not_done:
            processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
            peak = max(peak, sum(process.memory_info().rss for process in processes))
        job.result()
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--per-label", type=int, default=100, help="images to train on")
    parser.add_argument("--tests", type=int, default=500, help="images to classify")
    args = parser.parse_args()

    labeled_paths = [
        (path, labels[0]) for path, labels in list_labeled_files(args.directory).items()
    ]
    shuffled = [labeled_paths[n] for n in np.random.default_rng(0).permutation(len(labeled_paths))]
    training = []
    for label in sorted({label for _, label in labeled_paths}):
        training += [pair for pair in shuffled if pair[1] == label][: args.per_label]
    training_pairs = set(training)
    testing = [pair for pair in shuffled if pair not in training_pairs][: args.tests]
    print(f"{len(training)} images to train on, {len(testing)} to classify")

    # First, while this process is still small. It also compiles the kernels.
    print(
        f"peak memory of training on {os.cpu_count()} cores: "
        f"{measure_peak_memory(training) / 1e9:.2f} GB"
    )
    cv2.setNumThreads(1)
    for preset, params in PRESETS.items():
        print(preset)
        with threadpool_limits(1), ProcessPool(1) as pool:
            pictrace_seconds = measure_labeler(
                "Pictrace", partial(train_pictrace, params, pool), training, testing
            )
            baseline_seconds = measure_labeler(
                "baseline", partial(Baseline, params), training, testing
            )
        print(
            "  {:.1f}x as fast to train, {:.1f}x to classify".format(
                *baseline_seconds / pictrace_seconds
            )
        )


if __name__ == "__main__":
    main()
