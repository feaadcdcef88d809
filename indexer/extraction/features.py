"""Feature extraction. These functions run in a pool process, and decode each page once."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from descriptors.decoding import PREVIEW_SIDE, Page, Region, encode_preview
from descriptors.extractor import DescriptorConfig
from indexer.extraction.decoding import open_budgeted_image
from indexer.models import ExtractionRequest, ExtractionResult, ImageSource, SerializedDescriptor
from indexer.runtime.child_process import parent_process


def extract_features(source: ImageSource, request: ExtractionRequest) -> ExtractionResult:
    """Extract every page for storage. The first page also gives the preview and the prediction."""
    predictor = request.predictor
    if predictor and predictor.is_outdated:
        predictor = None
    min_side = max(
        PREVIEW_SIDE if request.include_preview else 1, predictor.input_size if predictor else 1
    )
    compute_side = partial(_compute_input_side, request.configs, is_query=False, min_side=min_side)
    with open_budgeted_image(source) as reader:
        first_page = reader.read_page(1, compute_side)
        first_features = _extract_page(first_page, request.configs)
        descriptors = _serialize_page(1, first_features)
        last_page_number = reader.page_count if request.configs else 1
        for page_number in range(2, last_page_number + 1):
            # This also restarts the timeout, which applies to each page.
            parent_process.reserve_pixels(reader.max_page_pixels)
            page = reader.read_page(page_number, compute_side)
            descriptors += _serialize_page(page_number, _extract_page(page, request.configs))
        return ExtractionResult(
            request=request,
            media_type=reader.media_type,
            file_size=source.stat().st_size if isinstance(source, Path) else len(source),
            width=first_page.width,
            height=first_page.height,
            page_count=reader.page_count,
            warnings=list(reader.warnings),
            descriptors=descriptors,
            preview=encode_preview(first_page.rgb) if request.include_preview else None,
            prediction=predictor.predict_labels(first_page, first_features) if predictor else None,
        )


def extract_query_features(
    source: ImageSource,
    configs: Sequence[DescriptorConfig],
    region: Region | None = None,
    page_number: int = 1,
) -> list[Any]:
    """Return the features of one page or region, in the order of `configs`."""
    compute_side = partial(_compute_input_side, configs, is_query=True)
    with open_budgeted_image(source) as reader:
        page = reader.read_page(page_number, compute_side, region=region)
    return [config.extract_features(page, is_query=True) for config in configs]


def _compute_input_side(
    configs: Sequence[DescriptorConfig],
    width: int,
    height: int,
    *,
    is_query: bool,
    min_side: int = 1,
) -> int:
    sides = [config.compute_input_side(width, height, is_query=is_query) for config in configs]
    return max([min_side, *sides])


def _extract_page(page: Page, configs: Sequence[DescriptorConfig]) -> dict[DescriptorConfig, Any]:
    return {config: config.extract_features(page, is_query=False) for config in configs}


def _serialize_page(
    page_number: int, features_by_config: Mapping[DescriptorConfig, Any]
) -> list[SerializedDescriptor]:
    return [
        SerializedDescriptor(config.descriptor_id, page_number, config.serialize_features(features))
        for config, features in features_by_config.items()
    ]
