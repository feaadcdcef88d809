"""Formats the measurements as Markdown tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from benchmarks.ls_scan import Measurements
from benchmarks.scale.cores import CoreMeasurements
from benchmarks.scale.sizes import SizeMeasurements

Row = Sequence[str]

_BYTES_PER_IMAGE = 4096
_MEGABYTE = 1e6


def format_table(header: Row, rows: Iterable[Row]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def format_minimum_row(title: str, ratio: float, target: float, details: str) -> Row:
    return (
        title,
        details,
        f"{ratio:.2f}x",
        f"at least {target:g}x",
        "yes" if ratio >= target else "**no**",
    )


def format_maximum_row(title: str, ratio: float, target: float, details: str) -> Row:
    return (
        title,
        details,
        f"{ratio:.2f}x",
        f"at most {target:g}x",
        "yes" if ratio <= target else "**no**",
    )


def format_ls_row(ls: Measurements) -> Row:
    agreement = "the same answers" if ls.has_same_results else "other answers"
    details = f"{ls.pictrace_ms:.1f} ms; FAISS {ls.faiss_ms:.0f} ms; {agreement}"
    return format_minimum_row(
        f"Exact Ls on {ls.vector_count:,} vectors",
        ls.has_same_results * ls.faiss_ms / ls.pictrace_ms,
        10,
        details,
    )


def format_core_rows(c: CoreMeasurements) -> Iterator[Row]:
    for title, rate, baseline_rate, name, target in (
        ("Ingest of 12-megapixel JPEGs", c.large_rate, c.sift_large_rate, "SIFT", 2),
        ("Ingest on two cores", c.two_core_rate, c.one_core_rate, "one core", 1.7),
        ("Two clients searching", c.two_client_rate, c.one_client_rate, "one client", 1.7),
    ):
        yield format_minimum_row(
            title, rate / baseline_rate, target, f"{rate:.0f} a second; {name} {baseline_rate:.0f}"
        )
    yield "Two plain loops against one, for comparison", "", f"{c.loop_speedup:.2f}x", "", ""
    details = f"{c.busy_p95_ms:.1f} ms; idle {c.idle_p95_ms:.1f} ms"
    yield format_maximum_row(
        "Search during ingest, 95th percentile", c.busy_p95_ms / c.idle_p95_ms, 3, details
    )


def format_growth_rows(sizes: Sequence[SizeMeasurements]) -> Iterator[Row]:
    for row in sizes:
        details = (
            f"{row.match_ms:.1f} ms, {row.recall:.1%} found; "
            f"SIFT at {row.sift_image_count:,} {row.sift_ms:.1f} ms, {row.sift_recall:.1%}"
        )
        yield format_minimum_row(
            f"`match` at {row.image_count:,}", row.sift_ms / row.match_ms, 2, details
        )
    first, last = sizes[0], sizes[-1]
    span = f"at {last.image_count:,} against {first.image_count:,}"
    yield format_maximum_row(f"`match` {span}", last.match_ms / first.match_ms, 3, "above")
    rates = f"{last.ingest_rate:.0f} a second against {first.ingest_rate:.0f}"
    yield format_minimum_row(
        f"Ingest rate {span}", last.ingest_rate / first.ingest_rate, 0.8, rates
    )
    for route in ("add", "delete", "list a page", "poll a job"):
        largest_ms, smallest_ms = last.routes[route], first.routes[route]
        yield format_maximum_row(
            f"{route.capitalize()} {span}",
            largest_ms / smallest_ms,
            2,
            f"{largest_ms:.1f} ms against {smallest_ms:.1f}",
        )

    for title, used, per_point, target in (
        ("Index memory", last.memory, 40, 1),
        ("Peak memory while growing and retraining", last.peak_memory, 40, 2),
        ("Disk, besides originals and previews", last.disk, 100, 1),
    ):
        allowed = per_point * last.keypoint_count + _BYTES_PER_IMAGE * last.image_count
        details = (
            f"{used / _MEGABYTE:,.0f} MB; "
            f"{per_point} bytes for each of {last.keypoint_count:,} points "
            f"and 4 KB an image are {allowed / _MEGABYTE:,.0f} MB"
        )
        yield format_maximum_row(title, used / allowed, target, details)
    details = (
        f"{last.restart_seconds:.2f} s beyond an empty start; reading {last.read_seconds:.2f} s"
    )
    yield format_maximum_row(
        f"Restart at {last.image_count:,}", last.restart_seconds / last.read_seconds, 3, details
    )


def format_size_table(title: str, columns: Mapping[int, Mapping[str, float]]) -> str:
    names = dict.fromkeys(name for details in columns.values() for name in details)
    rows = (
        [name, *(f"{c[name]:.1f}" if name in c else "" for c in columns.values())] for name in names
    )
    return format_table([title, *(f"{size:,}" for size in columns)], rows)
