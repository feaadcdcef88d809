"""The `pictrace evaluate light` command."""

from dataclasses import replace
from functools import partial
from typing import Annotated

from typer import Option

from app.cli.evaluate import plots
from app.cli.evaluate.options import DirectoryArgument, JsonOption, ReportOption
from app.cli.evaluate.runner import EvaluationRunner, open_runner, output_results
from app.cli.evaluate.sections import Plot, Section, Table, format_percentage
from app.cli.options import IgnoredOption, drop_none_values
from app.cli.parameters import translate_validation_errors
lazy from app.cli.evaluate.schemas import IlluminationEvaluation
lazy from descriptors.keypoints import DifferentialParams
lazy from indexer.evaluation.illumination_protocol import SINGLE_SCALE_PARAMS, evaluate_illumination


def evaluate_light(
    directory: DirectoryArgument,
    scales: Annotated[
        int | None, Option(metavar="N", help="Scales per keypoint descriptor.  [default: 1]")
    ] = None,
    report_directory: ReportOption = None,
    as_json: JsonOption = False,
    collection: IgnoredOption = None,
    data: IgnoredOption = None,
) -> None:
    """Matching accuracy of 9, 8 and 7 invariants as lighting changes.

    FOLDER holds images of one scene, img1, img2 and so on, and for each after the first a text
    file H1to2p, H1to3p and so on with the 3x3 homography from img1 to it.
    """
    with open_runner(directory, report_directory) as runner:
        with translate_validation_errors("--scales"):
            params = replace(SINGLE_SCALE_PARAMS, **drop_none_values(scales=scales))
        section = _build_section(runner, params)
    output_results([section], report_directory, section.metrics if as_json else None)


def _build_section(runner: EvaluationRunner, params: DifferentialParams) -> Section:
    evaluation = runner.run_protocol("Illumination", evaluate_illumination, params)
    header = ["Image", "Keypoints", "Repeated"]
    header += [f"{result.invariant_count} invariants" for result in evaluation.results]
    rows = []
    for pairs in zip(*(result.pairs for result in evaluation.results), strict=True):
        counts = f"{pairs[0].keypoint_count:,}", f"{pairs[0].repeated_count:,}"
        percentages = [format_percentage(pair.correct_fraction, 1) for pair in pairs]
        rows.append((pairs[0].image_name, *counts, *percentages))
    draw_curves = partial(plots.draw_illumination_curves, evaluation)
    return Section(
        name="light",
        title="Do keypoints match as lighting changes?",
        summary="Each image is matched against the first.",
        metrics=IlluminationEvaluation.model_validate(evaluation),
        tables=[Table("Repeated keypoints whose nearest descriptor is correct, %", header, rows)],
        plots=[Plot("light", "Correct matches as lighting changes", draw_curves)],
    )
