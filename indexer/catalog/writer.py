"""The single write path for images: create, replace, edit and delete."""

import copy
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import batched, count
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, bindparam, delete, insert, update

from indexer.catalog import blob_leases, collections, deferred_edits, schema, tombstones
from indexer.catalog.collections import Collection
from indexer.catalog.database import MAX_BOUND_VALUES, Catalog
from indexer.catalog.derived_rows import DerivedRowWriter
from indexer.catalog.edits import Edit, UserFields, apply_edit
from indexer.catalog.images import ImageRow, find_image_by_key, get_image_rows
from indexer.catalog.new_images import NewImage, find_target_image
from indexer.catalog.schema import directory_files, duplicate_pairs, images
from indexer.catalog.terms import INDEXED_COLUMNS
from indexer.errors import StaleExtractionError
from indexer.models import ExtractionResult

WriteEffect = Literal[
    "created", "replaced", "edited", "moved", "unchanged", "superseded", "deleted_since"
]
type _ColumnValues = dict[str, Any]


class WriteResult(NamedTuple):
    effect: WriteEffect
    image_id: int | None


_INSERT_IMAGE = insert(images)
_UPDATE_IMAGE = update(images).where(images.c.id == bindparam("image_id"))


@contextmanager
def open_writer(
    catalog: Catalog, name: str, *, create: bool = False, raise_min_read_version: bool = True
) -> Iterator[Writer]:
    """Open a transaction that writes the next version of the collection `name`.

    Without `raise_min_read_version`, searches do not wait for their index to reach that version.
    """
    with catalog.write() as connection:
        collection = collections.lock_collection(
            connection, name, create=create, raise_min_read_version=raise_min_read_version
        )
        writer = Writer(connection, collection)
        yield writer
        writer._prepare_commit()


