"""The Correlated Microstructure Elements Descriptor (Aguilar-Domínguez et al., 2024)."""

from descriptors.cmed.descriptor import compute_cmed
from descriptors.cmed.extractor import EXTRACTOR
from descriptors.cmed.params import (
    INPUT_SIDE,
    PRESETS,
    VERSION,
    CmedParams,
    StructureSource,
    StructureTypes,
)

__all__ = [
    "EXTRACTOR",
    "INPUT_SIDE",
    "PRESETS",
    "VERSION",
    "CmedParams",
    "StructureSource",
    "StructureTypes",
    "compute_cmed",
]
