"""`pictrace train`, `classify` and `labels`."""

from typing import Annotated, Any, Literal

from typer import Exit, Option

from app.cli.exit_handling import ExitCode
from app.cli.job_reports import complete_job_or_exit
from app.cli.opening import open_engine
from app.cli.options import (
    DEFAULT_COLLECTION,
    CollectionOption,
    DataOption,
    JsonOption,
    NoWaitOption,
    drop_none_values,
)
from app.cli.output import (
    format_count,
    format_percent,
    print_json,
    print_stderr,
    print_stdout,
    print_table,
)
from app.cli.parameters import parse_preset, translate_validation_errors
from app.cli.queries import Query, QueryFilesArgument, QueryIdsOption, QueryKeysOption, QuerySet
lazy from app.schemas import labels as schemas
lazy from descriptors.ssm.params import PRESETS, SsmParams
lazy from indexer.classification.options import TrainingOptions
lazy from indexer.classification.report import ClassifierReport
lazy from indexer.models import Prediction

Representation = Literal["bovw", "reordered", "spm", "ssm"]
CostOption = Annotated[
    float | None,
    Option(
        "--cost",
        metavar="C",
        help="The SVM's C; a lower value tolerates label noise. Default: chosen automatically.",
    ),
]
ColorOption = Annotated[
    bool | None,
    Option("--colour/--no-colour", help="Use color features. Default: on, except in `paper`."),
]

_PRINTED_SCORE_COUNT = 5


def train_classifier(
    show_only: Annotated[
        bool, Option("--show", help="Only show the current classifier's report.")
    ] = False,
    min_probability: Annotated[
        float | None, Option(metavar="P", help="Predict no label with a lower probability.")
    ] = None,
    preset: Annotated[
        str, Option(metavar="NAME", help="tuned, paper, or parameters as JSON.")
    ] = "tuned",
    representation: Annotated[
        Representation | None, Option(help="How regions are compared.  [default: ssm]")
    ] = None,
    slots: Annotated[
        int | None, Option(metavar="K", help="The number of semantic region classes in `ssm`.")
    ] = None,
    alpha: Annotated[
        float | None,
        Option(
            metavar="FRACTION",
            help="The weight of semantic versus spatial matching. Default: chosen automatically.",
        ),
    ] = None,
    cost: CostOption = None,
    use_color: ColorOption = None,
    seed: Annotated[int | None, Option(metavar="N", help="The random seed.")] = None,
    no_wait: NoWaitOption = False,
    collection: CollectionOption = DEFAULT_COLLECTION,
    data_directory: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train a classifier on the labeled images, and predict labels for all images.

    It needs at least two labels with a few images each: assign them with `pictrace edit`, or with
    `pictrace ingest` and --manifest or --label-by-folder. No option is required. The report is
    cross-validated. A prediction never overwrites an assigned label.

    \b
      pictrace train
      pictrace list --unlabelled --order least_sure     the images to label next
      pictrace list --predicted cat
    """
    failed_count = 0
    with open_engine(data_directory) as engine:
        if not show_only:
            overrides = drop_none_values(
                representation=representation,
                slots=slots,
                alpha=alpha,
                cost=cost,
                colour=use_color,
                min_probability=min_probability,
                seed=seed,
            )
            options = build_training_options(preset, **overrides)
            job = engine.classifiers.submit_training_job(collection, options)
            job = complete_job_or_exit(engine, job, no_wait=no_wait, as_json=as_json)
            if failed_count := job.failed:
                failed_images = format_count(failed_count, "image")
                print_stderr(f"No prediction for {failed_images}. {job.detail or ''}")
        report = engine.classifiers.get_report(collection)
    if as_json:
        print_json(schemas.ClassifierReport.model_validate(report))
    else:
        _print_report(report)
    if failed_count:
        raise Exit(ExitCode.INCOMPLETE)


def classify_images(
    paths: QueryFilesArgument = None,
    keys: QueryKeysOption = None,
    image_ids: QueryIdsOption = None,
    collection: CollectionOption = DEFAULT_COLLECTION,
    data_directory: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Predict an image's labels, after `pictrace train`.

    The image is not stored. Exits with 1 if the classifier predicts no label. --json prints one
    line per image.
    """
    queries = QuerySet(paths or [], keys or [], image_ids or [])
    with open_engine(data_directory) as engine:

        def run_query(query: Query) -> bool:
            prediction = engine.classifiers.classify_image(collection, query)
            if as_json:
                print_json(schemas.Classification.model_validate(prediction))
            else:
                _print_prediction(prediction)
            return bool(prediction.labels)

        queries.run_queries(engine, collection, run_query, as_json=as_json)


def count_labels(
    collection: CollectionOption = DEFAULT_COLLECTION,
    data_directory: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Count the images of each assigned and predicted label."""
    with open_engine(data_directory) as engine:
        counts = engine.classifiers.count_labels(collection)
    if as_json:
        print_json(schemas.LabelCounts.model_validate(counts))
    elif labels := sorted({*counts.labels, *counts.predicted_labels}):
        rows = (
            (label, counts.labels.get(label, 0), counts.predicted_labels.get(label, 0))
            for label in labels
        )
        print_table(("Label", "Assigned", "Predicted"), rows)
    else:
        print_stderr("No image has a label yet. See `pictrace edit --help`.")


def build_training_options(preset: str, **overrides: Any) -> TrainingOptions:
    # A preset is passed by name, because the name also sets the default of `colour`.
    ssm: Any = parse_preset(preset, {name: name for name in PRESETS}, SsmParams)
    with translate_validation_errors("these options"):
        return TrainingOptions(ssm=ssm, **overrides)


def _print_prediction(prediction: Prediction) -> None:
    print_stdout(", ".join(prediction.labels) or "No label reaches the minimum probability.")
    scores = prediction.scores[: max(_PRINTED_SCORE_COUNT, len(prediction.labels))]
    rows = ((format_percent(score.probability, 1), score.label) for score in scores)
    print_table(("Probability", "Label"), rows)


def _print_report(report: ClassifierReport) -> None:
    training_images = format_count(report.image_count, "image")
    print_stdout(f"Classifier {report.version} was trained on {training_images}.")
    print_stdout(
        f"On held-out images: accuracy {report.accuracy:.1%}, abstention rate "
        f"{report.abstention_rate:.1%}, mAP {report.mean_average_precision:.1%}."
    )
    rows = (
        (
            metrics.label,
            metrics.image_count,
            format_percent(metrics.precision),
            format_percent(metrics.recall),
            _format_top_confusion(report, label_index),
        )
        for label_index, metrics in enumerate(report.labels)
    )
    print_stdout()
    print_table(("Label", "Images", "Precision", "Recall", "Most confused with"), rows)
    for note in report.notes:
        print_stdout(note)


def _format_top_confusion(report: ClassifierReport, label_index: int) -> str | None:
    """Format the most frequent wrong prediction for a label, or return None if there is none."""
    counts = enumerate(report.confusion[label_index])
    count, other_index = max((count, index) for index, count in counts if index != label_index)
    return f"{report.labels[other_index].label} ({count:,})" if count else None
