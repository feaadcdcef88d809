"""A complete descriptor package, in a module that pool processes can import."""

from dataclasses import dataclass

import numpy as np

from descriptors.extractor import IndexKind, VectorExtractor


@dataclass(frozen=True, slots=True)
class HistogramParams:
    dimensions: int = 16


class HistogramExtractor(VectorExtractor[HistogramParams]):
    name = id_prefix = "histogram"
    version = 1
    index_kind = IndexKind.COSINE
    params_type = HistogramParams
    presets = frozendict(default=HistogramParams())

    def compute_input_side(self, width, height, params, *, is_query):
        return 64

    def extract_features(self, page, params, *, is_query):
        counts, _ = np.histogram(page.rgb, params.dimensions, (0, 256))
        return (counts / np.linalg.norm(counts)).astype(np.float32)
