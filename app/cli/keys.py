"""`pictrace keys`: manages the access keys of the HTTP API and the web page."""

from typing import Annotated, Literal

from typer import Argument, Option

from app.cli.groups import create_command_group
from app.cli.opening import open_engine
from app.cli.options import DataOption, JsonOption
from app.cli.output import format_local_time, print_json, print_stderr, print_stdout, print_table
lazy from app.schemas import access_keys as schemas

Role = Literal["search", "read", "write"]

cli = create_command_group(
    """Create, list and revoke access keys.

    Once a key has been created, every request to the server requires one, even on loopback.
    Commands require none: anyone who can read the data directory has full access.
    """,
    default="list",
)


@cli.command("create")
def create_key(
    name: Annotated[
        str, Argument(metavar="NAME", help="Identifies the key's user or purpose.")
    ] = "unnamed",
    role: Annotated[
        Role,
        Option(help="search: only query. read: also list and download. write: also modify."),
    ] = "read",
    collection: Annotated[
        str | None,
        Option("--collection", "-c", metavar="NAME", help="Restrict the key to this collection."),
    ] = None,
    data_directory: DataOption = None,
    as_json: Annotated[
        bool, Option("--json", help="Print the key and its secret as JSON.")
    ] = False,
) -> None:
    """Create a key, and print its secret once.

    Send the secret as `Authorization: Bearer SECRET`, or paste it into the web page. Nothing else
    is written to standard output, so KEY=$(pictrace keys create shop --role search) works.
    """
    with open_engine(data_directory, create=True) as engine:
        is_first_key = not engine.access_keys.has_any_key()
        key, secret = engine.access_keys.create_key(name, role, collection)
    if as_json:
        print_json(dict(schemas.AccessKey.model_validate(key), secret=secret))
    else:
        print_stdout(secret)
    scope = repr(collection) if collection else "every collection"
    print_stderr(f"Key {key.id} may {role} {scope}. Save its secret: only a hash is stored.")
    if is_first_key:
        print_stderr(f"Every request to a server of {engine.settings.data} now requires a key.")


@cli.command("list")
def list_keys(data_directory: DataOption = None, as_json: JsonOption = False) -> None:
    """List the keys, without their secrets. This is the default."""
    with open_engine(data_directory) as engine:
        keys = engine.access_keys.list_keys()
    if as_json:
        print_json({"keys": [schemas.AccessKey.model_validate(key) for key in keys]})
    elif keys:
        rows = (
            (
                key.id,
                key.name,
                key.role,
                key.collection or "(all)",
                format_local_time(key.created_at),
            )
            for key in keys
        )
        print_table(("Id", "Name", "Role", "Collection", "Created at"), rows)
    else:
        print_stderr("There are no keys. Create one with `pictrace keys create`.")


@cli.command("revoke")
def revoke_key(
    key_id: Annotated[
        int, Argument(metavar="ID", min=1, help="A key id, as listed by `pictrace keys`.")
    ],
    data_directory: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Revoke a key. A running server rejects it immediately."""
    with open_engine(data_directory) as engine:
        engine.access_keys.revoke_key(key_id)
    if as_json:
        print_json({"revoked": key_id})
    else:
        print_stdout(f"Revoked key {key_id}.")
