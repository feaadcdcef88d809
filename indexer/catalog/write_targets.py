"""Resolves the selection of an edit or a deletion to stored images and to files still queued."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from sqlalchemy import Connection

from indexer.catalog import deferred_edits, directory_files, images, job_items, jobs, tombstones
from indexer.catalog.collections import Collection
from indexer.catalog.edits import Edit, UserFields, apply_edit
from indexer.catalog.filters import names_only_ids, reads_user_fields
from indexer.catalog.images import ImageRow, Selection
from indexer.catalog.job_items import ItemRow
from indexer.catalog.new_images import NewImage, find_target_image
from indexer.catalog.projected_images import ProjectedImage, evaluate_selection
from indexer.errors import ConflictError, InvalidRequestError

type ImageLookup = Callable[[Connection, int, ItemRow], list[int]]
"""Finds the ids of the images in a collection that a manifest row names."""

_MAX_PROJECTED_ROWS = 10_000


@dataclass(frozen=True, slots=True)
class WriteTarget:
    """A stored image, the queued files that will write it, or both."""

    image_id: int | None
    keys: frozenset[str]
    """Its stored key, and each key under which a queued file would create it."""
    is_counted: bool = True
    """False for a file that only a retry of its job would store."""


@dataclass(slots=True)
class _PendingImage:
    """What an image will be once the queued requests are applied."""

    projection: ProjectedImage
    stored: ImageRow | None
    upload_path: str | None
    keys: set[str] = field(default_factory=set)
    is_queued: bool = False

    @classmethod
    def from_stored(cls, stored: ImageRow) -> Self:
        fields = UserFields.from_row(stored)
        projection = ProjectedImage(stored.id, stored.key, stored.name, stored.sha256, fields)
        return cls(projection, stored, stored.upload_path, {stored.key})

    def apply_edit(self, edit: Edit, version: int) -> None:
        if fields := self.projection.fields:
            with suppress(InvalidRequestError):
                fields = apply_edit(fields, edit, version)
                self.projection = self.projection._replace(fields=fields)


type _PendingImages = dict[Hashable, _PendingImage]
"""By image id, or else by key, or else by hash and name."""


def resolve_targets(
    connection: Connection,
    collection: Collection,
    selection: Selection,
    find_image_ids: ImageLookup,
) -> list[WriteTarget]:
    """Select as if the queued requests had been applied, as far as their effect is known."""
    image_ids = images.list_image_ids(connection, collection, selection)
    keys_by_id = images.get_keys(connection, image_ids)
    targets = []
    if selection.id is not None or names_only_ids(selection.filter):
        # Only a file without a key can write one of these images under another key.
        hashes = [image.sha256 for image in images.get_image_rows(connection, image_ids)]
        pending = _project_files(connection, collection, hashes=hashes)
    else:
        pending = _project_files(connection, collection, key=selection.key)
        if reads_user_fields(selection.filter):
            _project_manifests(connection, collection, pending, find_image_ids)
        results = evaluate_selection([image.projection for image in pending.values()], selection)
        for image, is_match in zip(pending.values(), results, strict=True):
            if image.stored is None:
                if is_match:
                    targets.append(WriteTarget(None, frozenset(image.keys), image.is_queued))
            elif image.is_queued and is_match:
                keys_by_id[image.stored.id] = image.stored.key
            elif image.is_queued and is_match is not None:
                keys_by_id.pop(image.stored.id, None)
    return targets + [
        WriteTarget(image_id, frozenset(pending[image_id].keys if image_id in pending else [key]))
        for image_id, key in keys_by_id.items()
    ]


def _project_files(
    connection: Connection,
    collection: Collection,
    *,
    key: str | None = None,
    hashes: Sequence[str] | None = None,
) -> _PendingImages:
    """Apply the queued files as the writer would. One that only a retry would store comes last."""
    pending: _PendingImages = {}
    files = job_items.list_unwritten_files(connection, collection.id, key, hashes)
    missing_sizes = directory_files.list_missing_sizes(connection, collection.id) if files else ()
    for item, version in sorted(files, key=lambda pair: pair[0].state != "queued"):
        file = NewImage.from_item(item)
        scope = connection, collection.id, file.default_key, version
        if tombstones.is_deleted_after(*scope):
            continue
        stored = find_target_image(connection, collection.id, file)
        if stored and file.key and stored.id in pending:
            # Only the first new key is given to an upload that has none.
            stored = stored if pending[stored.id].projection.key in (stored.key, file.key) else None
        identity = stored.id if stored else file.key or (file.sha256, file.name)
        if identity not in pending:
            fields = None if file.in_place and item.size in missing_sizes else UserFields()
            new = ProjectedImage(None, file.default_key, file.name, file.sha256, fields)
            pending[identity] = (
                _PendingImage.from_stored(stored)
                if stored
                else _PendingImage(new, None, file.upload_path)
            )
        image = pending[identity]
        image.keys.add(file.default_key)
        if item.state != "queued" and (image.is_queued or stored):
            continue  # A failed or cancelled file must not decide which images are selected.
        image.is_queued = item.state == "queued"
        image.projection = image.projection._replace(
            key=file.key or image.projection.key, name=file.name, sha256=file.sha256
        )
        image.apply_edit(file.get_edit(image.upload_path), version)
        for edit_version, edit in deferred_edits.list_edits_after(*scope):
            image.apply_edit(edit, edit_version)
    return pending


def _project_manifests(
    connection: Connection,
    collection: Collection,
    pending: _PendingImages,
    find_image_ids: ImageLookup,
) -> None:
    """Apply the queued rows of manifests that were sent without files."""
    edit_jobs = jobs.list_unfinished_jobs(connection, collection_id=collection.id, kind="edit")
    if sum(job.remaining_count for job in edit_jobs) > _MAX_PROJECTED_ROWS:
        raise _create_manifest_conflict(edit_jobs[-1].id)
    has_new_images = any(image.stored is None and image.is_queued for image in pending.values())
    for job in edit_jobs:
        for item in job_items.list_queued_items(connection, job.id):
            image = pending.get(item.key or item.file)
            if image is None:
                image_ids = find_image_ids(connection, collection.id, item)
                if not image_ids and item.key is None and has_new_images:
                    raise _create_manifest_conflict(job.id)  # Its path may be a queued file's.
                if len(image_ids) != 1:
                    continue
                (stored,) = images.get_image_rows(connection, image_ids)
                image = pending.setdefault(stored.id, _PendingImage.from_stored(stored))
                image.is_queued = True
            image.apply_edit(item.to_edit(), job.version)


def _create_manifest_conflict(job_id: int) -> ConflictError:
    detail = (
        f"Job {job_id} is applying a manifest that changes what this filter selects. Wait for the "
        "job, or cancel it."
    )
    return ConflictError("job_running", detail)
