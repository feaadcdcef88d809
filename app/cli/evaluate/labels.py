"""The `pictrace evaluate labels` command."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean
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
from app.cli.labels import ColorOption, CostOption, Representation, build_training_options
from app.cli.options import IgnoredOption, drop_none_values
from app.cli.output import format_count
lazy from app.cli.evaluate.schemas import LabelingEvaluation
lazy from descriptors.embeddings import resolve_model
lazy from descriptors.ssm.params import PRESETS
lazy from indexer.classification.options import TrainingOptions
lazy from indexer.evaluation.labels_protocol import (
    LabelingVariants,
    build_alpha_variants,
    build_slot_variants,
    evaluate_labeling,
)


def evaluate_labels(
    directory: DirectoryArgument,
    preset: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="tuned (the default), paper, all, or parameters as JSON."),
    ] = None,
    representation: Annotated[
        list[Literal[Representation, "all"]] | None,
        Option(metavar="NAME", help="ssm (the default), bovw, reordered, spm or all."),
    ] = None,
    slots: Annotated[
        list[int] | None, Option(metavar="K", help="The number of region clusters in `ssm`.")
    ] = None,
    alpha: Annotated[
        list[float] | None,
        Option(
            metavar="FRACTION",
            help="The weight of semantic relative to spatial matching. Cross-validated by default.",
        ),
    ] = None,
    sweep: Annotated[
        Literal["alpha", "slots"] | None, Option(help="Evaluate the whole range of alpha, or of K.")
    ] = None,
    cost: CostOption = None,
    use_color: ColorOption = None,
    semantic: Annotated[
        str | None,
        Option(
            metavar="MODEL",
            help="Add the embedding of a model, such as facebook/dinov2-small, to every variant.",
        ),
    ] = None,
    per_label: Annotated[
        int | None,
        Option(
            metavar="N",
            help="Training images per label, up to half of its images.  [default: 100]",
        ),
    ] = None,
    splits: Annotated[
        int | None, Option(metavar="N", min=1, help="Random splits to average.  [default: 1]")
    ] = None,
    seed: SeedOption = 0,
    report_directory: ReportOption = None,
    as_json: JsonOption = False,
    collection: IgnoredOption = None,
    data: IgnoredOption = None,
) -> None:
    """Accuracy and mAP of predicted labels.

    It trains on some images of each label, and tests on the rest. Labels come from subdirectories
    or a labels.csv. Repeat --preset, --representation, --slots or --alpha to compare values.
    """
    with open_runner(directory, report_directory) as runner:
        variants = build_variants(preset, representation, slots, alpha, cost, use_color)
        if sweep:
            build_sweep = build_alpha_variants if sweep == "alpha" else build_slot_variants
            variants = apply_sweep(variants, build_sweep)
        model = None if semantic is None else resolve_model(semantic)
        options = drop_none_values(images_per_label=per_label, split_count=splits, model=model)
        section = build_section(runner, variants, seed=seed, **options)
    output_results([section], report_directory, section.metrics if as_json else None)


def build_variants(
    presets: Sequence[str] | None = None,
    representations: Sequence[str] | None = None,
    slot_counts: Sequence[int] | None = None,
    alphas: Sequence[float] | None = None,
    cost: float | None = None,
    use_color: bool | None = None,
) -> LabelingVariants:
    def create_variant(
        preset: str, representation: str, slots: int | None, alpha: float | None
    ) -> TrainingOptions:
        options = drop_none_values(
            representation=representation,
            slots=slots,
            alpha=alpha if representation == "ssm" else None,  # The others have only one kernel.
            cost=cost,
            colour=use_color,
        )
        return build_training_options(preset, **options)

    return combine_options(
        create_variant,
        preset=expand_choices(presets, PRESETS, "tuned"),
        representation=expand_choices(representations, get_args(Representation), "ssm"),
        slots=slot_counts or [None],
        alpha=alphas or [None],
    )


def build_section(runner: EvaluationRunner, variants: LabelingVariants, **options: Any) -> Section:
    """Run `evaluate_labeling` with `options`, and lay out its result."""
    evaluation = runner.run_protocol("Labels", evaluate_labeling, variants, **options)
    best = max(evaluation.results, key=lambda result: result.accuracy)
    split_count = len(best.splits)

    def format_mean(mean: float, deviation: float) -> str | None:
        if split_count == 1:
            return format_percentage(mean)
        return f"{format_percentage(mean)} ± {format_percentage(deviation)}"

    header = "Variant", "Accuracy", "mAP", "Mean confidence", "Unsure"
    rows = [
        (
            result.name,
            format_mean(result.accuracy, result.accuracy_deviation),
            format_mean(result.mean_average_precision, result.mean_average_precision_deviation),
            format_percentage(result.mean_confidence),
            format_percentage(fmean(split.abstention_rate for split in result.splits)),
        )
        for result in evaluation.results
    ]
    summary = (
        f"{format_count(split_count, 'split')} of {evaluation.training_count:,} training images "
        f"and {evaluation.test_count:,} test images."
    )
    summary += format_unreadable_note(evaluation.unreadable_count)
    if evaluation.excluded_labels:
        summary += f" Labels with too few images: {', '.join(evaluation.excluded_labels)}."
    draw_matrix = partial(plots.draw_confusion_matrix, best.splits[0])
    return Section(
        name="labels",
        title="What is this?",
        summary=summary,
        metrics=LabelingEvaluation.model_validate(evaluation),
        tables=[Table("Percentages.", header, rows)],
        plots=[Plot("confusion", f"Confusion matrix: {best.name}, first split", draw_matrix)],
    )
