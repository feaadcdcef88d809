"""The extractors that a collection can use. A new descriptor is one package and one line here."""

from typing import Any

from descriptors import cmed, embeddings, keypoints
from descriptors.extractor import Extractor

# The order is stored in each collection's signature, so append new extractors at the end.
# Similarity search uses the last vector extractor that a collection has enabled.
EXTRACTORS: list[Extractor[Any, Any]] = [
    cmed.EXTRACTOR,
    keypoints.EXTRACTOR,
    embeddings.EXTRACTOR,
]


def list_extractors() -> tuple[Extractor[Any, Any], ...]:
    return tuple(EXTRACTORS)


def get_extractor(name: str) -> Extractor[Any, Any]:
    """Return the extractor that the collection setting `name` configures, or raise KeyError."""
    for extractor in EXTRACTORS:
        if extractor.name == name:
            return extractor
    names = ", ".join(extractor.name for extractor in EXTRACTORS)
    raise KeyError(f"unknown extractor {name!r}; expected one of {names}")
