"""The time CMED takes, against the time libjpeg takes to decode the same image.

python -m benchmarks.cmed JPEG_DIRECTORY
"""

import argparse
import io
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
from PIL import Image

from descriptors.cmed.descriptor import compute_cmed
from descriptors.cmed.params import INPUT_SIDE, PRESETS
from descriptors.decoding import open_image

ROUNDS = 3


class Measurements(NamedTuple):
    """Milliseconds of CPU time per image."""

    image_count: int
    decode_ms: float
    extraction_ms: dict[str, float]


def run_benchmark(directory: Path, count: int = 300) -> Measurements:
    cv2.setNumThreads(1)
    paths = sorted(
        path for path in directory.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg")
    )
    if not paths:
        raise SystemExit(f"There are no JPEG files in {directory}.")
    files = [path.read_bytes() for path in paths[:: max(1, len(paths) // count)][:count]]
    pages = []
    for file in files:
        with open_image(file) as reader:
            pages.append(reader.read_page(1, INPUT_SIDE).rgb)
    extraction_ms = {
        name: _measure_milliseconds(partial(compute_cmed, params=params), pages)
        for name, params in PRESETS.items()
    }
    return Measurements(len(files), _measure_milliseconds(_decode_jpeg, files), extraction_ms)


def _decode_jpeg(file: bytes) -> None:
    """The lower bound for any program: no validation, no copy, and a reduced resolution."""
    with Image.open(io.BytesIO(file)) as image:
        image.draft("RGB", (INPUT_SIDE, INPUT_SIDE))
        image.load()


def _measure_milliseconds(function: Callable[[Any], object], inputs: Sequence[Any]) -> float:
    """Return the time per input of the fastest round, which excludes compilation."""
    rounds = []
    for _ in range(ROUNDS):
        start = time.process_time()
        for argument in inputs:
            function(argument)
        rounds.append(time.process_time() - start)
    return 1000 * min(rounds) / len(inputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--count", type=int, default=300)
    measurements = run_benchmark(**vars(parser.parse_args()))
    print(f"{measurements.image_count} images; JPEG decode {measurements.decode_ms:.2f} ms")
    for name, milliseconds in measurements.extraction_ms.items():
        print(
            f"{name}: {milliseconds:.2f} ms, {milliseconds / measurements.decode_ms:.1f}x decoding"
        )


if __name__ == "__main__":
    main()
