"""Labels each image with the name of its top-level subdirectory."""

import json
from collections import defaultdict

from indexer.catalog import images
from indexer.catalog.directories import Directory
from indexer.catalog.edits import Edit
from indexer.catalog.images import Selection
from indexer.catalog.writer import Writer


def get_directory_labels(relative_path: str) -> tuple[str, ...]:
    """Return no label for a file that is not in a subdirectory."""
    subdirectory, separator, _ = relative_path.partition("/")
    return (subdirectory,) if separator else ()


def apply_directory_labels(writer: Writer, directory: Directory) -> int:
    """Label the directory's unlabeled images, and return their count."""
    prefix = f"{directory.name}/"
    unlabeled = Selection(
        filter=json.dumps({"key": {"prefix": prefix}, "labels": {"exists": False}})
    )
    image_ids = images.list_image_ids(writer.connection, writer.collection, unlabeled)
    ids_by_labels = defaultdict(list)
    for image in images.get_image_rows(writer.connection, image_ids):
        if labels := get_directory_labels(image.key.removeprefix(prefix)):
            ids_by_labels[labels].append(image.id)
    for labels, ids in ids_by_labels.items():
        writer.edit_images(ids, Edit(labels))
    return sum(map(len, ids_by_labels.values()))
