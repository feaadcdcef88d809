"""Resolves exported rows to their images, and reduces them to what the user edited."""

import copy
from collections.abc import Iterable, Iterator
from itertools import batched

from indexer.catalog import images
from indexer.catalog.collections import Collection
from indexer.catalog.database import MAX_BOUND_VALUES, MAX_ID, Connection
from indexer.catalog.images import ImageRow
from indexer.catalog.validation import sanitize_text
from indexer.ingest.manifests.baseline import Baseline
from indexer.ingest.manifests.respelling import is_convertible, is_respelling
from indexer.ingest.manifests.rows import ManifestRow


def resolve_exported_rows(
    connection: Connection, collection: Collection, rows: Iterable[ManifestRow]
) -> Iterator[ManifestRow]:
    """Yield one row for each of `rows`. A row that is not from an export is unchanged."""
    for batch in batched(rows, MAX_BOUND_VALUES, strict=False):
        ids = [row.image_id for row in batch if row.image_id and 0 < row.image_id <= MAX_ID]
        stored = images.get_image_rows(connection, ids)
        images_by_id = {image.id: image for image in stored if image.collection_id == collection.id}
        for row in batch:
            yield _resolve_row(connection, collection, row, images_by_id.get(row.image_id or 0))


def _resolve_row(
    connection: Connection, collection: Collection, row: ManifestRow, image: ImageRow | None
) -> ManifestRow:
    baseline = row.baseline
    is_same_collection = baseline and collection.uuid.startswith(baseline.collection_uuid_prefix)
    if baseline and is_same_collection and image:
        return _subtract_baseline(copy.replace(row, key=image.key), baseline)
    if row.sha256 is None or row.key is None:
        return row
    if image and image.sha256.startswith(row.sha256) and is_respelling(image.key, row.key):
        return copy.replace(row, key=image.key)
    # The image is absent. Its key is reliable only if a baseline of another collection holds it.
    is_key_reliable = not is_same_collection if baseline else not is_convertible(row.key)
    if is_key_reliable or row.file:
        return row
    other = images.find_image_by_key(connection, collection.id, sanitize_text(row.key))
    if other and not other.sha256.startswith(row.sha256):
        error = (
            f"The key {row.key!r} belongs to another image than the exported one. Restore the "
            "key, or clear the row's read-only cells to apply it to that image."
        )
        return copy.replace(row, error=error)
    return row


def _subtract_baseline(row: ManifestRow, baseline: Baseline) -> ManifestRow:
    labels = baseline.labels if row.labels is None else row.labels
    metadata = {
        name: value
        for name, value in (row.metadata or {}).items()
        if not baseline.has_value(name, value, row.metadata_text.get(name))
    }
    return copy.replace(
        row,
        labels=None,
        add_labels=tuple(label for label in labels if label not in baseline.labels),
        remove_labels=tuple(label for label in baseline.labels if label not in labels),
        metadata=metadata or None,
        metadata_text={name: text for name, text in row.metadata_text.items() if name in metadata},
    )
