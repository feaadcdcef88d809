"""An image to be written, and which stored image it updates."""

import re
from dataclasses import dataclass, replace
from typing import Self

from sqlalchemy import Connection

from indexer.catalog.edits import Edit
from indexer.catalog.images import ImageRow, find_image_by_key, list_uploaded_images
from indexer.catalog.job_items import ItemRow
from indexer.catalog.validation import get_file_name, normalize_path

_NO_EDIT = Edit()


@dataclass(frozen=True, slots=True)
class NewImage:
    sha256: str
    name: str
    key: str | None = None
    edit: Edit = _NO_EDIT
    in_place: bool = False
    upload_path: str | None = None
    """The path within the uploaded batch. None for a single upload."""

    @classmethod
    def from_item(cls, item: ItemRow) -> Self:
        """For an item of a batch or of a scan. The latter has no `sha256` before it is read."""
        return cls(
            item.sha256 or "",
            get_file_name(item.file),
            item.key,
            item.to_edit(),
            in_place=item.path is not None,
            upload_path=normalize_path(item.file),
        )

    @property
    def default_key(self) -> str:
        # The hash avoids collisions with keys that clients or directory scans will write later.
        return self.key or f"{self.upload_path or self.name}@{self.sha256[:16]}"

    def get_edit(self, target_path: str | None) -> Edit:
        """A file without a key that is also stored under another path adds to the labels."""
        edit = self.edit
        if self.key is None and edit.labels and self.upload_path not in (None, target_path):
            return replace(edit, labels=None, add_labels=[*edit.labels, *edit.add_labels])
        return edit


def find_target_image(
    connection: Connection, collection_id: int, new_image: NewImage
) -> ImageRow | None:
    """Find the stored image that writing `new_image` would update.

    A new key is given to an upload of the same file that has only a generated one.
    """
    key = new_image.key
    if key is not None:
        stored = find_image_by_key(connection, collection_id, key)
        if stored or new_image.in_place:
            return stored
    uploads = list_uploaded_images(connection, collection_id, new_image.sha256, new_image.name)
    return next((image for image in uploads if key is None or _has_generated_key(image)), None)


def has_same_content(connection: Connection, collection_id: int, new_image: NewImage) -> bool:
    """Return whether writing `new_image` needs no extraction."""
    stored = find_target_image(connection, collection_id, new_image)
    return stored is not None and stored.sha256 == new_image.sha256


def _has_generated_key(image: ImageRow) -> bool:
    generated_key = re.escape(f"{image.upload_path}@{image.sha256[:16]}")
    return re.fullmatch(rf"{generated_key}(~\d+)?", image.key) is not None
