"""The `pictrace evaluate similar` command."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal, get_args

from typer import Option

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
from app.cli.evaluate.variants import apply_sweep, combine_options, expand_choices
from app.cli.options import IgnoredOption, drop_none_values
from app.cli.parameters import parse_preset
from app.cli.search import Distance
lazy from app.cli.evaluate.schemas import RetrievalEvaluation
lazy from descriptors import cmed, embeddings
lazy from descriptors.extractor import DescriptorConfig
lazy from indexer.evaluation.similar_protocol import (
    RetrievalVariant,
    RetrievalVariants,
    build_alteration_variants,
    build_depth_variants,
    build_structure_variants,
    create_cmed_variant,
    evaluate_retrieval,
)

Sweep = Literal["depth", "structures", "alterations"]


def evaluate_similar(
    directory: DirectoryArgument,
    preset: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="tuned (the default), paper, paper_pyramid, all, or parameters as JSON.",
        ),
    ] = None,
    distance: Annotated[
        list[Literal[Distance, "all"]] | None,
        Option(metavar="NAME", help="ls (the default), l1, l2 or all."),
    ] = None,
    sweep: Annotated[
        Sweep | None,
        Option(help="Evaluate each pyramid depth, set of structures, or query alteration."),
    ] = None,
    semantic: Annotated[
        str | None,
        Option(metavar="MODEL", help="Also evaluate a model, such as facebook/dinov2-small."),
    ] = None,
    at: Annotated[
        int | None,
        Option(metavar="N", min=1, help="The cutoff rank of precision and recall.  [default: 12]"),
    ] = None,
    queries: Annotated[
        int | None,
        Option(metavar="N", min=1, help="The maximum number of queries.  [default: 1000]"),
    ] = None,
    seed: SeedOption = 0,
    report_directory: ReportOption = None,
    as_json: JsonOption = False,
    collection: IgnoredOption = None,
    data: IgnoredOption = None,
) -> None:
    """Precision, recall, ANMRR and mAP of similarity search.

    Each image is a query, and the images that share a label with it are relevant, including
    itself. Labels come from subdirectories or a labels.csv. Repeat --preset or --distance to
    compare values.
    """
    with open_runner(directory, report_directory) as runner:
        variants = build_variants(preset, distance, sweep, semantic)
        options = drop_none_values(cutoff_rank=at, max_queries=queries)
        section = build_section(runner, variants, seed=seed, **options)
    output_results([section], report_directory, section.metrics if as_json else None)


def build_variants(
    presets: Sequence[str] | None = None,
    distances: Sequence[str] | None = None,
    sweep: Sweep | None = None,
    model_name: str | None = None,
) -> RetrievalVariants:
    def create_variant(preset: str, distance: Distance) -> RetrievalVariant:
        return create_cmed_variant(parse_preset(preset, cmed.PRESETS, cmed.CmedParams), distance)

    variants = combine_options(
        create_variant,
        preset=expand_choices(presets, cmed.PRESETS, "tuned"),
        distance=expand_choices(distances, get_args(Distance), "ls"),
    )
    if model_name is not None:
        config = DescriptorConfig(embeddings.EXTRACTOR, embeddings.resolve_model(model_name))
        variants[model_name] = RetrievalVariant(config)
    return apply_sweep(variants, partial(_build_sweep_variants, sweep)) if sweep else variants


def build_section(runner: EvaluationRunner, variants: RetrievalVariants, **options: Any) -> Section:
    """Run `evaluate_retrieval` with `options`, and lay out its result."""
    evaluation = runner.run_protocol("Similarity search", evaluate_retrieval, variants, **options)
    cutoff = evaluation.cutoff_rank
    header = "Variant", f"Precision@{cutoff}", f"Recall@{cutoff}", "ANMRR", "mAP", "Source first"
    has_alterations = any(variant.alteration for variant in variants.values())
    rows = [
        (
            result.name,
            format_percentage(result.precision),
            format_percentage(result.recall),
            format_percentage(result.anmrr),
            format_percentage(result.mean_average_precision),
            format_percentage(result.source_first_rate) if has_alterations else None,
        )
        for result in evaluation.results
    ]
    summary = f"{evaluation.query_count:,} queries among {evaluation.image_count:,} images."
    draw_curves = partial(plots.draw_precision_recall_curves, evaluation)
    return Section(
        name="similar",
        title="What looks like this?",
        summary=summary + format_unreadable_note(evaluation.unreadable_count),
        metrics=RetrievalEvaluation.model_validate(evaluation),
        tables=[Table("Percentages. A lower ANMRR is better.", header, rows)],
        plots=[Plot("precision-recall", "Precision against recall", draw_curves)],
    )


def _build_sweep_variants(sweep: Sweep, base: RetrievalVariant) -> RetrievalVariants:
    params = base.config.params
    if sweep == "alterations":
        variants = build_alteration_variants(base.config)
    elif not isinstance(params, cmed.CmedParams):
        raise ValueError(f"{sweep} applies only to CMED, not to a --semantic model")
    elif sweep == "depth":
        variants = build_depth_variants(params)
    else:
        variants = build_structure_variants(params)
    return {name: replace(variant, distance=base.distance) for name, variant in variants.items()}
