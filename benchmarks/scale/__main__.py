"""Measure the server at several sizes, against its baselines, and print the tables of
docs/performance.md. Needs Linux, two idle cores and, at the default sizes, 10 GB of disk."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import ls_scan
from benchmarks.scale import cores, growth, sizes, tables
from benchmarks.scale.corpus import Corpus

PARTS = ("ls", "cores", "growth")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path, help="a directory of at least 1,000 JPEGs")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 10_000, 100_000])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--cache", type=Path, help="keep the generated images here")
    parser.add_argument(
        "--long-jobs-up-to",
        type=int,
        default=10_000,
        metavar="SIZE",
        help="the largest size at which check, backup, duplicates and train are timed",
    )
    parser.add_argument(
        "--sift-up-to",
        type=int,
        default=10_000,
        metavar="SIZE",
        help="the most images that SIFT gets; it takes a minute to index 4,000",
    )
    args = parser.parse_args()

    rows, measured = [], []
    with tempfile.TemporaryDirectory() as directory:
        corpus = Corpus(args.photographs, args.cache or Path(directory))
        if "ls" in args.parts:
            rows.append(tables.format_ls_row(ls_scan.run_benchmark(args.photographs)))
        if "cores" in args.parts:
            rows += tables.format_core_rows(cores.run_benchmark(corpus, Path(directory)))
        if "growth" in args.parts:
            stores = list(growth.grow_store(corpus, Path(directory), sorted(args.sizes)))
            measured = sizes.run_benchmark(corpus, stores, args.long_jobs_up_to, args.sift_up_to)
            rows += tables.format_growth_rows(measured)

    print(tables.format_table(("Work", "Measured", "Ratio", "Target", "Met"), rows))
    if measured:
        print(
            "\n"
            + tables.format_size_table(
                "Route, ms", {row.image_count: row.routes for row in measured}
            )
        )
        print(
            "\n"
            + tables.format_size_table(
                "Command, s", {row.image_count: row.commands for row in measured}
            )
        )


if __name__ == "__main__":
    main()
