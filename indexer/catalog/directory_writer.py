"""Applies the results of a directory scan to images: new, moved, restored and missing files."""

import copy
from collections.abc import Sequence
from pathlib import PurePosixPath

from sqlalchemy import insert, select

from indexer.catalog import deferred_edits, directory_files, tombstones
from indexer.catalog.directory_files import DeletedImageState, DirectoryFile
from indexer.catalog.edits import Edit
from indexer.catalog.images import find_image_by_key, get_image_rows
from indexer.catalog.job_items import ItemRow
from indexer.catalog.jobs import JobRow
from indexer.catalog.new_images import NewImage
from indexer.catalog.schema import dismissals
from indexer.catalog.writer import Writer, WriteResult
from indexer.models import ExtractionResult


def put_directory_file(
    writer: Writer, job: JobRow, item: ItemRow, sha256: str, extraction: ExtractionResult | None
) -> WriteResult:
    """Store a scanned file. A moved or restored file keeps its image's id, labels and metadata."""
    assert job.directory_id is not None and item.key is not None
    connection, collection_id = writer.connection, writer.collection.id
    new_image = NewImage(sha256, PurePosixPath(item.key).name, item.key, in_place=True)
    source = directory_files.find_source_file(
        connection, collection_id, job.directory_id, item, sha256
    )
    image_at_key = find_image_by_key(connection, collection_id, item.key)
    if source and image_at_key and _is_restored_backup(writer, source, item, image_at_key.id):
        source = None
    is_moved = source is not None and source.path is None
    if image_at_key and not (source and source.image_id == image_at_key.id):
        # That image is deleted if its file is missing, or was overwritten by the moved file.
        files = directory_files.list_image_files(connection, image_at_key.id)
        _delete_file_images(writer, [file for file in files if file.path is None or is_moved])

    if source is None:
        result = writer.put_image(new_image, extraction, request_version=job.version)
    elif source.deleted_image_state:
        result = _restore_image(
            writer, new_image, extraction, source.deleted_image_state, job.version
        )
    elif source.image_id is None:
        result = WriteResult("deleted_since", None)
    elif is_moved and tombstones.is_deleted_after(connection, collection_id, item.key, job.version):
        writer.delete_images([source.image_id])
        result = WriteResult("deleted_since", None)
    else:
        if is_moved and not find_image_by_key(connection, collection_id, item.key):
            writer.rename_image(source.image_id, item.key, new_image.name)
            edits = deferred_edits.list_edits_after(
                connection, collection_id, item.key, job.version
            )
            for version, edit in edits:
                writer.edit_images([source.image_id], edit, request_version=version)
        result = WriteResult("moved" if is_moved else "unchanged", source.image_id)

    image_id = None if result.effect == "superseded" else result.image_id
    directory_files.record_indexed_file(
        connection, job.directory_id, item, sha256, image_id=image_id, source=source
    )
    return result


def delete_missing_images(writer: Writer, directory_id: int) -> int:
    """Delete the images whose files were not found at any path, and return their count."""
    files = directory_files.list_missing_image_files(writer.connection, directory_id)
    return _delete_file_images(writer, files)


def _is_restored_backup(
    writer: Writer, source: DirectoryFile, item: ItemRow, replaced_image_id: int
) -> bool:
    """Return whether an unlabeled backup, such as a.jpg_original, was moved back over a.jpg."""
    if source.path or not source.image_id or not (source.former_path and item.path):
        return False
    if source.former_path == item.path or not source.former_path.startswith(item.path):
        return False
    replaced_file = directory_files.find_image_file(writer.connection, replaced_image_id)
    if replaced_file is None or replaced_file.path != item.path:
        return False
    backups = get_image_rows(writer.connection, [source.image_id])
    return not any(backup.labels or backup.metadata for backup in backups)


def _restore_image(
    writer: Writer,
    new_image: NewImage,
    extraction: ExtractionResult | None,
    state: DeletedImageState,
    request_version: int,
) -> WriteResult:
    edit = Edit(
        state["labels"],
        metadata=state["metadata"],
        metadata_text=state.get("metadata_text"),
        replaces_metadata=True,
    )
    new_image = copy.replace(new_image, edit=edit)
    result = writer.put_image(
        new_image, extraction, request_version=request_version, former_id=state["id"]
    )
    if result.effect == "created":
        for dismissal_id in state["dismissals"]:
            row = {"image_id": state["id"], "dismissal_id": dismissal_id}
            writer.connection.execute(insert(dismissals), row)
    return result


def _delete_file_images(writer: Writer, files: Sequence[DirectoryFile]) -> int:
    connection = writer.connection
    file_ids = {file.image_id: file.id for file in files if file.image_id is not None}
    # An image that was also uploaded has its original in the blob store, and is kept.
    images = [image for image in get_image_rows(connection, list(file_ids)) if image.in_place]
    for image in images:
        dismissal_query = select(dismissals.c.dismissal_id).filter_by(image_id=image.id)
        state = DeletedImageState(
            id=image.id,
            labels=image.labels,
            metadata=image.metadata,
            metadata_text=image.metadata_text,
            dismissals=connection.scalars(dismissal_query).all(),
        )
        directory_files.save_deleted_image_state(connection, file_ids[image.id], state)
    writer.delete_images([image.id for image in images])
    directory_files.delete_files_without_state(connection, list(file_ids.values()))
    return len(images)
