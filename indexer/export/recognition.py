"""Recognizes the files that an export wrote, which a later export may replace."""

import json
import zipfile
from pathlib import Path

from indexer.ingest.manifests.cells import READ_ONLY_SUFFIX
from indexer.ingest.manifests.json_lines import IMAGE_FIELDS

_MAX_LINE_BYTES = 4 << 20


def is_catalog_export(path: Path) -> bool:
    """Return whether `path` starts with the header of a CSV export, or with an image record."""
    with path.open("rb") as stream:
        line = stream.readline(_MAX_LINE_BYTES).decode("utf-8-sig", "replace")
    if line.startswith("key,labels,"):
        return f",sha256{READ_ONLY_SUFFIX}," in line
    try:
        record = json.loads(line)
    except ValueError, RecursionError:
        return False
    return isinstance(record, dict) and record.keys() >= IMAGE_FIELDS


def is_vector_export(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist()[:2] == ["id.npy", "page.npy"]
    except zipfile.BadZipFile:
        return False
