"""The plots of the HTML report. Each function draws on the axes that it receives."""

from collections.abc import Sequence

lazy from matplotlib.axes import Axes

from app.cli.output import escape_control_characters
lazy from indexer.classification.report import ClassificationMetrics
lazy from indexer.evaluation.illumination_protocol import IlluminationEvaluation
lazy from indexer.evaluation.match_protocol import MatchingEvaluation
lazy from indexer.evaluation.similar_protocol import RetrievalEvaluation
lazy from indexer.evaluation.views import View

_MAX_NAME_LENGTH = 48
_MAX_LABELS_WITH_CELL_TEXT = 30
_MAX_LABELS_WITH_TICKS = 60


def draw_precision_recall_curves(evaluation: RetrievalEvaluation, axes: Axes) -> None:
    for result in evaluation.results:
        recalls = [100 * point.recall for point in result.curve]
        precisions = [100 * point.precision for point in result.curve]
        axes.plot(recalls, precisions, marker="", label=_format_name(result.name))
    axes.set(xlabel="Recall, %", ylabel="Precision, %", xlim=(0, 100), ylim=(0, 101))
    _add_grid_and_legend(axes)


def draw_rank_curves(
    evaluation: MatchingEvaluation, crop_views: Sequence[View], axes: Axes
) -> None:
    window_sizes = [100 * view.area_fraction for view in crop_views]
    for result in evaluation.results:
        ranks = [metrics.mean_rank for metrics in result.view_metrics if metrics.view in crop_views]
        axes.plot(window_sizes, ranks, label=_format_name(result.name))
    axes.set(xlabel="Window, % of the image", ylabel="Mean rank (1 is best)", yscale="log")
    max_rank = max(10, axes.get_ylim()[1])
    ticks = [digit * 10**power for power in range(9) for digit in (1, 2, 5)]
    axes.set(xticks=window_sizes, yticks=[tick for tick in ticks if tick <= max_rank])
    axes.set_ylim(0.9, max_rank)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("")
    axes.invert_xaxis()
    _add_grid_and_legend(axes)


def draw_miss_rates(evaluation: MatchingEvaluation, axes: Axes) -> None:
    view_names = [metrics.view.name for metrics in evaluation.results[0].view_metrics]
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.set_figwidth(max(figure.get_figwidth(), 2 + 0.3 * len(view_names)))
    bar_width = 0.8 / len(evaluation.results)
    for index, result in enumerate(evaluation.results):
        positions = [tick - 0.4 + (index + 0.5) * bar_width for tick in range(len(view_names))]
        miss_rates = [100 * metrics.miss_rate for metrics in result.view_metrics]
        hatch = "//" * (index // 10)  # The palette has 10 colors.
        axes.bar(positions, miss_rates, bar_width, label=_format_name(result.name), hatch=hatch)
    axes.set_xticks(range(len(view_names)), view_names, rotation=40, ha="right")
    axes.set(ylabel="Missed, %", ylim=(0, max(10, axes.get_ylim()[1])))
    _add_grid_and_legend(axes)


def draw_illumination_curves(evaluation: IlluminationEvaluation, axes: Axes) -> None:
    for result in evaluation.results:
        image_names = [_format_name(pair.image_name) for pair in result.pairs]
        percentages = [100 * pair.correct_fraction for pair in result.pairs]
        axes.plot(image_names, percentages, label=f"{result.invariant_count} invariants")
    axes.set(ylabel="Correct matches, %", ylim=(0, 100))
    _add_grid_and_legend(axes)


def draw_confusion_matrix(metrics: ClassificationMetrics, axes: Axes) -> None:
    names = [_format_name(label_metrics.label) for label_metrics in metrics.labels]
    percentages = [[100 * count / max(1, sum(row)) for count in row] for row in metrics.confusion]
    figure = axes.get_figure(root=True)
    assert figure is not None
    side_inches = 4.5 + 0.22 * min(len(names), _MAX_LABELS_WITH_TICKS)
    figure.set_size_inches(side_inches + 1, side_inches)
    heatmap = axes.imshow(percentages, cmap="Blues", vmin=0, vmax=100)
    figure.colorbar(heatmap, shrink=0.7, label="% of the true label's images")
    axes.set(xlabel="Predicted label", ylabel="True label")
    if len(names) <= _MAX_LABELS_WITH_TICKS:
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(names)), names)
    if len(names) > _MAX_LABELS_WITH_CELL_TEXT:
        return
    for y, row in enumerate(percentages):
        for x, percentage in enumerate(row):
            if round(percentage):
                color = "white" if percentage > 55 else "black"
                axes.text(x, y, f"{percentage:.0f}", ha="center", va="center", color=color, size=8)


def _format_name(name: str) -> str:
    name = escape_control_characters(name)
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[: _MAX_NAME_LENGTH - 1]}…"


def _add_grid_and_legend(axes: Axes) -> None:
    axes.grid(alpha=0.3)
    axes.set_axisbelow(True)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
