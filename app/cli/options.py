"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

DEFAULT_COLLECTION = "default"

DataOption = Annotated[
    Path | None,
    Option(
        "--data",
        metavar="DIR",
        help="The data directory.  [default: $PICTRACE_DATA, or ~/.local/share/pictrace]",
    ),
]
CollectionOption = Annotated[
    str, Option("--collection", "-c", metavar="NAME", help="The collection to use.")
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON in the HTTP API's format.")]
YesOption = Annotated[bool, Option("--yes", "-y", help="Do not ask for confirmation.")]
NoWaitOption = Annotated[
    bool, Option("--no-wait", help="Queue the job and exit. A server or a worker runs it.")
]
FollowLinksOption = Annotated[
    bool,
    Option(
        "--follow-links",
        help="Also index symlinks to files outside the directory. Later scans keep those images "
        "while the links keep their targets.",
    ),
]
ExcludeOption = Annotated[
    list[str] | None,
    Option(
        "--exclude",
        metavar="PATTERN",
        help="Skip files or directories such as '*.xmp' or 'drafts'. Repeatable. "
        "A directory's patterns are stored; --exclude '' clears them.",
    ),
]
IgnoredOption = Annotated[str | None, Option(hidden=True)]
"""Lets a script pass `--data` and `--collection` to commands that need no store."""


def drop_none_values(**options: Any) -> dict[str, Any]:
    """Return the options that the user set, so that the callee's defaults apply to the rest."""
    return {name: value for name, value in options.items() if value is not None}
