"""Reads the settings and opens the engine for a command."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from typer import TyperException
lazy from pydantic import ValidationError

from app.cli.options import drop_none_values
lazy from app.logs import configure_logging
lazy from indexer.catalog.database import CATALOG_FILENAME
lazy from indexer.engine import Engine
lazy from indexer.errors import NotFoundError, UnavailableError, to_client_error
lazy from indexer.settings import Settings


def read_settings(data_directory: Path | None = None, **overrides: Any) -> Settings:
    """Read the `PICTRACE_*` variables, apply the arguments over them, and configure logging."""
    try:
        settings = Settings(**drop_none_values(data=data_directory), **overrides)
    except ValidationError as error:
        # The values are omitted: one may be a password in the wrong variable.
        messages = (
            f"PICTRACE_{str(detail['loc'][0]).upper()}: {detail['msg']}."
            for detail in error.errors()
        )
        raise TyperException(" ".join(messages)) from None
    # Migration progress is logged at WARNING, so the default level of a command shows it.
    configure_logging(settings.log_level if "log_level" in settings.model_fields_set else "warning")
    return settings


def open_engine(data_directory: Path | None, *, create: bool = False, **overrides: Any) -> Engine:
    """The caller closes the engine. Without `create`, a missing store is an error."""
    with _pause_garbage_collector():
        settings = read_settings(data_directory, **overrides)
        engine_class = Engine  # Resolves the lazy import, which loads most libraries.

    try:
        if not (create or settings.database_url or (settings.data / CATALOG_FILENAME).exists()):
            detail = (
                f"There is no store in {settings.data}. Specify one with --data, or create one "
                "with `pictrace ingest FOLDER`."
            )
            raise NotFoundError("no_store", detail)
        return engine_class(settings)
    except OSError as error:
        detail = (
            f"Cannot open the store in {settings.data}: {error.strerror}. The data directory must "
            "be writable: check its permissions, or specify another with --data."
        )
        raise to_client_error(error) or UnavailableError("store_unavailable", detail) from error


@contextmanager
def _pause_garbage_collector() -> Iterator[None]:
    """Imports allocate many objects and no garbage, yet collection takes 25% of their time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
