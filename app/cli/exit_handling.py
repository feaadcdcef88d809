"""Exit codes, signal handlers, and the conversion of exceptions to one-line errors."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import NamedTuple

import typer

from app.cli.output import print_stderr
lazy from indexer.errors import UnavailableError, to_client_error

logger = logging.getLogger(__name__)

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class ExitCode(IntEnum):
    SUCCESS = 0
    NEGATIVE_RESULT = 1
    """No hit, no match, or a store with unrepaired faults."""
    INVALID_REQUEST = 2
    INCOMPLETE = 3
    """Some files failed, or the job failed or was cancelled."""
    UNAVAILABLE = 4
    """The request is valid, but the store, the disk or the database is unavailable."""
    INTERNAL_ERROR = 5
    BROKEN_PIPE = 128 + signal.SIGPIPE


class SignalExit(SystemExit):
    """Raised on SIGINT and SIGTERM, so that context managers release their resources."""


class CommandFailure(NamedTuple):
    exit_code: ExitCode
    error_code: str
    detail: str


def install_signal_handlers() -> None:
    def handle_signal(signal_number: int, _frame: object) -> None:
        # A second signal terminates the process immediately. The store is crash-safe.
        for stop_signal in _STOP_SIGNALS:
            signal.signal(stop_signal, signal.SIG_DFL)
        raise SignalExit(128 + signal_number)

    for stop_signal in _STOP_SIGNALS:
        signal.signal(stop_signal, handle_signal)


def classify_error(error: Exception) -> CommandFailure:
    if isinstance(error, typer.Abort):
        return CommandFailure(ExitCode.INVALID_REQUEST, "declined", "Nothing was changed.")
    if isinstance(error, typer.TyperException):
        detail = " ".join(error.format_message().split())
        if context := getattr(error, "ctx", None):
            detail = f"{detail.removesuffix('.')}. See `{context.command_path} --help`."
        return CommandFailure(ExitCode.INVALID_REQUEST, "bad_request", detail)
    if client_error := to_client_error(error):
        is_unavailable = isinstance(client_error, UnavailableError)
        exit_code = ExitCode.UNAVAILABLE if is_unavailable else ExitCode.INVALID_REQUEST
        return CommandFailure(exit_code, client_error.code, client_error.detail)
    if isinstance(error, OSError) and error.filename:
        detail = f"{error.filename}: {error.strerror}."
        return CommandFailure(ExitCode.INVALID_REQUEST, "bad_path", detail)
    logger.debug("the command failed", exc_info=error)
    detail = (
        f"Internal error: {type(error).__name__}. For the traceback, run the command again with "
        "PICTRACE_LOG_LEVEL=debug."
    )
    return CommandFailure(ExitCode.INTERNAL_ERROR, "internal_error", detail)


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Convert an exception to one line on stderr and an exit code."""
    try:
        yield
        sys.stdout.flush()
    except typer.Exit:
        raise
    except BrokenPipeError:
        sys.exit(ExitCode.BROKEN_PIPE)
    except Exception as error:
        failure = classify_error(error)
        print_stderr(f"pictrace: {failure.detail}")
        sys.exit(failure.exit_code)


def discard_unwritable_output() -> None:
    """Without this, the interpreter's final flush of a closed stdout would print an error."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
