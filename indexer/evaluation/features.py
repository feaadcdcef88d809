"""Feature extraction for the evaluation protocols. The `extract_*` functions run in a pool."""

import io
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from descriptors import cmed, keypoints
from descriptors.decoding import downscale_image
from descriptors.extractor import DescriptorConfig
from descriptors.keypoints import KeypointParams, Keypoints
from descriptors.vectors import Vector
from indexer.classification.examples import create_local_opener
from indexer.classification.file_mapping import map_readable_files
from indexer.evaluation.edits.registry import render_edit
from indexer.evaluation.views import View, render_view
from indexer.extraction.decoding import open_budgeted_image
from indexer.extraction.features import extract_query_features
from indexer.runtime.stages import Stage

Alteration = Literal["turned 90", "turned 180", "scaled 50%", "scaled 80%", "mirrored"]
"""The query transforms of the CMED paper's Table 3."""

_VIEW_SOURCE_SIDE = 1600


def map_readable_paths[T](
    function: Callable[..., T],
    paths: Sequence[Path],
    argument_tuples: Sequence[tuple[Any, ...]],
    stage: Stage,
) -> Iterator[tuple[int, T]]:
    """Call `map_readable_files` on local files."""
    file_openers = [create_local_opener(path) for path in paths]
    return map_readable_files(function, file_openers, argument_tuples, stage)


def extract_altered_vector(
    path: Path, config: DescriptorConfig, alteration: Alteration | None
) -> Vector:
    """Extract the query vector after applying `alteration` at CMED's input size."""
    if alteration is None:
        return extract_query_features(path, [config])[0]
    with open_budgeted_image(path) as reader:
        rgb = reader.read_page(1, cmed.INPUT_SIDE).rgb
    match alteration:
        case "turned 90" | "turned 180":
            altered = np.rot90(rgb, 1 if alteration == "turned 90" else 2)
        case "scaled 50%" | "scaled 80%":
            scale = 0.5 if alteration == "scaled 50%" else 0.8
            altered = downscale_image(rgb, math.ceil(scale * max(rgb.shape[:2])))
        case "mirrored":
            altered = np.fliplr(rgb)
    buffer = io.BytesIO()
    Image.fromarray(altered).save(buffer, "BMP")
    return extract_query_features(buffer.getvalue(), [config])[0]


def extract_view_keypoints(
    path: Path, params: KeypointParams, view: View, seed: Sequence[int]
) -> Keypoints:
    """Render a random `view` of the first page, and extract its keypoints as a query."""
    with open_budgeted_image(path) as reader:
        rgb = reader.read_page(1, _VIEW_SOURCE_SIDE).rgb
    rng = np.random.default_rng(seed)
    jpeg = render_edit(rgb, view.edit, rng) if view.edit else render_view(rgb, view, rng).jpeg
    return extract_query_features(jpeg, [DescriptorConfig(keypoints.EXTRACTOR, params)])[0]


def extract_serialized_keypoints(path: Path, params: KeypointParams) -> bytes:
    """Extract the first page's keypoints in the form that the catalog stores."""
    config = DescriptorConfig(keypoints.EXTRACTOR, params)
    with open_budgeted_image(path) as reader:
        page = reader.read_page(1, partial(config.compute_input_side, is_query=False))
    return config.serialize_features(config.extract_features(page, is_query=False))
