"""`pictrace list`, `edit` and `delete`."""

from typing import Annotated, Literal

from typer import Argument, Exit, Option, TyperException

from app.cli.exit_handling import ExitCode
from app.cli.housekeeping import delete_unreferenced_blobs
from app.cli.opening import open_engine
from app.cli.options import DEFAULT_COLLECTION, CollectionOption, DataOption, JsonOption, YesOption
from app.cli.output import (
    format_count,
    format_percent,
    print_json,
    print_stderr,
    print_stdout,
    print_table,
    require_confirmation,
)
from app.cli.selection import (
    FilterOption,
    LabeledOption,
    PredictedOption,
    PrefixOption,
    build_filter,
    create_missing_key_error,
)
lazy from app.schemas import images as schemas
lazy from indexer.catalog.edits import Edit
lazy from indexer.catalog.images import Image, Selection
lazy from indexer.catalog.validation import parse_metadata
lazy from indexer.engine import Engine
lazy from indexer.management.images import count_targets

ImageOrder = Literal["oldest", "newest", "least_sure"]
KeysArgument = Annotated[list[str] | None, Argument(metavar="KEY", help="Image keys.")]


def list_images(
    keys: KeysArgument = None,
    prefix: PrefixOption = None,
    label: LabeledOption = None,
    predicted_label: PredictedOption = None,
    unlabeled_only: Annotated[
        bool, Option("--unlabelled", help="Only images with no assigned label.")
    ] = False,
    filter_json: FilterOption = None,
    order: Annotated[
        ImageOrder, Option(help="least_sure sorts by ascending classifier confidence.")
    ] = "oldest",
    limit: Annotated[
        int, Option("--limit", "-n", metavar="N", min=1, max=100_000, help="Images to show.")
    ] = 50,
    cursor: Annotated[
        str | None, Option(metavar="TEXT", help="Continue from the end of a previous page.")
    ] = None,
    collection: CollectionOption = DEFAULT_COLLECTION,
    data_directory: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """List a collection's images.

    Exits with 1 if no image matches. `pictrace export` writes every image with its metadata.
    """
    with open_engine(data_directory) as engine:
        combined_filter = build_filter(
            filter_json, prefix, label, predicted_label, keys, unlabeled_only=unlabeled_only
        )
        if order == "least_sure":
            engine.classifiers.get_report(collection)  # Raises if there is no classifier.
        page = engine.images.list_images(
            collection, Selection(filter=combined_filter), order=order, cursor=cursor, limit=limit
        )
    if as_json:
        print_json(schemas.ImagePage.model_validate(page))
    else:
        header = "Id", "Key", "Size", "Pages", "Labels", "Predicted", "Confidence"
        print_table(header, map(_format_row, page.images))
        hint = f" For more, add --cursor {page.next_cursor}" if page.next_cursor else ""
        print_stderr(f"{len(page.images):,} of {format_count(page.total, 'image')}.{hint}")
    if not page.images:
        raise Exit(ExitCode.NEGATIVE_RESULT)


def edit_images(
    keys: KeysArgument = None,
    new_labels: Annotated[
        list[str] | None,
        Option("--label", metavar="LABEL", help="Replace the labels. Repeatable; '' clears them."),
    ] = None,
    added_labels: Annotated[
        list[str] | None, Option("--add-label", metavar="LABEL", help="Add a label.")
    ] = None,
    removed_labels: Annotated[
        list[str] | None, Option("--remove-label", metavar="LABEL", help="Remove a label.")
    ] = None,
    metadata_json: Annotated[
        str | None,
        Option(
            "--metadata",
            metavar="JSON",
            help="""Merge an object such as '{"year": 1999}'. null removes a field.""",
        ),
    ] = None,
    prefix: PrefixOption = None,
    label: LabeledOption = None,
    predicted_label: PredictedOption = None,
    filter_json: FilterOption = None,
    collection: CollectionOption = DEFAULT_COLLECTION,
    data_directory: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Label images, or change their metadata.

    \b
      pictrace edit holiday/17.jpg holiday/18.jpg --label beach
      pictrace edit --prefix scans/1999/ --metadata '{"year": 1999}'
      pictrace edit --labelled kitten --remove-label kitten --add-label cat

    Exits with 1 if no image matches. To edit in a spreadsheet, see `pictrace export --help`.
    """
    if not (new_labels or added_labels or removed_labels or metadata_json is not None):
        raise TyperException(
            "Specify a change: --label, --add-label, --remove-label or --metadata."
        )
    with open_engine(data_directory) as engine:
        metadata = None
        if metadata_json is not None:
            metadata = parse_metadata(metadata_json)
        combined_filter = build_filter(filter_json, prefix, label, predicted_label, keys)
        selection = _require_selection(engine, collection, keys, combined_filter)
        edit = Edit(new_labels or None, added_labels or (), removed_labels or (), metadata)
        edited_count = engine.images.edit_images(collection, selection, edit)
    if as_json:
        print_json(schemas.Edited(edited=edited_count))
    else:
        print_stdout(f"Edited {format_count(edited_count, 'image')}.")
    if not edited_count:
        raise Exit(ExitCode.NEGATIVE_RESULT)


def delete_images(
    keys: KeysArgument = None,
    prefix: PrefixOption = None,
    label: LabeledOption = None,
    predicted_label: PredictedOption = None,
    filter_json: FilterOption = None,
    assume_yes: YesOption = False,
    collection: CollectionOption = DEFAULT_COLLECTION,
    data_directory: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete images from a collection.

    Files in an indexed directory are not deleted, and a rescan does not add them again. An
    original that was copied into the store is deleted with its image. Without keys, the command
    shows the number of matching images and asks for confirmation. Exits with 1 if none matches.
    """
    with open_engine(data_directory) as engine:
        combined_filter = build_filter(filter_json, prefix, label, predicted_label, keys)
        selection = _require_selection(engine, collection, keys, combined_filter)
        targets = engine.images.list_targets(collection, selection)
        if image_count := count_targets(targets):
            question = f"Delete {format_count(image_count, 'image')} from {collection!r}?"
            require_confirmation(question, assume_yes=assume_yes or bool(keys))
        image_count = engine.images.delete_images(collection, selection, targets)
        delete_unreferenced_blobs(engine)
    if as_json:
        print_json(schemas.Deleted(deleted=image_count))
    else:
        print_stdout(f"Deleted {format_count(image_count, 'image')}.")
    if not image_count:
        raise Exit(ExitCode.NEGATIVE_RESULT)


def _require_selection(
    engine: Engine, collection: str, keys: list[str] | None, combined_filter: str | None
) -> Selection:
    """Raise if there is no filter or a key does not exist, before anything is changed."""
    if combined_filter is None:
        raise TyperException(
            "Select images by key, or with --prefix, --labelled, --predicted or --filter. "
            """--filter '{"id": {"gt": 0}}' selects all images."""
        )
    for key in keys or ():
        if not engine.images.list_targets(collection, Selection(key=key)):
            raise create_missing_key_error(collection, key)
    return Selection(filter=combined_filter)


def _format_row(image: Image) -> tuple[object, ...]:
    return (
        image.id,
        image.key,
        f"{image.width}x{image.height}",
        image.pages if image.pages > 1 else None,
        ", ".join(image.labels),
        ", ".join(image.predicted_labels),
        format_percent(image.confidence),
    )
