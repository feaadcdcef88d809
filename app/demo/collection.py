"""The demo: a small collection, and queries to try on it."""

import io
import json
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image, ImageOps

from app.demo import sample_queries
from app.demo.photographs import load_photograph, read_credit
from indexer.engine import Engine

COLLECTION = "demo"

_SAMPLES: dict[str, tuple[str, Callable[[], Image.Image]]] = {
    "crop.jpg": ("A small crop", sample_queries.create_crop),
    "phone.jpg": ("A phone photo", sample_queries.create_phone_photo),
    "mirrored.jpg": ("A mirrored copy", sample_queries.create_mirrored_copy),
    "screenshot.jpg": ("A screenshot", sample_queries.create_screenshot),
    "unrelated.jpg": ("One with no source", sample_queries.create_unrelated_image),
}
_WHOLE_PHOTOGRAPHS = ("astronaut", "cameraman", "cat", "clock", "coffee", "rocket")
# Tiles do not overlap, so that they look alike without being copies of each other.
_TILED_PHOTOGRAPHS = {
    "bricks": ("surface", 2),
    "grass": ("surface", 2),
    "gravel": ("surface", 2),
    "retina": ("medicine", 3),
    "galaxies": ("astronomy", 3),
}
_UNLABELED_INTERVAL = 4


class _Entry(NamedTuple):
    name: str
    image: Image.Image
    source: str
    label: str | None = None


def prepare_demo(engine: Engine) -> None:
    """Write the sample queries, and queue the images unless the collection holds some already."""
    directory = get_sample_directory(engine.scratch_directory)
    directory.mkdir(0o700, exist_ok=True)
    for name, (_, create_image) in _SAMPLES.items():
        (directory / name).write_bytes(_encode_jpeg(create_image()).getvalue())
    collections = engine.collections.list_collections()
    if any(c.name == COLLECTION and (c.image_count or c.pending_count) for c in collections):
        return
    entries = [*_create_tiles(), *_create_copies(), *_load_originals()]
    with engine.batches.open_batch(COLLECTION) as batch:
        for entry in entries:
            batch.add_file(entry.name, _encode_jpeg(entry.image))
        manifest = "\n".join(json.dumps(_build_manifest_row(entry)) for entry in entries)
        batch.read_manifest(io.BytesIO(manifest.encode()))
        batch.submit_job()


def get_sample_directory(scratch_directory: Path) -> Path:
    """It is deleted when the process exits, so a later start without the demo offers no samples."""
    return scratch_directory / "samples"


def list_samples(scratch_directory: Path) -> dict[str, str]:
    """Map each sample's file name to its title. Empty unless the server runs the demo."""
    directory = get_sample_directory(scratch_directory)
    return {name: title for name, (title, _) in _SAMPLES.items() if (directory / name).exists()}


def _load_originals() -> Iterator[_Entry]:
    for name in _WHOLE_PHOTOGRAPHS:
        yield _Entry(f"{name}.jpg", load_photograph(name), name, "snapshot")


def _create_copies() -> Iterator[_Entry]:
    """Create images for the duplicate review to find."""
    astronaut, cameraman = "astronaut", "cameraman"
    yield _Entry("astronaut-small.jpg", load_photograph(astronaut).reduce(2), astronaut)
    yield _Entry(
        "astronaut-grey.jpg", load_photograph(astronaut).convert("L").resize((400, 400)), astronaut
    )
    yield _Entry(
        "cameraman-mirrored.jpg", ImageOps.mirror(load_photograph(cameraman)).reduce(2), cameraman
    )
    yield _Entry("cameraman-cropped.jpg", ImageOps.crop(load_photograph(cameraman), 40), cameraman)


def _create_tiles() -> Iterator[_Entry]:
    for name, (label, grid_size) in _TILED_PHOTOGRAPHS.items():
        image = load_photograph(name)
        width, height = image.width // grid_size, image.height // grid_size
        for number, (row, column) in enumerate(product(range(grid_size), repeat=2), start=1):
            x, y = column * width, row * height
            tile = image.crop((x, y, x + width, y + height))
            is_labeled = number % _UNLABELED_INTERVAL
            yield _Entry(f"{name}-{number}.jpg", tile, name, label if is_labeled else None)


def _build_manifest_row(entry: _Entry) -> dict[str, Any]:
    source = read_credit(entry.source)
    return {
        "file": entry.name,
        "key": f"{COLLECTION}/{entry.name}",
        "labels": [entry.label] if entry.label else [],
        "metadata": {"subject": source.subject, "credit": source.author, "licence": source.license},
    }


def _encode_jpeg(image: Image.Image) -> io.BytesIO:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=90)
    return file
