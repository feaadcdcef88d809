"""The `Extractor` implementation for CMED."""

from descriptors.cmed.descriptor import compute_cmed
from descriptors.cmed.params import INPUT_SIDE, PRESETS, VERSION, CmedParams
from descriptors.decoding import Page
from descriptors.extractor import IndexKind, VectorExtractor
from descriptors.vectors import Vector


class CmedExtractor(VectorExtractor[CmedParams]):
    name = "cmed"
    id_prefix = "cmed"
    version = VERSION
    index_kind = IndexKind.LS
    params_type = CmedParams
    presets = PRESETS
    default_params = PRESETS["tuned"]

    def compute_input_side(
        self, width: int, height: int, params: CmedParams, *, is_query: bool
    ) -> int:
        return INPUT_SIDE

    def extract_features(self, page: Page, params: CmedParams, *, is_query: bool) -> Vector:
        return compute_cmed(page.rgb, params)


EXTRACTOR = CmedExtractor()
