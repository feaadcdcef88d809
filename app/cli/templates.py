"""`pictrace templates`: manages the logos, frames and forms that are no evidence of a match."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from app.cli.groups import create_command_group
from app.cli.opening import open_engine
from app.cli.options import DEFAULT_COLLECTION, CollectionOption, DataOption, JsonOption
from app.cli.output import format_local_time, print_json, print_stderr, print_stdout, print_table
lazy from app.schemas import templates as schemas

cli = create_command_group(
    """Add, list and delete templates.

    A template is a logo, a frame or a blank form. What two images share with it is no evidence
    that they match.
    """,
    default="list",
)


@cli.command("add")
def add_template(
    path: Annotated[Path, Argument(metavar="FILE", help="An image of the template alone.")],
    collection: CollectionOption = DEFAULT_COLLECTION,
    data_directory: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Register a template."""
    with path.open("rb") as stream, open_engine(data_directory, create=True) as engine:
        template = engine.templates.add_template(collection, stream, path.name)
    if as_json:
        print_json(schemas.Template.model_validate(template))
    else:
        print_stdout(f"Registered template {template.id} in {collection!r}.")


@cli.command("list")
def list_templates(
    collection: CollectionOption = DEFAULT_COLLECTION,
    data_directory: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the templates. This is the default."""
    with open_engine(data_directory) as engine:
        templates = engine.templates.list_templates(collection)
    if as_json:
        print_json(schemas.TemplateList.model_validate({"templates": templates}))
    elif templates:
        rows = (
            (template.id, template.name, format_local_time(template.created_at))
            for template in templates
        )
        print_table(("Id", "Name", "Created at"), rows)
    else:
        print_stderr("There are no templates. Register one with `pictrace templates add FILE`.")


@cli.command("delete")
def delete_template(
    template_id: Annotated[
        int, Argument(metavar="ID", min=1, help="A template id, as listed by `pictrace templates`.")
    ],
    collection: CollectionOption = DEFAULT_COLLECTION,
    data_directory: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete a template."""
    with open_engine(data_directory) as engine:
        deleted_count = engine.templates.delete_templates(collection, template_id)
    if as_json:
        print_json({"deleted": deleted_count})
    else:
        print_stdout(f"Deleted template {template_id}.")
