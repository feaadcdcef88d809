"""Every edit by name, including random compositions of two."""

from collections.abc import Mapping

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image

from indexer.evaluation.edits.geometric import GEOMETRIC_EDITS, create_thumbnail
from indexer.evaluation.edits.graphics import Edit, encode_jpeg
from indexer.evaluation.edits.overlays import OVERLAY_EDITS
from indexer.evaluation.edits.photometric import PHOTOMETRIC_EDITS


def _compose_edits(*groups: Mapping[str, Edit]) -> Edit:
    def apply_edits(image: Image.Image, rng: Generator) -> Image.Image:
        for group in groups:
            image = group[str(rng.choice(list(group)))](image, rng)
        return image

    return apply_edits


EDITS: frozendict[str, Edit] = frozendict(
    **GEOMETRIC_EDITS,
    thumbnail=create_thumbnail,
    **PHOTOMETRIC_EDITS,
    **OVERLAY_EDITS,
    geometric_photometric=_compose_edits(GEOMETRIC_EDITS, PHOTOMETRIC_EDITS),
    geometric_overlay=_compose_edits(GEOMETRIC_EDITS, OVERLAY_EDITS),
    photometric_overlay=_compose_edits(PHOTOMETRIC_EDITS, OVERLAY_EDITS),
)


def render_edit(rgb: NDArray[np.uint8], edit_name: str, rng: Generator) -> bytes:
    """Apply `EDITS[edit_name]`, and return a JPEG of quality 70 to 94."""
    edited = EDITS[edit_name](Image.fromarray(rgb), rng)
    return encode_jpeg(edited, int(rng.integers(70, 95)))
