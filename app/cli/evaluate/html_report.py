"""Writes a self-contained HTML report, with its plots as PNG and its metrics as JSON beside it."""

import base64
import shlex
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from importlib.metadata import version
from itertools import compress
from pathlib import Path

import matplotlib
from matplotlib.colors import TABLEAU_COLORS
from matplotlib.figure import Figure

from app.cli.evaluate.sections import Plot, Section, Table, collect_metrics
from app.cli.output import escape_control_characters, format_json

_PAGE_FILENAME = "index.html"
_METRICS_FILENAME = "figures.json"

_HTML_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Pictrace evaluation</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 56rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 3rem; }
img { display: block; max-width: 100%; margin: 2rem 0; }
table { border-collapse: collapse; margin: 1.5rem 0; font-variant-numeric: tabular-nums; }
caption { text-align: left; color: #555; }
th, td { padding: .2rem .8rem; text-align: right; border-bottom: 1px solid #ddd; }
tr > :first-child { padding-left: 0; text-align: left; }
</style>
<h1>Pictrace evaluation</h1>"""


def write_report(sections: Sequence[Section], output_directory: Path) -> Path:
    """Write the report's files, and return the path of its page."""
    command = shlex.join(["pictrace", *sys.argv[1:]])
    lines = [
        _HTML_HEAD,
        f"<p>Pictrace {version('pictrace')}: {_render_element('code', command)}</p>",
    ]
    for section in sections:
        lines += [_render_element("h2", section.title), _render_element("p", section.summary)]
        for table in section.tables:
            lines += _render_table(table)
        for plot in section.plots:
            png_path = output_directory / f"{plot.file_stem}.png"
            _save_plot(plot, png_path)
            lines.append(_render_inline_image(png_path, plot.title))
    metrics_json = format_json(collect_metrics(sections))
    (output_directory / _METRICS_FILENAME).write_text(f"{metrics_json}\n", encoding="utf-8")
    page_path = output_directory / _PAGE_FILENAME
    page_path.write_text("\n".join(lines), encoding="utf-8")
    return page_path


def _escape_text(text: str) -> str:
    return escape(escape_control_characters(text))


def _render_element(tag: str, text: str | None) -> str:
    return f"<{tag}>{_escape_text(text or '')}</{tag}>"


def _render_table(table: Table) -> Iterator[str]:
    """Yield the table's HTML lines, omitting empty columns."""
    column_mask = [any(column) for column in zip(*table.rows, strict=True)]

    def render_row(tag: str, cells: Iterable[str | None]) -> str:
        elements = (_render_element(tag, cell) for cell in compress(cells, column_mask))
        return f"<tr>{''.join(elements)}</tr>"

    yield f"<table>{_render_element('caption', table.caption)}{render_row('th', table.header)}"
    for cells in table.rows:
        yield render_row("td", cells)
    yield "</table>"


def _render_inline_image(png_path: Path, alt_text: str) -> str:
    encoded_png = base64.b64encode(png_path.read_bytes()).decode()
    return f'<img alt="{_escape_text(alt_text)}" src="data:image/png;base64,{encoded_png}">'


def _save_plot(plot: Plot, path: Path) -> None:
    # Dollar signs in a label must not be parsed as math. Warnings about glyphs that the font lacks
    # are suppressed, because the tables show the same text.
    with (
        matplotlib.rc_context({"text.parse_math": False, "markers.fillstyle": "none"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure(figsize=(8.5, 4.8), layout="constrained")
        axes = figure.add_subplot(title=escape_control_characters(plot.title))
        axes.set_prop_cycle(
            color=list(TABLEAU_COLORS) * 3,
            marker=list("os^vD<>PX*") * 3,
            linestyle=[style for style in ("-", "--", ":") for _ in range(10)],
        )
        plot.draw(axes)
        figure.savefig(path, dpi=110)
