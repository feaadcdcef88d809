"""The `pictrace evaluate match` command."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from typer import Option, TyperException

from app.cli.evaluate import plots
from app.cli.evaluate.options import DirectoryArgument, JsonOption, ReportOption, SeedOption
from app.cli.evaluate.runner import EvaluationRunner, open_runner, output_results
from app.cli.evaluate.sections import (
    Plot,
    Section,
    Table,
    format_percentage,
    format_unreadable_note,
)
from app.cli.evaluate.variants import combine_options, expand_choices
from app.cli.options import IgnoredOption, drop_none_values
from app.cli.parameters import parse_preset
from app.cli.search import Ranking
lazy from app.cli.evaluate.schemas import MatchingEvaluation
lazy from descriptors.keypoints import PRESETS, KeypointParams
lazy from indexer.evaluation.match_protocol import (
    ALL_VIEWS,
    CROP_VIEWS,
    EDIT_VIEWS,
    MAX_HIT_RANK,
    TRANSFORMED_VIEWS,
    MatchingResult,
    MatchingVariant,
    MatchingVariants,
    ViewMetrics,
    evaluate_matching,
)
lazy from indexer.matching.voting_rules.rules import DEFAULT_ALPHA

_METRIC_FORMATTERS: Mapping[str, Callable[[ViewMetrics], str | None]] = {
    "Mean rank": lambda metrics: f"{metrics.mean_rank:.2f}",
    "First, %": lambda metrics: format_percentage(metrics.source_first_rate, 1),
    "Missed, %": lambda metrics: format_percentage(metrics.miss_rate, 1),
    "False matches, %": lambda metrics: format_percentage(metrics.false_match_rate, 1),
}


def evaluate_match(
    directory: DirectoryArgument,
    preset: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help="steered (the default), differential, all, or parameters as JSON."
        ),
    ] = None,
    ranking: Annotated[
        list[Literal[Ranking, "all"]] | None,
        Option(
            metavar="RULE",
            help="verified (the default), votes, semilocal, bayes, bayes_unmatched, "
            "bayes_semilocal or all.",
        ),
    ] = None,
    alpha: Annotated[
        list[float] | None,
        Option(metavar="FRACTION", help="For the bayes rules: the keypoints' repeatability."),
    ] = None,
    views: Annotated[
        Literal["windows", "changes", "edits", "all"],
        Option(
            help="windows: crops from 100% to 9%. changes: rotated, scaled, mirrored, relit. "
            "edits: stickers, captions, screenshots, filters and more."
        ),
    ] = "all",
    negatives_directory: Annotated[
        Path | None,
        Option(
            "--strangers",
            metavar="FOLDER",
            help="Count false matches with these images, which have no source in the index.",
        ),
    ] = None,
    queries: Annotated[
        int | None, Option(metavar="N", min=1, help="Queries per view.  [default: 100]")
    ] = None,
    seed: SeedOption = 0,
    report_directory: ReportOption = None,
    as_json: JsonOption = False,
    collection: IgnoredOption = None,
    data: IgnoredOption = None,
) -> None:
    """Rank, misses and false matches in searching for a source.

    Each query is a synthetic view or edit of one of the images, saved as JPEG.
    Without --strangers, it is repeated with its source excluded, so duplicates in FOLDER count as
    false matches. Repeat --preset, --ranking or --alpha to compare values.
    """
    for value in alpha or ():
        if not 0 < value < 1:
            raise TyperException(f"--alpha must be strictly between 0 and 1, not {value}.")
    with open_runner(directory, report_directory) as runner:
        view_sets = {
            "windows": CROP_VIEWS,
            "changes": TRANSFORMED_VIEWS,
            "edits": EDIT_VIEWS,
            "all": ALL_VIEWS,
        }
        options = drop_none_values(
            views=view_sets[views], negatives_directory=negatives_directory, max_queries=queries
        )
        variants = build_variants(preset, ranking, alpha)
        section = build_section(runner, variants, seed=seed, **options)
    output_results([section], report_directory, section.metrics if as_json else None)


def build_variants(
    presets: Sequence[str] | None = None,
    rankings: Sequence[str] | None = None,
    alphas: Sequence[float] | None = None,
) -> MatchingVariants:
    def create_variant(preset: str, ranking: Ranking, alpha: float) -> MatchingVariant:
        params = parse_preset(preset, PRESETS, KeypointParams)
        uses_alpha = ranking.startswith("bayes")
        return MatchingVariant(params, ranking, alpha if uses_alpha else DEFAULT_ALPHA)

    return combine_options(
        create_variant,
        preset=expand_choices(presets, PRESETS, "steered"),
        ranking=expand_choices(rankings, get_args(Ranking), "verified"),
        alpha=alphas or [DEFAULT_ALPHA],
    )


def build_section(runner: EvaluationRunner, variants: MatchingVariants, **options: Any) -> Section:
    """Run `evaluate_matching` with `options`, and lay out its result."""
    evaluation = runner.run_protocol("Matching", evaluate_matching, variants, **options)
    summary = (
        f"{evaluation.query_count:,} queries per view among {evaluation.image_count:,} images. "
        "A view named 25% is a crop of that area. A source that is not in the first "
        f"{MAX_HIT_RANK} results is missed."
    )
    section_plots = []
    views = [metrics.view for metrics in evaluation.results[0].view_metrics]
    if crop_views := [view for view in views if view in CROP_VIEWS]:
        draw_curves = partial(plots.draw_rank_curves, evaluation, crop_views)
        section_plots.append(Plot("rank-window", "Source rank against window size", draw_curves))
    draw_bars = partial(plots.draw_miss_rates, evaluation)
    section_plots.append(Plot("misses", "Sources missed in each view", draw_bars))
    return Section(
        name="match",
        title="Where is this from?",
        summary=summary + format_unreadable_note(evaluation.unreadable_count),
        metrics=MatchingEvaluation.model_validate(evaluation),
        tables=_build_tables(evaluation.results),
        plots=section_plots,
    )


def _build_tables(results: Sequence[MatchingResult]) -> list[Table]:
    """Return one table for a single variant, or else one per metric with a column per variant."""
    if len(results) == 1:
        formatters = _METRIC_FORMATTERS.values()
        rows = [
            (metrics.view.name, *(format_metric(metrics) for format_metric in formatters))
            for metrics in results[0].view_metrics
        ]
        return [Table(results[0].name, ("View", *_METRIC_FORMATTERS), rows)]

    header = "View", *(result.name for result in results)
    metrics_by_view = list(zip(*(result.view_metrics for result in results), strict=True))
    tables = []
    for caption, format_metric in _METRIC_FORMATTERS.items():
        if any(map(format_metric, metrics_by_view[0])):
            rows = [(row[0].view.name, *map(format_metric, row)) for row in metrics_by_view]
            tables.append(Table(caption, header, rows))
    return tables
