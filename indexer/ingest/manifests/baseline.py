"""The state of an image when it was exported, from which an import derives the user's edits."""

import base64
import hashlib
import json
import zlib
from dataclasses import dataclass
from typing import Any, Self

from pydantic import TypeAdapter

from indexer.ingest.manifests.respelling import is_convertible, is_respelling
lazy from indexer.catalog.images import Image

BASELINE_FIELD = "baseline"
# The letter keeps a spreadsheet from reading the token as a number or a formula.
TOKEN_PREFIX = "b1."
_MAX_DECODED_BYTES = 4 << 20
_HASH_LENGTH = 12


@dataclass(frozen=True, slots=True)
class Baseline:
    collection_uuid_prefix: str
    image_id: int
    sha256_prefix: str
    key: str
    labels: list[str]
    values: dict[str, Any]
    """The metadata values that a spreadsheet may convert."""
    metadata_text: dict[str, str]
    digests: dict[str, str]
    """A hash of each other metadata value, which keeps the token short."""

    @classmethod
    def from_image(cls, image: Image, collection_uuid: str) -> Self:
        values, digests = {}, {}
        for name, value in image.metadata.items():
            if isinstance(value, int | float) or (isinstance(value, str) and is_convertible(value)):
                values[name] = value
            else:
                digests[name] = _hash_value(value)
        return cls(
            collection_uuid[:_HASH_LENGTH],
            image.id,
            image.sha256[:_HASH_LENGTH],
            image.key,
            list(image.labels),
            values,
            dict(image.metadata_text),
            digests,
        )

    def encode_token(self) -> str:
        fields = [getattr(self, name) for name in self.__slots__]
        content = json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()
        return TOKEN_PREFIX + base64.urlsafe_b64encode(zlib.compress(content)).decode()

    @classmethod
    def decode_token(cls, token: str) -> Baseline:
        """Raises ValueError if `token` is truncated or altered."""
        decompressor = zlib.decompressobj()
        try:
            compressed = base64.urlsafe_b64decode(token.removeprefix(TOKEN_PREFIX))
            content = decompressor.decompress(compressed, _MAX_DECODED_BYTES)
        except zlib.error as error:
            raise ValueError(str(error)) from error
        if not decompressor.eof:
            raise ValueError("the token is incomplete")
        return Baseline(*_TOKEN_FIELDS.validate_json(content))

    def get_cell_text(self, name: str) -> str:
        """Return the exported cell of a name in `values`."""
        value = self.values[name]
        return value if isinstance(value, str) else self.metadata_text.get(name, json.dumps(value))

    def is_unedited_cell(self, name: str, cell: str) -> bool:
        """Return whether `cell` is a spelling of `values[name]`."""
        return name in self.values and is_respelling(self.get_cell_text(name), cell)

    def has_value(self, name: str, value: object, text: str | None) -> bool:
        """Return whether `name` was exported with `value`. A `text` of None matches any."""
        if name not in self.values:
            return self.digests.get(name) == _hash_value(value)
        exported = self.values[name]
        is_equal = exported == value and isinstance(exported, bool) == isinstance(value, bool)
        return is_equal and text in (None, self.metadata_text.get(name), repr(exported))

    def restore_labels(self, labels: tuple[str, ...]) -> tuple[str, ...]:
        """Undo the conversion of a cell that held one label, such as 007."""
        if len(self.labels) != 1 or self.labels[0] in labels:
            return labels
        (exported,) = self.labels
        return tuple(exported if is_respelling(exported, label) else label for label in labels)


_TOKEN_FIELDS = TypeAdapter(
    tuple[str, int, str, str, list[str], dict[str, Any], dict[str, str], dict[str, str]]
)


def _hash_value(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:_HASH_LENGTH]
