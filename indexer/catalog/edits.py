"""Applies an edit to an image's labels and metadata, in any order of arrival.

Each label and each metadata name has the version of the request that last wrote or removed it.
An edit changes only those that no later request has written.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

from indexer.catalog.validation import validate_labels, validate_metadata


@dataclass(frozen=True, slots=True)
class Edit:
    labels: Sequence[str] | None = None
    """Replaces all labels."""
    add_labels: Sequence[str] = ()
    remove_labels: Sequence[str] = ()
    metadata: Mapping[str, Any] | None = None
    """Merged into the stored metadata. A value of None removes the name."""
    metadata_text: Mapping[str, str] | None = None
    """The typed spelling of numbers in `metadata`."""
    replaces_metadata: bool = False
    """Store `metadata` as it is, including None values, and remove all other names."""


@dataclass(frozen=True, slots=True)
class UserFields:
    """The columns of `images` that edits write. The defaults are those of a new image."""

    labels: list[str] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    metadata_text: dict[str, str] = field(default_factory=dict)
    labels_version: int = 0
    """The last replacement of the list. It applies to every label not in `label_versions`."""
    metadata_version: int = 0
    label_versions: dict[str, int] = field(default_factory=dict)
    metadata_versions: dict[str, int] = field(default_factory=dict)

    @classmethod
    def from_row(cls, row: object) -> Self:
        return cls(*(getattr(row, column.name) for column in fields(cls)))

    def to_columns(self) -> dict[str, Any]:
        return {column.name: getattr(self, column.name) for column in fields(self)}


def apply_edit(stored: UserFields, edit: Edit, version: int) -> UserFields:
    """Raises `InvalidRequestError` if the result exceeds a limit."""
    labels = _VersionedMap(
        dict.fromkeys(stored.labels), stored.labels_version, stored.label_versions
    )
    if edit.labels is not None:
        labels.replace_entries(dict.fromkeys(validate_labels(edit.labels)), version)
    labels.set_entries(dict.fromkeys(validate_labels(edit.add_labels)), version)
    labels.remove_entries(validate_labels(edit.remove_labels), version)

    metadata = _VersionedMap(
        _pair_with_text(stored.metadata, stored.metadata_text),
        stored.metadata_version,
        stored.metadata_versions,
    )
    if edit.metadata is not None:
        entries = _pair_with_text(edit.metadata, edit.metadata_text or {})
        if edit.replaces_metadata:
            metadata.replace_entries(entries, version)
        else:
            metadata.set_entries(entries, version)
            removed_names = [name for name, value in edit.metadata.items() if value is None]
            metadata.remove_entries(removed_names, version)
    return UserFields(
        labels=validate_labels(labels.entries),
        metadata=validate_metadata({name: value for name, (value, _) in metadata.entries.items()}),
        metadata_text={name: text for name, (_, text) in metadata.entries.items() if text},
        labels_version=labels.base_version,
        metadata_version=metadata.base_version,
        label_versions=labels.versions,
        metadata_versions=metadata.versions,
    )


def _pair_with_text(
    metadata: Mapping[str, Any], metadata_text: Mapping[str, str]
) -> dict[str, tuple[Any, str | None]]:
    return {name: (value, metadata_text.get(name)) for name, value in metadata.items()}


class _VersionedMap[Value]:
    """A last-writer-wins map. `versions` also has the names that were removed."""

    def __init__(
        self, entries: dict[str, Value], base_version: int, versions: Mapping[str, int]
    ) -> None:
        self.entries = entries
        self.base_version = base_version
        self.versions = dict(versions)

    def replace_entries(self, entries: Mapping[str, Value], version: int) -> None:
        if version < self.base_version:
            return
        # One batch can name an image twice, so writes of an equal version are kept too.
        self.versions = {name: last for name, last in self.versions.items() if last >= version}
        kept = {name: value for name, value in self.entries.items() if name in self.versions}
        self.entries = {
            name: value for name, value in entries.items() if name not in self.versions
        } | kept
        self.base_version = version

    def set_entries(self, entries: Mapping[str, Value], version: int) -> None:
        for name, value in entries.items():
            if self._claim_name(name, version):
                self.entries[name] = value

    def remove_entries(self, names: Sequence[str], version: int) -> None:
        for name in names:
            if self._claim_name(name, version):
                self.entries.pop(name, None)

    def _claim_name(self, name: str, version: int) -> bool:
        """Record `version` for `name`, unless a later request has written it."""
        if version < self.versions.get(name, self.base_version):
            return False
        self.versions[name] = version
        return True
