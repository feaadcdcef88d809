"""Validation of keys, labels and metadata, so that both databases store them unchanged."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from indexer.errors import InvalidRequestError

MAX_KEY_BYTES = 2000
MAX_LABEL_LENGTH = 200
MAX_LABELS = 1000
MAX_METADATA_BYTES = 65_536
MAX_FIELD_LENGTH = 200
_MAX_PATH_LENGTH = 400
_MAX_METADATA_DEPTH = 16
_NUL_OR_SURROGATE = re.compile("[\0\ud800-\udfff]")

type Scalar = str | int | float | bool


def sanitize_text(text: str) -> str:
    """Replace NULs and surrogates, for display-only text such as a file name."""
    return _NUL_OR_SURROGATE.sub("\N{REPLACEMENT CHARACTER}", text)


def get_file_name(path: str) -> str:
    # The default is part of generated keys, and identifies re-uploads of unnamed files.
    return normalize_path(path).rpartition("/")[2] or "picture"


def normalize_path(path: str) -> str:
    """Use forward slashes, and keep only a suffix of `path` that is short enough for a key."""
    return sanitize_text(path.replace("\\", "/"))[-_MAX_PATH_LENGTH:]


def validate_text(text: str, subject: str) -> str:
    """Return `text` if it is storable. `subject` starts the error message."""
    if _NUL_OR_SURROGATE.search(text):
        detail = f"{subject} contains a NUL or invalid Unicode: {text[:80]!r}."
        raise InvalidRequestError("bad_text", detail)
    return text


def validate_key(key: str) -> str:
    byte_count = len(validate_text(key, "The key").encode())
    if not 0 < byte_count <= MAX_KEY_BYTES:
        detail = f"A key must have from 1 to {MAX_KEY_BYTES:,} bytes, got {byte_count:,}."
        raise InvalidRequestError("bad_key", detail)
    return key


def normalize_label(label: str) -> str:
    """Convert to NFC, because macOS file names use decomposed accents."""
    return unicodedata.normalize("NFC", label)


def validate_labels(labels: Iterable[str]) -> list[str]:
    """Return the labels normalized and stripped, without empty or duplicate ones."""
    stripped = (normalize_label(validate_text(label, "A label")).strip() for label in labels)
    unique_labels = list(dict.fromkeys(filter(None, stripped)))
    if len(unique_labels) > MAX_LABELS:
        detail = f"An image can have at most {MAX_LABELS:,} labels, got {len(unique_labels):,}."
        raise InvalidRequestError("bad_labels", detail)
    for label in unique_labels:
        if len(label) > MAX_LABEL_LENGTH:
            detail = f"The label {label[:40]!r}... is longer than {MAX_LABEL_LENGTH} characters."
            raise InvalidRequestError("bad_labels", detail)
    return unique_labels


def validate_metadata(metadata: object) -> dict[str, Any]:
    if not isinstance(metadata, Mapping):
        detail = 'Metadata must be a JSON object, such as {"year": 1999}.'
        raise InvalidRequestError("bad_metadata", detail)
    for field, value in flatten_value("metadata", metadata):
        if len(validate_text(field, "A metadata field name")) > MAX_FIELD_LENGTH:
            detail = (
                f"The field name {field[:40]!r}... is longer than {MAX_FIELD_LENGTH} characters."
            )
            raise InvalidRequestError("bad_metadata", detail)
        if isinstance(value, str):
            validate_text(value, field)
        elif isinstance(value, float) and not math.isfinite(value):
            detail = f"{field} is {value}, which is not a finite number. Send it as a string."
            raise InvalidRequestError("bad_metadata", detail)
    byte_count = len(json.dumps(metadata, ensure_ascii=False).encode())
    if byte_count > MAX_METADATA_BYTES:
        detail = (
            f"An image's metadata can have at most {MAX_METADATA_BYTES:,} bytes as JSON, got "
            f"{byte_count:,}."
        )
        raise InvalidRequestError("bad_metadata", detail)
    return dict(metadata)


def parse_metadata(text: str) -> dict[str, Any]:
    return validate_metadata(parse_json(text, "The metadata", "bad_metadata"))


def flatten_value(field: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Scalar | None]]:
    """Yield each scalar in `value` with its dotted field name. An empty container yields None."""
    if depth > _MAX_METADATA_DEPTH:
        detail = f"Metadata can be nested at most {_MAX_METADATA_DEPTH} levels deep."
        raise InvalidRequestError("bad_metadata", detail)
    if not isinstance(value, Mapping | list | tuple):
        yield field, value
    elif not value:
        yield field, None
    elif isinstance(value, Mapping):
        for name, member in value.items():
            yield from flatten_value(f"{field}.{name}", member, depth + 1)
    else:
        for element in value:
            yield from flatten_value(field, element, depth + 1)


def parse_json(text: str, subject: str, code: str) -> Any:
    """Parse JSON, rejecting duplicate object keys. `subject` starts the error message."""

    def build_object(members: list[tuple[str, Any]]) -> dict[str, Any]:
        json_object = dict(members)
        if len(json_object) < len(members):
            raise ValueError("an object has a duplicate key")
        return json_object

    try:
        return json.loads(text, object_pairs_hook=build_object)
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(code, f"{subject} is not valid JSON: {error}.") from None