class Writer:
    """Writes to one locked collection. Create it with `open_writer`.

    `request_version` is the collection's version when a queued request was accepted, and defaults
    to the current version. A request never overwrites what a later request has written.
    """

    def __init__(self, connection: Connection, collection: Collection) -> None:
        self.connection = connection
        self.collection = collection
        self._derived_rows = DerivedRowWriter(connection, collection)
        self._image_count_delta = 0

    def put_image(
        self,
        new_image: NewImage,
        extraction: ExtractionResult | None,
        *,
        request_version: int | None = None,
        former_id: int | None = None,
    ) -> WriteResult:
        """Create or update an image. `former_id` recreates a deleted image under its old id.

        `extraction` can be None if the target image already has this content. Raises
        `StaleExtractionError`, before writing anything, if it is required but missing or outdated,
        and `InvalidRequestError` if the merged labels or metadata exceed a limit.
        """
        stored = find_target_image(self.connection, self.collection.id, new_image)
        version = request_version or self.collection.version
        key = new_image.key or (stored.key if stored else self._generate_key(new_image))
        edits = [(version, new_image.get_edit(stored.upload_path) if stored else new_image.edit)]
        if request_version is not None:
            scope = self.connection, self.collection.id
            keys = {key, new_image.default_key}
            if any(tombstones.is_deleted_after(*scope, each, version) for each in keys):
                return WriteResult("deleted_since", None)
            edits += deferred_edits.list_edits_after(*scope, new_image.default_key, version)
        values = _apply_edits(stored, edits) | {"key": key}
        if stored and stored.content_version > version:
            self._update_images([(stored, values)])
            return WriteResult("superseded", stored.id)

        values |= {"name": new_image.name, "sha256": new_image.sha256, "content_version": version}
        if stored and stored.sha256 == new_image.sha256:
            # An uploaded original is never replaced by a reference to a file in a directory.
            values["in_place"] = stored.in_place and new_image.in_place
            has_changed = self._update_images([(stored, values)])
            return WriteResult("edited" if has_changed else "unchanged", stored.id)

        extraction = self._validate_extraction(extraction)
        values |= _get_source_columns(new_image) | _get_extracted_columns(extraction)
        if stored is None:
            image_id = self._insert_image(values, extraction, former_id)
            return WriteResult("created", image_id)
        self._invalidate_content(stored)
        self._update_images([(stored, values)])
        self._derived_rows.insert_descriptors(stored.id, extraction.descriptors)
        return WriteResult("replaced", stored.id)

    def edit_images(
        self, image_ids: Sequence[int], edit: Edit, *, request_version: int | None = None
    ) -> int:
        """Return the number of images on which later requests superseded all of `edit`."""
        version = request_version or self.collection.version
        superseded_count = 0
        for batch in batched(image_ids, MAX_BOUND_VALUES, strict=False):
            updates = []
            for stored in get_image_rows(self.connection, batch):
                fields = UserFields.from_row(stored)
                edited = apply_edit(fields, edit, version)
                superseded_count += edited == fields  # Otherwise, at least a version differs.
                updates.append((stored, edited.to_columns()))
            self._update_images(updates)
        return superseded_count

    def rename_image(self, image_id: int, key: str, name: str) -> None:
        for stored in get_image_rows(self.connection, [image_id]):
            self._update_images([(stored, {"key": key, "name": name})])

    def add_missing_features(self, stored: ImageRow, extraction: ExtractionResult) -> None:
        """Store the descriptors that the image lacks, and the prediction if it is current."""
        missing_ids = {config.descriptor_id for config in self.collection.configs}
        missing_ids -= self._derived_rows.get_descriptor_ids(stored.id)
        missing_descriptors = [
            descriptor
            for descriptor in extraction.descriptors
            if descriptor.descriptor_id in missing_ids
        ]
        self._derived_rows.insert_descriptors(stored.id, missing_descriptors)
        is_current_classifier = extraction.request.classifier_id == self.collection.classifier_id
        if extraction.prediction and is_current_classifier:
            self._update_images([(stored, _get_prediction_columns(extraction))])

    def delete_images(self, image_ids: Sequence[int]) -> None:
        for batch in batched(image_ids, MAX_BOUND_VALUES, strict=False):
            self._derived_rows.delete_descriptors(batch)
            statement = delete(images).where(images.c.id.in_(batch)).returning(images.c.sha256)
            deleted_hashes = self.connection.scalars(statement).all()
            blob_leases.mark_unreferenced(self.connection, deleted_hashes)
            self._image_count_delta -= len(deleted_hashes)

    def write_tombstones(self, keys: Sequence[str]) -> None:
        """Prevent requests that are already queued from writing `keys`."""
        tombstones.write_tombstones(self.connection, self.collection, keys)

    def _prepare_commit(self) -> None:
        self._derived_rows.flush()
        if self._image_count_delta:
            collections.adjust_image_count(
                self.connection, self.collection.id, self._image_count_delta
            )

    def _validate_extraction(self, extraction: ExtractionResult | None) -> ExtractionResult:
        if (
            extraction is None
            or extraction.request.configs != self.collection.configs
            or extraction.request.classifier_id != self.collection.classifier_id
        ):
            raise StaleExtractionError
        return extraction

    def _generate_key(self, new_image: NewImage) -> str:
        base_key = new_image.default_key
        keys = (f"{base_key}~{suffix}" if suffix else base_key for suffix in count())
        return next(
            key for key in keys if not find_image_by_key(self.connection, self.collection.id, key)
        )

    def _insert_image(
        self, values: _ColumnValues, extraction: ExtractionResult, former_id: int | None
    ) -> int:
        row: _ColumnValues = values | {
            "collection_id": self.collection.id,
            "updated_at": time.time(),
        }
        if former_id is not None:
            row["id"] = former_id
        primary_key = self.connection.execute(_INSERT_IMAGE, row).inserted_primary_key
        assert primary_key is not None
        image = ImageRow(**row | {"id": primary_key[0]})
        self._derived_rows.add_new_image(image, extraction.descriptors)
        self._image_count_delta += 1
        return image.id

    def _update_images(self, updates: Sequence[tuple[ImageRow, _ColumnValues]]) -> bool:
        """Return whether any column other than a version changed."""
        has_changed = False
        reindexed_images = []
        for stored, values in updates:
            # Compared by repr, because True == 1 == 1.0 although they differ as JSON.
            changed_columns = {
                name for name, value in values.items() if repr(value) != repr(getattr(stored, name))
            }
            if any(not name.endswith(("_version", "_versions")) for name in changed_columns):
                has_changed = True
                values = values | {"updated_at": time.time()}
            if changed_columns:
                self.connection.execute(_UPDATE_IMAGE, values | {"image_id": stored.id})
            if changed_columns & {*INDEXED_COLUMNS, "metadata_text"}:
                reindexed_images.append(copy.replace(stored, **values))
        self._derived_rows.replace_terms(reindexed_images)
        return has_changed

    def _invalidate_content(self, stored: ImageRow) -> None:
        """Delete everything that was derived from the image's previous content."""
        self._derived_rows.delete_descriptors([stored.id])
        blob_leases.mark_unreferenced(self.connection, [stored.sha256])
        for table in (schema.compared_images, schema.group_members, schema.dismissals):
            self.connection.execute(delete(table).filter_by(image_id=stored.id))
        is_query = duplicate_pairs.c.query_id == stored.id
        is_candidate = duplicate_pairs.c.candidate_id == stored.id
        self.connection.execute(delete(duplicate_pairs).where(is_query | is_candidate))
        self.connection.execute(
            update(directory_files).filter_by(image_id=stored.id).values(image_id=None)
        )


def _apply_edits(stored: ImageRow | None, edits: Sequence[tuple[int, Edit]]) -> _ColumnValues:
    fields = UserFields.from_row(stored) if stored else UserFields()
    for version, edit in edits:
        fields = apply_edit(fields, edit, version)
    return fields.to_columns()


def _get_source_columns(new_image: NewImage) -> _ColumnValues:
    upload_path = None if new_image.in_place else new_image.upload_path or new_image.name
    return {"in_place": new_image.in_place, "upload_path": upload_path}


def _get_extracted_columns(extraction: ExtractionResult) -> _ColumnValues:
    return _get_prediction_columns(extraction) | {
        "media_type": extraction.media_type,
        "file_size": extraction.file_size,
        "width": extraction.width,
        "height": extraction.height,
        "pages": extraction.page_count,
        "warnings": extraction.warnings,
    }


def _get_prediction_columns(extraction: ExtractionResult) -> _ColumnValues:
    prediction = extraction.prediction
    return {
        "classifier_id": extraction.request.classifier_id,
        "predicted_labels": list(prediction.labels) if prediction else [],
        "confidence": prediction.confidence if prediction else None,
    }
