"""Listing the files of an evaluation directory, and their labels."""

from pathlib import Path

from indexer.errors import InvalidRequestError
from indexer.ingest.directory_labels import get_directory_labels
from indexer.ingest.exclusions import get_exclusion_reason
from indexer.ingest.manifests import match_files, read_manifest

MANIFEST_NAME = "labels.csv"


def list_files(directory: Path) -> list[Path]:
    """Return the sorted files below `directory`, except those that ingest excludes by default."""
    return [
        path
        for path in sorted(directory.rglob("*"))
        if path.is_file() and not get_exclusion_reason(path.relative_to(directory).as_posix())
    ]


def list_labeled_files(directory: Path) -> dict[Path, tuple[str, ...]]:
    """Return each file's labels, from `labels.csv` if present, else from its subdirectory's name.

    Files without labels are omitted.
    """
    paths = list_files(directory)
    relative_paths = [path.relative_to(directory).as_posix() for path in paths]
    if MANIFEST_NAME in relative_paths:
        rows = list(read_manifest((directory / MANIFEST_NAME).read_bytes()))
        label_sets = [
            None if row_index is None else rows[row_index].labels
            for row_index in match_files(rows, relative_paths)
        ]
    else:
        label_sets = [get_directory_labels(path) for path in relative_paths]
    labels_by_path = {
        path: tuple(labels) for path, labels in zip(paths, label_sets, strict=True) if labels
    }
    if not labels_by_path:
        raise InvalidRequestError(
            "no_labels",
            f"{directory} contains no labeled images. Put each label's images in a subdirectory "
            f"named after it, or add a {MANIFEST_NAME} with the columns `file` and `labels`.",
        )
    return labels_by_path
