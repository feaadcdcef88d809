"""Any number of distinct images, from a directory of photographs.

Every third image is a photograph, until all are used. The others are generated: each blends
two stretched photographs, one as a negative, and so has a photograph's statistics
but no source. The 12-megapixel images are mosaics.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from indexer.evaluation.views import View, render_view

LARGE_SIZE = (4000, 3000)
TILE_SIDE = 250
QUERY_VIEW = View("query", area_fraction=0.5, max_rotation_degrees=180, lighting_change=0.5)


class Corpus:
    """Images are generated once, and stored in `cache`."""

    def __init__(self, photographs: Path, cache: Path) -> None:
        paths = sorted(path for path in photographs.rglob("*") if path.suffix.lower() == ".jpg")
        if len(paths) < 1000:
            raise SystemExit(f"{photographs} must hold at least 1,000 .jpg files.")
        self.photographs = [paths[i] for i in np.random.default_rng(0).permutation(len(paths))]
        self.cache = cache

    def get_small_paths(self, start: int, stop: int) -> list[Path]:
        return self._get_cached_paths("small", range(start, stop), self._generate_small)

    def get_large_paths(self, count: int) -> list[Path]:
        return self._get_cached_paths("large", range(count), self._generate_mosaic)

    def generate_queries(self, count: int) -> list[tuple[bytes, str]]:
        """Views of photographs among the first 1,000 images, each with its source's name."""
        rng = np.random.default_rng(1)
        sources = self.get_small_paths(0, 1000)[::3][:count]
        return [
            (render_view(cv2.imread(p)[..., ::-1], QUERY_VIEW, rng).jpeg, p.name) for p in sources
        ]

    def _get_cached_paths(
        self, kind: str, indexes: range, generate: Callable[[int], bytes]
    ) -> list[Path]:
        (directory := self.cache / kind).mkdir(parents=True, exist_ok=True)

        def get_cached_path(index: int) -> Path:
            if not (path := directory / f"{index}.jpg").exists():
                path.with_suffix(".part").write_bytes(generate(index))
                path.with_suffix(".part").rename(path)
            return path

        with ThreadPoolExecutor(os.cpu_count()) as threads:
            return list(threads.map(get_cached_path, indexes))

    def _generate_small(self, index: int) -> bytes:
        if index % 3 == 0 and index // 3 < len(self.photographs):
            return self.photographs[index // 3].read_bytes()
        rng = np.random.default_rng(index)
        first, second = self._load_random_photograph(rng), self._load_random_photograph(rng)
        height, width = first.shape[:2]
        layers = [
            cv2.resize(np.rot90(part, rng.integers(4)), (width, height))
            for part in (first[:, : width * 2 // 5], second[: len(second) * 2 // 5])
        ]
        return _encode_jpeg(cv2.addWeighted(layers[0], 0.7, layers[1], -0.7, 128))

    def _generate_mosaic(self, index: int) -> bytes:
        rng = np.random.default_rng([1, index])
        columns, rows = (side // TILE_SIDE for side in LARGE_SIZE)
        tiles = [
            [
                cv2.resize(self._load_random_photograph(rng), (TILE_SIDE, TILE_SIDE))
                for _ in range(columns)
            ]
            for _ in range(rows)
        ]
        return _encode_jpeg(np.vstack([np.hstack(row) for row in tiles]))

    def _load_random_photograph(self, rng: np.random.Generator) -> NDArray[np.uint8]:
        return cv2.imread(self.photographs[rng.integers(len(self.photographs))])


def _encode_jpeg(bgr: NDArray[np.uint8]) -> bytes:
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()
