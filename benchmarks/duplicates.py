"""Find edited copies among photographs, against imagehash, and time that at two collection sizes.

    python -m benchmarks.duplicates DIRECTORY [--photographs N] [--seed N]

A fifth of the photographs get one to three copies each, and the rest are distractors. Precision and
recall count pairs of files. Copies that DIRECTORY itself holds count against precision.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from pathlib import Path

import imagehash
import numpy as np
from PIL import Image, ImageOps

from indexer.engine import Engine
from indexer.settings import Settings

Rng = np.random.Generator
Pairs = set[tuple[int, int]]
"""Indexes of files, the lower first."""

SUFFIXES = {".jpg", ".jpeg", ".png", ".webp"}
SIZE_RATIO = 4


def resize_randomly(image: Image.Image, rng: Rng) -> Image.Image:
    return ImageOps.scale(image, rng.uniform(0.4, 0.9))


def crop_randomly(image: Image.Image, rng: Rng) -> Image.Image:
    size = np.multiply(image.size, rng.uniform(0.65, 0.95, 2))
    corner = rng.uniform(0, image.size - size)
    return image.crop(tuple(np.rint([*corner, *corner + size]).tolist()))


def rotate_randomly(image: Image.Image, rng: Rng) -> Image.Image:
    if rng.random() < 0.5:
        return image.rotate(90 * int(rng.integers(1, 4)), expand=True)
    return image.rotate(rng.choice([-1, 1]) * rng.uniform(2, 20), Image.Resampling.BICUBIC)


def mirror_image(image: Image.Image, _: Rng) -> Image.Image:
    return ImageOps.mirror(image)


EDITS: dict[str, Sequence[Callable[[Image.Image, Rng], Image.Image]]] = {
    "resized": [resize_randomly],
    "recompressed": [],
    "cropped": [crop_randomly],
    "rotated": [rotate_randomly],
    "mirrored": [mirror_image],
    "cropped, mirrored and resized": [crop_randomly, mirror_image, resize_randomly],
}


@dataclass(frozen=True)
class File:
    path: Path
    original: int
    """The index of the file that it was generated from, or its own."""
    edit: str | None = None


@dataclass(frozen=True)
class Accuracy:
    precision: float
    recall: float
    recall_by_edit: dict[str, float]
    """The fraction of copies grouped with its original."""

    @property
    def f1(self) -> float:
        return 2 * self.precision * self.recall / (self.precision + self.recall or 1)


@dataclass(frozen=True)
class Timing:
    files: int
    seconds: float
    cpu_seconds: float
    second_run_seconds: float


@dataclass(frozen=True)
class Measurements:
    accuracy: dict[str, Accuracy]
    timings: list[Timing]


def generate_files(photographs: Sequence[Path], directory: Path, rng: Rng) -> list[File]:
    directory.mkdir()
    files: list[File] = []
    for index, photograph in enumerate(photographs):
        original = len(files)
        files.append(File(directory / f"{original}{photograph.suffix}", original))
        files[-1].path.write_bytes(photograph.read_bytes())
        for edit in rng.choice(list(EDITS), 0 if index % 5 else rng.integers(1, 4), replace=False):
            with Image.open(photograph) as opened:
                image = ImageOps.exif_transpose(opened).convert("RGB")
            for step in EDITS[edit]:
                image = step(image, rng)
            quality = rng.integers(15, 50) if edit == "recompressed" else rng.integers(70, 95)
            files.append(File(directory / f"{len(files)}.jpg", original, str(edit)))
            image.save(files[-1].path, quality=int(quality))
    return files


def list_pairs(groups: Iterable[Iterable[int]]) -> Pairs:
    return {pair for group in groups for pair in combinations(sorted(group), 2)}


def compute_accuracy(files: Sequence[File], predicted_pairs: Pairs) -> Accuracy:
    indexes_by_original: dict[int, list[int]] = {}
    hits: dict[str, list[bool]] = {}
    for index, file in enumerate(files):
        indexes_by_original.setdefault(file.original, []).append(index)
        if file.edit:
            hits.setdefault(file.edit, []).append((file.original, index) in predicted_pairs)
    true_pairs = list_pairs(indexes_by_original.values())
    by_edit = {edit: float(np.mean(hits[edit])) for edit in EDITS if edit in hits}
    correct_count = len(predicted_pairs & true_pairs)
    return Accuracy(
        correct_count / max(len(predicted_pairs), 1), correct_count / len(true_pairs), by_edit
    )


def run_pictrace(directory: Path, data: Path) -> tuple[Pairs, Timing]:
    with Engine(Settings(data=data)) as engine:
        engine.warm_up()
        ingest_job = engine.directories.scan_directory("default", directory)
        assert ingest_job is not None
        count = engine.jobs.wait_for_job(ingest_job.id).succeeded
        engine.indexes.run_compaction()
        clocks = [(time.perf_counter(), time.process_time())]
        for _ in range(2):
            job = engine.jobs.wait_for_job(engine.duplicates.submit_job("default").id)
            assert job.state == "done", job.detail
            clocks.append((time.perf_counter(), time.process_time()))
        groups = engine.duplicates.iterate_groups("default")
        predicted_pairs = list_pairs(
            [int(Path(element.image.name).stem) for element in g.images] for g in groups
        )
    (seconds, cpu_seconds), (second_run_seconds, _) = np.diff(clocks, axis=0).tolist()
    return predicted_pairs, Timing(count, seconds, cpu_seconds, second_run_seconds)


def run_imagehash(files: Sequence[File]) -> dict[str, Accuracy]:
    """Each hash at the threshold that gives it the best F1, alone and in all eight orientations."""
    results = {}
    for method in (imagehash.phash, imagehash.dhash):
        hashes = []
        for file in files:
            with Image.open(file.path) as opened:
                image = ImageOps.exif_transpose(opened).convert("L")
            orientations = [image, *map(image.transpose, Image.Transpose)]
            hashes.append([int(str(method(oriented)), 16) for oriented in orientations])
        bits = np.array(hashes, np.uint64)
        for name, count in ((method.__name__, 1), (f"{method.__name__} in 8 orientations", 8)):
            distances = np.array(
                [np.bitwise_count(row[:count, None] ^ bits[:, 0]).min(axis=0) for row in bits]
            )
            pair_lists = (
                np.argwhere(np.triu(distances <= threshold, 1)).tolist() for threshold in range(17)
            )
            accuracies = (
                compute_accuracy(files, {(a, b) for a, b in pairs}) for pairs in pair_lists
            )
            results[name] = max(accuracies, key=lambda element: element.f1)
    return results


def run_benchmark(directory: Path, count: int = 4000, seed: int = 0) -> Measurements:
    """Accuracy with up to `count` photographs, and the time with a quarter of them and with all."""
    rng = np.random.default_rng(seed)
    paths = sorted(path for path in directory.rglob("*") if path.suffix.lower() in SUFFIXES)
    photographs = [paths[index] for index in rng.permutation(len(paths))[:count]]
    timings = []
    for subset in (photographs[: len(photographs) // SIZE_RATIO], photographs):
        with tempfile.TemporaryDirectory() as scratch_directory:
            files = generate_files(subset, Path(scratch_directory, "images"), rng)
            predicted_pairs, timing = run_pictrace(
                Path(scratch_directory, "images"), Path(scratch_directory, "store")
            )
            timings.append(timing)
            hash_accuracies = run_imagehash(files) if subset is photographs else {}
    return Measurements(
        {"pictrace": compute_accuracy(files, predicted_pairs), **hash_accuracies}, timings
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--photographs", type=int, default=4000, help="at most this many")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    measurements = run_benchmark(arguments.directory, arguments.photographs, arguments.seed)
    print(json.dumps(asdict(measurements), indent=2))


if __name__ == "__main__":
    main()
