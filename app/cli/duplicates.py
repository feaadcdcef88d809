"""`pictrace duplicates`: finds, lists and dismisses duplicate groups."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Literal

from typer import Exit, Option, TyperException

from app.cli.exit_handling import ExitCode
from app.cli.job_reports import complete_job_or_exit
from app.cli.opening import open_engine
from app.cli.options import (
    DEFAULT_COLLECTION,
    CollectionOption,
    DataOption,
    JsonOption,
    NoWaitOption,
)
from app.cli.output import (
    format_count,
    format_percent,
    print_json,
    print_stderr,
    print_stdout,
    print_table,
)
from app.cli.search_reports import format_relation
lazy from app.schemas import duplicates as schemas
lazy from indexer.duplicates.listing import DuplicateGroup, GroupPage
lazy from indexer.engine import Engine

# This repeats the indexer's type, whose import would slow `--help`. A test compares them.
DuplicateLevel = Literal["exact", "same_content", "variants"]


def find_duplicates(
    against: Annotated[
        str | None,
        Option(metavar="NAME", help="Search another collection for this collection's images."),
    ] = None,
    level: Annotated[
        DuplicateLevel,
        Option(
            help="exact: equal bytes. same_content: also copies and crops with no differences. "
            "variants: also edited images, caption bars and bursts."
        ),
    ] = "same_content",
    show_only: Annotated[
        bool, Option("--show", help="Only show the groups from the previous run.")
    ] = False,
    not_duplicates: Annotated[
        list[str] | None,
        Option(
            metavar="ID,ID",
            help="Record that no two of these images are duplicates, then show the groups. To "
            "remove one image from a group, give its id and that of the group's first image.",
        ),
    ] = None,
    show_dismissals: Annotated[
        bool, Option("--dismissals", help="Only list the --not-duplicates decisions.")
    ] = False,
    undo_dismissals: Annotated[
        list[str] | None,
        Option(
            "--undo-dismissal",
            metavar="ID,ID",
            help="Undo the --not-duplicates decisions that name these images.",
        ),
    ] = None,
    no_wait: NoWaitOption = False,
    collection: CollectionOption = DEFAULT_COLLECTION,
    data_directory: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Group the copies of each image.

    Copies may be resized, recompressed, cropped, rotated or mirrored. A second run compares only
    new images. Nothing is deleted: use `pictrace delete`. Exits with 1 if there are no duplicates.

    \b
      pictrace duplicates
      pictrace duplicates --level variants --show
      pictrace duplicates --collection test --against training
      pictrace duplicates --not-duplicates 12,40
    """
    dismissals = [_parse_image_ids(text, "--not-duplicates") for text in not_duplicates or ()]
    undone = [_parse_image_ids(text, "--undo-dismissal") for text in undo_dismissals or ()]
    with open_engine(data_directory) as engine:
        for image_ids in dismissals:
            engine.duplicates.dismiss_images(collection, image_ids)
            print_stderr(f"Recorded that {', '.join(map(str, image_ids))} are not duplicates.")
        for image_ids in undone:
            count = engine.duplicates.undo_dismissals(collection, image_ids=image_ids)
            print_stderr(f"Undid {format_count(count, 'dismissal')}.")
        if show_dismissals:
            _print_dismissals(engine, collection, as_json=as_json)
            return
        if not (show_only or dismissals or undone):
            job = engine.duplicates.submit_job(collection, against)
            complete_job_or_exit(engine, job, no_wait=no_wait, as_json=as_json)
        groups = list(engine.duplicates.iterate_groups(collection, against, level))
    if as_json:
        print_json(schemas.GroupPage.model_validate(GroupPage(groups, len(groups), None)))
    elif groups:
        header = "Group", "Id", "Collection", "Key", "Size", "It is", "Probability"
        print_table(header, _iterate_rows(groups, include_collection=against is not None))
        image_count = sum(len(group.images) for group in groups)
        byte_count = sum(group.reclaimable_bytes for group in groups)
        print_stderr(
            f"{format_count(image_count, 'image')} in {format_count(len(groups), 'group')}. "
            f"Keeping only the first of each would free {format_count(byte_count, 'byte')}."
        )
    else:
        print_stdout("No duplicates were found.")
    if not (groups or dismissals or undone):
        raise Exit(ExitCode.NEGATIVE_RESULT)


def _print_dismissals(engine: Engine, collection: str, *, as_json: bool) -> None:
    page = engine.duplicates.list_dismissals(collection)
    dismissals = page.dismissals
    while page.next_cursor:
        page = engine.duplicates.list_dismissals(collection, cursor=page.next_cursor)
        dismissals += page.dismissals
    if as_json:
        print_json(schemas.DismissalPage.model_validate(replace(page, dismissals=dismissals)))
    elif dismissals:
        rows = [(",".join(map(str, dismissal.image_ids)),) for dismissal in dismissals]
        print_table(("Not duplicates",), rows)
    else:
        print_stdout("There are no dismissals.")


def _parse_image_ids(text: str, flag: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise TyperException(f"{flag} takes ids such as 12,40, not {text!r}.") from None


def _iterate_rows(
    groups: list[DuplicateGroup], *, include_collection: bool
) -> Iterator[tuple[object, ...]]:
    for group_number, group in enumerate(groups, 1):
        relation_cells = {
            pair.a: (
                f"{format_relation(pair.relation, pair.mirrored)} {pair.b}",
                format_percent(pair.probability),
            )
            for pair in group.pairs
        }
        for member in group.images:
            image = member.image
            if member.shares_file:
                relation_cells[image.id] = "a link to a file above", None
            yield (
                group_number,
                image.id,
                member.collection if include_collection else None,
                image.key,
                f"{image.width}x{image.height}",
                *relation_cells.get(image.id, ("the one to keep", None)),
            )
