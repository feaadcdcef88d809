"""A manifest row, independent of the file format."""

import copy
import dataclasses
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from indexer.errors import InvalidRequestError
from indexer.ingest.manifests.baseline import Baseline
from indexer.ingest.manifests.respelling import is_respelling

FIELDS = ("file", "key", "labels", "metadata")


@dataclass(frozen=True, slots=True)
class ManifestRow:
    """Has `file`, `key` or both. `labels` and `metadata` are None if the row omits them."""

    line: int
    file: str | None
    key: str | None
    labels: tuple[str, ...] | None
    metadata: dict[str, Any] | None
    metadata_text: dict[str, str] = dataclasses.field(default_factory=dict)
    """The typed spelling of each number in `metadata` that would print differently."""
    baseline: Baseline | None = None
    image_id: int | None = None
    sha256: str | None = None
    """The hash of the exported image, or a prefix of it."""
    add_labels: tuple[str, ...] = ()
    remove_labels: tuple[str, ...] = ()
    """With `add_labels`, replaces `labels` once the baseline has been subtracted."""
    error: str | None = None
    """Why an exported row must not be applied."""


def create_line_error(line: int, problem: str) -> InvalidRequestError:
    return InvalidRequestError("bad_manifest", f"Line {line} of the manifest: {problem}")


def format_value(value: object) -> str:
    """Quote and truncate a value for an error message."""
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def parse_json(text: str) -> Any:
    """Raises ValueError, also for what only Python accepts: NaN and lone surrogates."""
    try:
        value = json.loads(text, object_pairs_hook=_build_object)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise ValueError(f"{error.msg}, at character {error.pos + 1}") from error
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error
    return value


def _build_object(members: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(json_object := dict(members)) < len(members):
        raise ValueError("an object has a duplicate name")
    return json_object


def parse_spellings(text: str) -> Any:
    """Parse valid JSON, leaving each float as the string that was typed."""
    return json.loads(text, parse_float=str)


def parse_typed_json(text: str) -> tuple[Any, dict[str, str]]:
    """Return the value and, if it is an object, its `metadata_text`. Raises ValueError."""
    value = parse_json(text)
    return value, select_spellings(value, parse_spellings(text)) if isinstance(value, dict) else {}


def select_spellings(metadata: Mapping[str, Any], spellings: Mapping[str, Any]) -> dict[str, str]:
    """Keep the `spellings` of the numbers in `metadata` that would print differently."""
    return {
        name: text
        for name, value in metadata.items()
        if type(value) in (int, float)
        and isinstance(text := spellings.get(name), str)
        # A filter compares 2.0 as "2", so that spelling is kept too.
        and (text != repr(value) or text.endswith(".0"))
    }


def split_labels(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, text.split("|")))))


def parse_baseline(line: int, token: object) -> Baseline | None:
    try:
        return Baseline.decode_token(str(token)) if token else None
    except ValueError as error:
        raise create_line_error(
            line,
            f"the baseline {format_value(token)} is damaged. Export again, or clear it to apply "
            "the whole row.",
        ) from error


def attach_baseline(row: ManifestRow, baseline: Baseline) -> ManifestRow:
    """Restore the key, labels and spellings that were converted after the export."""
    if row.key is not None and not is_respelling(baseline.key, row.key):
        raise create_line_error(
            row.line,
            f"the key {format_value(row.key)} was exported as {format_value(baseline.key)}. "
            "Restore it, or clear the row's read-only cells to apply the row to another image.",
        )
    metadata = row.metadata or {}
    restored_text = {
        name: text
        for name, text in baseline.metadata_text.items()
        if name in metadata and baseline.has_value(name, metadata[name], None)
    }
    return copy.replace(
        row,
        key=baseline.key,
        labels=row.labels and baseline.restore_labels(row.labels),
        metadata_text=restored_text | row.metadata_text,
        baseline=baseline,
        image_id=baseline.image_id,
        sha256=baseline.sha256_prefix,
    )


def attach_identity(row: ManifestRow, image_id: object, sha256: object) -> ManifestRow:
    """Record the read-only id and hash of an image record that has no baseline."""
    is_valid_id = re.fullmatch(r"[0-9]{1,18}", str(image_id))
    return copy.replace(
        row, image_id=int(str(image_id)) if is_valid_id else None, sha256=str(sha256)
    )


def build_row(
    line: int, values: Iterable[tuple[str, Any]], spellings: Mapping[str, Any]
) -> ManifestRow:
    """Build a row from names and JSON values. A name that is not in `FIELDS` is metadata.

    `spellings` maps metadata names to their values as typed.
    """
    fields: dict[str, Any] = {}
    extra_fields: dict[str, Any] = {}
    for name, value in values:
        if (field := name.strip().lower()) not in FIELDS:
            extra_fields[name] = value
        elif field in fields:
            raise create_line_error(line, f"{field} is given twice. Remove one.")
        else:
            fields[field] = value
    file, key = (_parse_text(line, field, fields.get(field)) or None for field in ("file", "key"))
    if file is None and key is None:
        raise create_line_error(
            line, "the row has neither a file nor a key. Fill in one, or remove the row."
        )
    labels = _parse_labels(line, fields.get("labels"))
    metadata = _merge_metadata(line, fields.get("metadata"), extra_fields)
    metadata_text = select_spellings(metadata or {}, spellings)
    return ManifestRow(line, file, key, labels, metadata, metadata_text)


def _parse_text(line: int, field: str, value: object) -> str:
    if value is None:
        return ""
    if type(value) not in (str, int):
        raise create_line_error(
            line, f"the {field} {format_value(value)} is not text. Put it in double quotes."
        )
    return str(value)


def _parse_labels(line: int, value: object) -> tuple[str, ...] | None:
    if isinstance(value, list):
        return tuple(
            dict.fromkeys(filter(None, (_parse_text(line, "label", item) for item in value)))
        )
    return None if value is None else split_labels(_parse_text(line, "label", value))


def _merge_metadata(
    line: int, nested: object, extra_fields: dict[str, Any]
) -> dict[str, Any] | None:
    if nested is None:
        return extra_fields or None
    if not isinstance(nested, dict):
        raise create_line_error(
            line,
            f'the metadata {format_value(nested)} is not a JSON object. Write {{"name": "value"}}, '
            "or give "
            "the column another name.",
        )
    if duplicates := nested.keys() & extra_fields.keys():
        raise create_line_error(
            line, f"{format_value(min(duplicates))} is also inside metadata. Remove one of the two."
        )
    return nested | extra_fields
