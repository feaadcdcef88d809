"""Prints search results and comparisons as text."""

from pathlib import Path

from app.cli.output import format_count, format_percent, print_stderr, print_stdout, print_table
lazy from indexer.matching.relations import Match
lazy from indexer.search.results import Comparison, SearchResult

_MAX_LISTED_DIFFERENCES = 3
_RELATION_PHRASES = frozendict(
    identical="the same file as",
    copy="a copy of",
    edited="an edited version of",
    same_frame="in the same frame as",
    part_of="part of",
    contains="an image that contains",
    shared_part="partly the same as",
    same_scene="another shot of",
)
_NO_MATCH_MESSAGES = frozendict(
    no_match="No match: none of the stored images is its source.",
    too_little_detail="No match: the query has too little detail for keypoint matching.",
)


def format_relation(relation: str, is_mirrored: bool) -> str:
    """Return the phrase that completes "A is ... B"."""
    return f"{'mirrored, and ' if is_mirrored else ''}{_RELATION_PHRASES[relation]}"


def print_search_result(result: SearchResult) -> None:
    match_rows: list[tuple[object, ...]] = []
    ranked_rows: list[tuple[object, ...]] = []
    for hit in result.hits:
        image = hit.image
        image_cells = image.key, hit.page if image.pages > 1 else None, ", ".join(image.labels)
        if match := hit.match:
            relation = format_relation(match.relation, match.mirrored)
            percentages = format_percent(match.probability), format_percent(match.image_overlap)
            boxes = _format_bounding_box(match), _format_differences(match)
            match_rows.append((relation, *image_cells, *percentages, *boxes))
        elif hit.distance is None:
            ranked_rows.append((f"{hit.score:.2f}", None, *image_cells))
        else:
            ranked_rows.append((None, f"{hit.distance:.3f}", *image_cells))

    if match_rows:
        header = "The query is", "Key", "Page", "Labels", "Probability", "Overlap", "At x,y,w,h"
        print_table((*header, "Differs at"), match_rows)
    elif result.verdict in _NO_MATCH_MESSAGES:
        print_stdout(_NO_MATCH_MESSAGES[result.verdict])
    elif not ranked_rows:
        print_stdout("No hits.")
    if ranked_rows:
        if result.verdict:
            print_stdout()
            print_stdout("Similar images, not verified:")
        print_table(("Score", "Distance", "Key", "Page", "Labels"), ranked_rows)
    if result.pending:
        pending_files = format_count(result.pending, "file")
        print_stderr(f"Not searched: {pending_files} still queued. See `pictrace jobs`.")


def print_comparison(comparison: Comparison, query_path: Path, candidate_path: Path) -> None:
    if match := comparison.match:
        relation = format_relation(match.relation, match.mirrored)
        print_stdout(f"{query_path} is {relation} {candidate_path}.")
        print_stdout(f"Probability: {match.probability:.1%}, from {match.inliers:,} inliers.")
        print_stdout(
            f"Overlap: {match.query_overlap:.0%} of the first and {match.image_overlap:.0%} of "
            f"the second, at {_format_bounding_box(match)}."
        )
        if match.differences:
            fraction = f"{match.changed_fraction:.2%}"
            print_stdout(f"Differs in {fraction} of the overlap, at {_format_differences(match)}.")
    else:
        print_stdout("No match: neither image shows a part of the other.")
    print_stdout(f"Ls distance: {comparison.distance:.3f} (0 is identical).")


def _format_differences(match: Match) -> str | None:
    """Format the largest differences as x,y,width,height in the stored image."""
    boxes = match.differences or ()
    texts = [",".join(map(str, box)) for box in boxes[:_MAX_LISTED_DIFFERENCES]]
    if len(boxes) > len(texts):
        texts.append(f"and {len(boxes) - len(texts)} more")
    return " ".join(texts) or None


def _format_bounding_box(match: Match) -> str:
    """Format the query's bounds within the stored image as x,y,width,height."""
    xs, ys = zip(*match.polygon, strict=True)
    bounds = min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)
    return ",".join(str(round(value)) for value in bounds)
