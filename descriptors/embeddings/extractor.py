"""The `Extractor` implementation for embeddings."""

from descriptors.embeddings.inference import compute_embedding
from descriptors.embeddings.model_files import ModelIdentity, resolve_model
from descriptors.extractor import IndexKind, VectorExtractor
from descriptors.vectors import Vector
lazy from descriptors.decoding import Page

VERSION = 1
INPUT_SIDE = 384
"""The longer side at which a page is decoded, before it is resized to the model's input."""


class EmbeddingExtractor(VectorExtractor[ModelIdentity]):
    name = "semantic"
    id_prefix = "model"
    version = VERSION
    index_kind = IndexKind.COSINE
    params_type = ModelIdentity
    uses_model = True

    @property
    def export_name(self) -> str:
        return "embedding"

    def compute_input_side(
        self, width: int, height: int, params: ModelIdentity, *, is_query: bool
    ) -> int:
        return INPUT_SIDE

    def extract_features(self, page: Page, params: ModelIdentity, *, is_query: bool) -> Vector:
        return compute_embedding(page.rgb, params)

    def resolve_setting(self, value: str | ModelIdentity) -> ModelIdentity:
        return resolve_model(value) if isinstance(value, str) else value

    def format_setting(self, params: ModelIdentity) -> str:
        return params.name


EXTRACTOR = EmbeddingExtractor()
