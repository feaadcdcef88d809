"""`pictrace export`: writes a collection's catalog and vectors to files."""

import codecs
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, BinaryIO, TextIO, cast

from typer import Argument, Option, TyperException
lazy import numpy as np

from app.cli.opening import open_engine
from app.cli.options import DEFAULT_COLLECTION, CollectionOption, DataOption
from app.cli.output import format_count, format_json, print_stderr
from app.cli.progress import show_progress_bar
from app.cli.selection import (
    FilterOption,
    LabeledOption,
    PredictedOption,
    PrefixOption,
    build_filter,
    count_images,
)
lazy from app.schemas import images as schemas
lazy from indexer.catalog.images import Selection
lazy from indexer.export.csv_writer import write_csv
lazy from indexer.export.recognition import is_catalog_export, is_vector_export
lazy from indexer.ingest.manifests.baseline import BASELINE_FIELD, Baseline
lazy from indexer.storage.atomic_files import write_atomically

_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson", ".json")


def export_collection(
    output_path: Annotated[
        Path | None, Argument(metavar="FILE", help="The output file. Default: standard output.")
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Write JSON Lines, not CSV. The suffix .jsonl implies this.")
    ] = False,
    vectors_path: Annotated[
        Path | None,
        Option(
            "--vectors",
            metavar="FILE",
            help="Also write a NumPy .npz with one row per page: `id`, `page`, `cmed`, and "
            "`embedding` if the collection has a model.",
        ),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace an existing file that is not an export.")
    ] = False,
    prefix: PrefixOption = None,
    label: LabeledOption = None,
    predicted_label: PredictedOption = None,
    filter_json: FilterOption = None,
    collection: CollectionOption = DEFAULT_COLLECTION,
    data_directory: DataOption = None,
) -> None:
    """Export the catalog, and optionally the vectors.

    Each image's key, labels, predicted labels and metadata are written as CSV that is safe to open
    in a spreadsheet, or as JSON Lines. Either can be edited and applied as a manifest, which
    changes only the cells that were edited:

    \b
      pictrace export catalog.csv
      pictrace ingest --manifest catalog.csv
    """
    if output_path and vectors_path and output_path.resolve() == vectors_path.resolve():
        raise TyperException("FILE and --vectors must be different files.")
    for path, is_export in ((output_path, is_catalog_export), (vectors_path, is_vector_export)):
        if path and path.is_file() and path.stat().st_size and not (overwrite or is_export(path)):
            raise TyperException(
                f"{path} exists and is not an export. Specify another file, or --overwrite."
            )
    if output_path and output_path.suffix.lower() in _JSON_LINES_SUFFIXES:
        as_json = True
    with open_engine(data_directory) as engine:
        selection = Selection(filter=build_filter(filter_json, prefix, label, predicted_label))
        image_count = count_images(engine, collection, selection)
        iterate_images = partial(engine.images.iterate_images, collection, selection)
        collection_uuid = engine.collections.get_collection(collection).uuid
        with _open_output(output_path) as stream:
            # Excel reads CSV as UTF-8 only if it starts with a byte-order mark.
            writer = cast(TextIO, codecs.getwriter("utf-8" if as_json else "utf-8-sig")(stream))
            if as_json:
                for image in iterate_images():
                    record = schemas.Image.model_validate(image).model_dump()
                    baseline = Baseline.from_image(image, collection_uuid)
                    record[BASELINE_FIELD] = baseline.encode_token()
                    writer.write(f"{format_json(record)}\n")
            else:
                write_csv(iterate_images, collection_uuid, writer)
        if output_path:
            print_stderr(f"Wrote {format_count(image_count, 'image')} to {output_path}.")
        if vectors_path:
            with _open_output(vectors_path) as stream:
                arrays = engine.exporter.export_vectors(collection, selection)
                np.savez(stream, allow_pickle=False, **arrays)
            pages = format_count(len(arrays["id"]), "page")
            print_stderr(f"Wrote the vectors of {pages} to {vectors_path}.")


@contextmanager
def _open_output(path: Path | None) -> Iterator[BinaryIO]:
    """Yield stdout if `path` is None. A regular file is replaced atomically."""
    if path is None:
        yield sys.stdout.buffer
    elif path.exists() and not path.is_file():
        with path.open("wb") as stream:
            yield stream
    else:
        try:
            with (
                write_atomically(path.resolve(), mode=0o666) as stream,
                show_progress_bar(f"Writing {path}"),
            ):
                yield stream
        except OSError as error:
            error.filename = str(path)  # Replaces the name of the temporary file.
            raise
