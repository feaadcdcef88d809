"""Decide whether two images that share a source have the same content. Arrays in, no I/O."""

from indexer.matching.content.borders import has_plain_border
from indexer.matching.content.comparison import compare_content, compile_kernels
from indexer.matching.content.models import (
    COARSE_PASS,
    FULL_PASS,
    Box,
    ComparisonParams,
    ContentDifference,
    ContentImage,
)
from indexer.matching.content.resolution import compute_decode_sides

__all__ = [
    "COARSE_PASS",
    "FULL_PASS",
    "Box",
    "ComparisonParams",
    "ContentDifference",
    "ContentImage",
    "compare_content",
    "compile_kernels",
    "compute_decode_sides",
    "has_plain_border",
]
