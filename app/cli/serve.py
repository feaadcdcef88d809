"""`pictrace serve` and `pictrace worker`, which run until they receive a signal."""

import logging
import signal
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from app.cli.exit_handling import SignalExit
from app.cli.opening import open_engine
from app.cli.options import (
    DEFAULT_COLLECTION,
    CollectionOption,
    DataOption,
    ExcludeOption,
    FollowLinksOption,
    drop_none_values,
)
from app.cli.process_locks import hold_process_lock
lazy from app.api.server import run_server
lazy from app.demo.collection import prepare_demo
lazy from app.logs import configure_logging

logger = logging.getLogger("pictrace")


def serve_store(
    directory: Annotated[
        Path | None,
        Argument(
            metavar="FOLDER",
            help="Index this directory in place, and rescan it periodically. It is not modified.",
        ),
    ] = None,
    host: Annotated[
        str | None,
        Option(
            metavar="ADDRESS",
            help="The address to listen on. A non-loopback address requires an access key.  "
            "[default: 127.0.0.1]",
        ),
    ] = None,
    port: Annotated[
        int | None,
        Option(metavar="N", min=0, max=65535, help="8000 by default; 0 selects a free port."),
    ] = None,
    demo: Annotated[
        bool, Option("--demo", help="Add a collection of sample images and queries.")
    ] = False,
    exclusion_patterns: ExcludeOption = None,
    follow_links: FollowLinksOption = False,
    collection: CollectionOption = DEFAULT_COLLECTION,
    data_directory: DataOption = None,
) -> None:
    """Run the web page, the HTTP API and a worker.

    The page is at http://127.0.0.1:8000, and the API reference at /docs. Ctrl-C stops the server.
    Unfinished jobs resume at the next start.
    """
    overrides = drop_none_values(host=host, port=port)
    with open_engine(data_directory, create=True, **overrides) as engine, ExitStack() as locks:
        configure_logging(engine.settings.log_level)
        if demo:
            prepare_demo(engine)
        if directory:
            engine.schedule_directory_scans(
                collection, directory, exclusion_patterns or (), follow_links=follow_links
            )
        locks.enter_context(hold_process_lock("server", engine.settings.data))
        if engine.settings.worker:
            locks.enter_context(hold_process_lock("worker", engine.settings.data))
        run_server(engine)


def run_worker(data_directory: DataOption = None) -> None:
    """Run a worker without the web page or the API.

    It runs queued jobs until it is stopped. Any number of workers can share one store.
    PICTRACE_PROCESSES sets the number of cores that it uses.
    """
    with (
        suppress(SignalExit),
        open_engine(data_directory, create=True) as engine,
        hold_process_lock("worker", engine.settings.data),
    ):
        configure_logging(engine.settings.log_level)
        engine.start_worker()
        logger.info("worker ready on the store %s", engine.settings.data)
        while True:
            signal.pause()
