"""The baseline for matching: OpenCV's RootSIFT, FAISS's IVF-PQ, weighted votes, then RANSAC."""

import io
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import faiss
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

NEIGHBOR_COUNT = 20
CANDIDATE_COUNT = 15
MIN_INLIERS = 6
BATCH_SIZE = 2000


def extract_rootsift(
    content: bytes, side: int = 640, max_keypoints: int = 600
) -> tuple[NDArray, NDArray]:
    """Return keypoint positions and their RootSIFT vectors."""
    image = Image.open(io.BytesIO(content))
    image.draft("L", (side * image.width // max(image.size), 1))
    image.thumbnail((side, side))
    gray = np.asarray(ImageOps.exif_transpose(image).convert("L"))
    keypoints, raw = cv2.SIFT.create(max_keypoints, contrastThreshold=0.01).detectAndCompute(
        gray, None
    )
    if raw is None:
        return np.empty((0, 2), np.float32), np.empty((0, 128), np.float32)
    return cv2.KeyPoint.convert(keypoints), np.sqrt(raw / np.maximum(raw.sum(1, keepdims=True), 1))


def extract_all(paths: Sequence[Path], *options: int) -> list[tuple[NDArray, NDArray]]:
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        return list(threads.map(lambda path: extract_rootsift(path.read_bytes(), *options), paths))


class SiftSearch:
    """Its number of lists follows FAISS's guidance, about the square root of the vectors."""

    def __init__(self, paths: Sequence[Path]) -> None:
        faiss.omp_set_num_threads(os.cpu_count())
        self.paths = paths
        positions, counts = [], []
        for start in range(0, len(paths), BATCH_SIZE):
            batch_positions, vectors = zip(
                *extract_all(paths[start : start + BATCH_SIZE]), strict=True
            )
            stacked = np.vstack(vectors)
            if not start:
                self.index = _train_index(stacked, len(stacked) * len(paths) // len(vectors))
            self.index.add(stacked)
            positions += batch_positions
            counts += map(len, batch_positions)
        self.positions = np.vstack(positions)
        self.image_indexes = np.repeat(np.arange(len(paths), dtype=np.int32), counts)

    def find_source(self, content: bytes) -> Path | None:
        positions, vectors = extract_rootsift(content)
        if not len(vectors):
            return None
        distances, ids = self.index.search(vectors, NEIGHBOR_COUNT)
        rows, columns = np.nonzero(ids >= 0)
        weights = (1 - distances / np.maximum(distances[:, -1:], 1e-9))[rows, columns]
        ids = ids[rows, columns]
        candidates, vote_targets = np.unique(self.image_indexes[ids], return_inverse=True)
        best, max_inliers = None, MIN_INLIERS - 1
        for candidate in np.argsort(-np.bincount(vote_targets, weights))[:CANDIDATE_COUNT]:
            is_candidate = vote_targets == candidate
            inliers = _count_inliers(
                positions[rows[is_candidate]], self.positions[ids[is_candidate]]
            )
            if inliers > max_inliers:
                best, max_inliers = self.paths[candidates[candidate]], inliers
        return best


def _train_index(sample: NDArray, expected_count: int) -> faiss.Index:
    list_count = max(1024, 2 ** round(np.log2(expected_count) / 2))
    index = faiss.index_factory(128, f"IVF{list_count}{'_HNSW16' * (list_count > 2048)},PQ32x4fs")
    index.cp.niter, index.cp.min_points_per_centroid = 5, 1
    index.train(sample[:: max(1, len(sample) // (32 * list_count))])
    index.nprobe = 8
    return index


def _count_inliers(query: NDArray, stored: NDArray) -> int:
    if len(query) < 3:
        return 0
    _, inlier_mask = cv2.estimateAffine2D(query, stored, ransacReprojThreshold=5, maxIters=500)
    if inlier_mask is None:
        return 0
    return min(len(np.unique(side[inlier_mask[:, 0] > 0] // 4, axis=0)) for side in (query, stored))
