"""Print the false-same and false-differs rates of the content comparison, and its CPU time.

python -m benchmarks.content [DIRECTORY ...] [--photographs N] [--graphics N] [--coarse]
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks.content.pairs import (
    Pair,
    generate_graphic_pairs,
    generate_photograph_pairs,
    list_photographs,
    load_photograph,
)
from indexer.matching.content import COARSE_PASS, FULL_PASS, compare_content, compile_kernels


def generate_pairs(args: argparse.Namespace) -> Iterator[Pair]:
    rng = np.random.default_rng(args.seed)
    path_lists = [list_photographs(directory) for directory in args.directories] or [[]]
    for index in range(args.photographs):
        image = load_photograph(path_lists[index % len(path_lists)], rng)
        yield from generate_photograph_pairs(image, rng)
    for _ in range(args.graphics):
        yield from generate_graphic_pairs(rng)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="*", help="default: generated textures")
    parser.add_argument("--photographs", type=int, default=50, help="number of photographs")
    parser.add_argument("--graphics", type=int, default=20, help="number of each kind of graphic")
    parser.add_argument("--coarse", action="store_true", help="measure COARSE_PASS")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    params = COARSE_PASS if args.coarse else FULL_PASS
    cv2.setNumThreads(1)
    compile_kernels()

    results: dict[tuple[bool, str], list[tuple[bool, float, float]]] = defaultdict(list)
    for pair in generate_pairs(args):
        start = time.thread_time()
        difference = compare_content(
            pair.query, pair.stored, pair.homography, inverted=pair.inverted, params=params
        )
        milliseconds = 1000 * (time.thread_time() - start)
        megapixels = pair.stored.pixels.size / 3e6
        for kind in (pair.kind, "(all)"):
            is_error = difference.is_same != pair.is_same
            results[pair.is_same, kind].append((is_error, milliseconds, megapixels))

    print(f"{'error':14}{'kind':30}{'count':>11}{'rate':>8}{'median ms':>11}{'megapixels':>12}")
    for (is_same, kind), rows in sorted(results.items()):
        errors, durations, sizes = np.transpose(rows)
        print(
            f"{'false differs' if is_same else 'false same':14}{kind:30}"
            f"{f'{errors.sum():.0f}/{len(rows)}':>11}{errors.mean():8.1%}"
            f"{np.median(durations):11.1f}{np.median(sizes):12.2f}"
        )


if __name__ == "__main__":
    main()
