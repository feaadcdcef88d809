"""Learned embeddings for semantic similarity: DINOv2 (Oquab et al., 2023).

Requires the `semantic` extra. torch is not imported until `compute_embedding` is first called.
"""

from descriptors.embeddings.extractor import EXTRACTOR, INPUT_SIDE, VERSION
from descriptors.embeddings.inference import compute_embedding
from descriptors.embeddings.model_files import ModelIdentity, ModelUnavailableError, resolve_model

__all__ = [
    "EXTRACTOR",
    "INPUT_SIDE",
    "VERSION",
    "ModelIdentity",
    "ModelUnavailableError",
    "compute_embedding",
    "resolve_model",
]
