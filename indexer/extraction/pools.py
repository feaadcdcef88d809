"""Creates process pools in which the default extractors' kernels are already loaded."""

import numpy as np

from descriptors.decoding import encode_preview
from indexer.extraction.features import extract_features, extract_query_features
from indexer.models import CollectionSettings, ExtractionRequest
from indexer.runtime.fork_server import Initializer
from indexer.runtime.pixel_budget import PixelBudget
from indexer.runtime.process_pool import ProcessPool
from indexer.settings import Settings


def create_extraction_pool(
    settings: Settings,
    *,
    pixel_budget: PixelBudget | None = None,
    is_background: bool = True,
    initializer: Initializer | None = None,
) -> ProcessPool:
    """Pass `pixel_budget` to share one budget between several pools.

    `initializer` replaces `warm_up_extractors`, and should call it.
    """
    return ProcessPool(
        settings.processes,
        pixel_budget=pixel_budget or PixelBudget(settings.max_pixels),
        is_background=is_background,
        timeout=settings.decode_seconds,
        initializer=initializer or warm_up_extractors,
    )


def warm_up_extractors() -> None:
    """Compile or load the kernels of the default extractors."""
    noise = np.random.default_rng(0).integers(0, 256, (96, 96, 3), dtype=np.uint8)
    jpeg = encode_preview(noise)
    configs = CollectionSettings().configs
    extract_features(jpeg, ExtractionRequest(configs))
    extract_query_features(jpeg, configs)
