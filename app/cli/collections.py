"""`pictrace collections`: lists, configures and deletes collections."""

from typing import Annotated, Any

from typer import Argument, Exit, Option, TyperException

from app.cli.exit_handling import ExitCode
from app.cli.groups import create_command_group
from app.cli.housekeeping import delete_unreferenced_blobs, save_index_snapshots
from app.cli.job_reports import is_successful, print_job_report
from app.cli.job_waiter import JobWaiter
from app.cli.opening import open_engine
from app.cli.options import (
    DEFAULT_COLLECTION,
    CollectionOption,
    DataOption,
    JsonOption,
    NoWaitOption,
    YesOption,
    drop_none_values,
)
from app.cli.output import (
    format_count,
    print_json,
    print_stderr,
    print_stdout,
    print_table,
    require_confirmation,
)
from app.cli.parameters import parse_preset
lazy from app.schemas import collections as schemas
lazy from descriptors.extractor import Extractor
lazy from descriptors.registry import get_extractor, list_extractors
lazy from indexer.catalog.collections import Collection

cli = create_command_group("List, configure and delete collections.", default="list")


@cli.command("list")
def list_collections(data_directory: DataOption = None, as_json: JsonOption = False) -> None:
    """List the collections. This is the default."""
    with open_engine(data_directory) as engine:
        collections = engine.collections.list_collections()
    if as_json:
        replies = list(map(schemas.CollectionReply.from_collection, collections))
        semantic_models = list(engine.settings.semantic_models)
        print_json(schemas.CollectionList(collections=replies, semantic_models=semantic_models))
    elif collections:
        _print_collections(collections)
    else:
        print_stderr("There are no collections. `pictrace ingest` creates one.")


@cli.command("configure")
def configure_collection(
    name: Annotated[str | None, Argument(metavar="NAME", help="The same as --collection.")] = None,
    semantic: Annotated[
        str | None,
        Option(
            metavar="MODEL",
            help="Search and label with an embedding model such as facebook/dinov2-small, or "
            "`off`. Requires: pip install 'pictrace[semantic]'",
        ),
    ] = None,
    cmed: Annotated[
        str | None,
        Option(
            metavar="PRESET",
            help="For similar images: tuned, paper, paper_pyramid, or parameters as JSON.",
        ),
    ] = None,
    invariants: Annotated[
        str | None,
        Option(metavar="PRESET", help="For matches: steered, differential, or parameters as JSON."),
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Set any descriptor by its name. Repeatable."),
    ] = None,
    no_wait: NoWaitOption = False,
    collection: CollectionOption = DEFAULT_COLLECTION,
    data_directory: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Create a collection, or change its settings.

    Omitted settings are unchanged. A job extracts the stored images' features again, and the
    previous settings serve searches until it is done.

    \b
      pictrace collections configure --semantic facebook/dinov2-small
      pictrace collections configure trial --cmed '{"depth": 2}' --invariants differential
    """
    name = collection if name is None else name
    settings = drop_none_values(cmed=cmed, invariants=invariants, semantic=semantic)
    settings |= dict(map(_parse_assignment, assignments or ()))
    with open_engine(data_directory, create=True) as engine:
        changes = {
            extractor_name: _parse_setting(get_extractor(extractor_name), text)
            for extractor_name, text in settings.items()
        }
        job = engine.collections.configure_collection(name, changes).job
        if job and not no_wait:
            job = JobWaiter(engine).wait_for_job(job)
            save_index_snapshots(engine, name)
        configured = engine.collections.get_collection(name)
        if as_json:
            print_json(schemas.CollectionReply.from_collection(configured, job))
        else:
            if job:
                print_job_report(engine, job, as_json=False)
            _print_collections([configured])
    if job and not is_successful(job):
        raise Exit(ExitCode.INCOMPLETE)


@cli.command("delete")
def delete_collection(
    name: Annotated[str, Argument(metavar="NAME", help="The collection to delete.")],
    assume_yes: YesOption = False,
    data_directory: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete a collection and all its images, after confirmation.

    Its labels are deleted too, and so are originals that were copied into the store. Files in an
    indexed directory are not deleted.
    """
    with open_engine(data_directory) as engine:
        image_count = engine.collections.get_collection(name).image_count
        subject = f"{name!r} and its {format_count(image_count, 'image')}"
        require_confirmation(f"Delete {subject}?", assume_yes=assume_yes)
        engine.collections.delete_collection(name)
        delete_unreferenced_blobs(engine)
    if as_json:
        print_json({"deleted": image_count})
    else:
        print_stdout(f"Deleted {subject}.")


def _parse_assignment(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    names = [extractor.name for extractor in list_extractors()]
    if name not in names or not value:
        raise TyperException(f"--set takes NAME=VALUE, where NAME is one of {', '.join(names)}.")
    return name, value


def _parse_setting(extractor: Extractor[Any, Any], text: str) -> Any:
    """Return parameters, a model name, or None to disable an optional extractor."""
    if extractor.is_optional and text == "off":
        return None
    if extractor.uses_model:
        return text
    return parse_preset(text, extractor.presets, extractor.params_type)


def _format_setting(extractor: Extractor[Any, Any], params: Any) -> str:
    if params is None:
        return "off"
    setting = extractor.format_setting(params)
    return setting if isinstance(setting, str) else "custom"


def _print_collections(collections: list[Collection]) -> None:
    extractors = list_extractors()
    setting_titles = (extractor.name.capitalize() for extractor in extractors)
    header = "Name", "Images", "Queued", *setting_titles, "Classifier", "Note"
    rows = [
        (
            collection.name,
            f"{collection.image_count:,}",
            f"{collection.pending_count:,}" if collection.pending_count else None,
            *(
                _format_setting(extractor, collection.settings.params[extractor.name])
                for extractor in extractors
            ),
            "none" if collection.classifier_id is None else "trained",
            "new settings are being applied" if collection.next_settings else None,
        )
        for collection in collections
    ]
    print_table(header, rows)
