"""Labeled pairs, prepared as a search passes them to the comparison."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from benchmarks.content.edits import EDITS
from benchmarks.content.graphics import GRAPHICS, Rng, create_texture
from benchmarks.content.transforms import TRANSFORMS, Copy
from indexer.matching.content import ContentImage, compute_decode_sides
from indexer.matching.content.geometry import get_corners
from indexer.matching.content.models import Homography

_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp"}
_MAX_PHOTOGRAPH_SIDE = 800
# These keep every edit inside the overlap and visible.
_EDIT_TRANSFORMS = (
    "jpeg_60_95",
    "jpeg_20_30",
    "webp",
    "gif",
    "reduction",
    "enlargement",
    "border",
    "gamma",
)
# Without structure, a tone change is reported as a difference by design.
_FEATURELESS_KINDS = ("wallpaper", "dark_frame")
_FEATURELESS_TRANSFORMS = ("jpeg_60_95", "reduction", "enlargement")


@dataclass(frozen=True, slots=True)
class Pair:
    kind: str
    is_same: bool
    query: ContentImage
    stored: ContentImage
    homography: Homography
    inverted: bool


def create_pair(kind: str, is_same: bool, source: Image.Image, copy: Copy, rng: Rng) -> Pair:
    """Reduce both images for comparison, and move each corner by up to 2 pixels in 640."""
    corners = get_corners(copy.image.size)
    moved = corners + rng.uniform(-1, 1, (4, 2)) * max(copy.image.size) * 2 / 640
    error = cv2.getPerspectiveTransform(corners.astype(np.float32), moved.astype(np.float32))
    homography = np.linalg.inv(copy.homography) @ error
    query_side, stored_side = compute_decode_sides(copy.image.size, source.size, homography)
    query, stored = reduce_image(copy.image, query_side), reduce_image(source, stored_side)
    return Pair(kind, is_same, query, stored, homography, copy.inverted)


def reduce_image(image: Image.Image, side: int) -> ContentImage:
    factor = min(1, side / max(image.size))
    size = round(image.width * factor), round(image.height * factor)
    pixels = cv2.resize(np.array(image), size, interpolation=cv2.INTER_AREA)
    return ContentImage(pixels, *image.size)


def list_photographs(directory: Path) -> list[Path]:
    return sorted(path for path in directory.rglob("*") if path.suffix.lower() in _SUFFIXES)


def load_photograph(paths: Sequence[Path], rng: Rng) -> Image.Image:
    """Return a random one of `paths`, or a generated texture if there are none."""
    if not paths:
        return create_texture(rng)
    with Image.open(paths[int(rng.integers(len(paths)))]) as file:
        image = file.convert("RGB")
    image.thumbnail((_MAX_PHOTOGRAPH_SIDE, _MAX_PHOTOGRAPH_SIDE))
    return image


def generate_photograph_pairs(image: Image.Image, rng: Rng) -> Iterator[Pair]:
    for name, transform in TRANSFORMS.items():
        yield create_pair(f"photograph {name}", True, image, transform(image, rng), rng)
    for name, edit in EDITS.items():
        copy = TRANSFORMS[rng.choice(_EDIT_TRANSFORMS)](edit(image, rng), rng)
        yield create_pair(f"photograph {name}", False, image, copy, rng)


def generate_graphic_pairs(rng: Rng) -> Iterator[Pair]:
    for kind, create_variants in GRAPHICS.items():
        first, second = create_variants(rng)
        is_featureless = kind in _FEATURELESS_KINDS
        names = _FEATURELESS_TRANSFORMS if is_featureless else tuple(TRANSFORMS)
        for name in rng.choice(names, 2, replace=False):
            label = kind if is_featureless else f"graphic {name}"
            yield create_pair(label, True, first, TRANSFORMS[name](first, rng), rng)
        name = rng.choice(_FEATURELESS_TRANSFORMS if is_featureless else _EDIT_TRANSFORMS)
        yield create_pair(kind, False, first, TRANSFORMS[name](second, rng), rng)
