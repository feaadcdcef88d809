"""Options that the `evaluate` subcommands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DirectoryArgument = Annotated[
    Path, Argument(metavar="FOLDER", help="The directory of images. It is not modified.")
]
SeedOption = Annotated[int, Option(metavar="N", min=0, max=2**31, help="The random seed.")]
ReportOption = Annotated[
    Path | None,
    Option(
        "--report",
        metavar="FOLDER",
        help="Also write an HTML report with plots, and the metrics as JSON, to this directory.",
    ),
]
JsonOption = Annotated[
    bool, Option("--json", help="Print all metrics as JSON, with fractions from 0 to 1.")
]
