"""Runs one command on several query images, which share the startup cost."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, BinaryIO

from typer import Argument, Exit, Option, TyperException

from app.cli.exit_handling import ExitCode, classify_error
from app.cli.output import print_json, print_stderr, print_stdout
from app.cli.selection import get_image_id
lazy from descriptors.decoding import ImageError
lazy from indexer.engine import Engine
lazy from indexer.errors import NotFoundError, TooLargeError
lazy from indexer.runtime.process_pool import ProcessLostError

QueryFilesArgument = Annotated[
    list[Path] | None, Argument(metavar="PICTURE", help="One or more image files.")
]
QueryKeysOption = Annotated[
    list[str] | None,
    Option("--key", metavar="KEY", help="Query with the stored image that has this key."),
]
QueryIdsOption = Annotated[
    list[int] | None,
    Option("--id", metavar="N", help="Query with the stored image that has this id."),
]

type Query = BinaryIO | int
"""An open image file, or the id of a stored image."""
type _QueryOpener = Callable[[], AbstractContextManager[Query]]


@dataclass(frozen=True, slots=True)
class QuerySet:
    paths: list[Path]
    keys: list[str]
    image_ids: list[int]

    def __post_init__(self) -> None:
        if not (self.paths or self.keys or self.image_ids):
            raise TyperException("Specify an image file, or a stored image with --key or --id.")

    def run_queries(
        self, engine: Engine, collection: str, run_query: Callable[[Query], bool], *, as_json: bool
    ) -> None:
        """`run_query` prints a result and returns whether it is non-empty.

        An invalid query is reported, and the others still run.
        """
        engine.collections.get_collection(collection)  # Raises if the collection does not exist.
        openers = list(self._iterate_openers(engine, collection))
        has_result = has_failure = False
        for name, open_query in openers:
            if len(openers) > 1 and not as_json:
                print_stdout(f"==> {name} <==")
            try:
                with open_query() as query:
                    has_result |= run_query(query)
            except (ImageError, ProcessLostError, TooLargeError, NotFoundError, OSError) as error:
                if len(openers) == 1 or (isinstance(error, OSError) and not error.filename):
                    raise
                has_failure = True
                _print_failure(name, error, as_json=as_json)
        if has_failure:
            raise Exit(ExitCode.INCOMPLETE)
        if not has_result:
            raise Exit(ExitCode.NEGATIVE_RESULT)

    def _iterate_openers(
        self, engine: Engine, collection: str
    ) -> Iterator[tuple[str, _QueryOpener]]:
        def open_file(path: Path) -> BinaryIO:
            return path.open("rb")

        def open_by_id(image_id: int) -> AbstractContextManager[int]:
            return nullcontext(image_id)

        def open_by_key(key: str) -> AbstractContextManager[int]:
            return open_by_id(get_image_id(engine, collection, key))

        for path in self.paths:
            yield str(path), partial(open_file, path)
        for key in self.keys:
            yield key, partial(open_by_key, key)
        for image_id in self.image_ids:
            yield f"image {image_id}", partial(open_by_id, image_id)


def _print_failure(query_name: str, error: Exception, *, as_json: bool) -> None:
    failure = classify_error(error)
    print_stderr(f"Failed: {query_name}: {failure.detail.removeprefix(f'{query_name}: ')}")
    if as_json:
        print_json({"code": failure.error_code, "detail": failure.detail})
