"""Semantic-Spatial Matching (Yan et al.): the image features used for classification.

SSM needs a trained codebook and is not stored per image, so it is not a registered extractor.
"""

from descriptors.ssm.codebook import Codebook, learn_codebook
from descriptors.ssm.dense_sift import compute_dense_sift
from descriptors.ssm.params import (
    INPUT_SIDE,
    PRESETS,
    VERSION,
    Representation,
    SsmParams,
    count_regions,
)
from descriptors.ssm.regions import RegionFeatures, encode_regions
from descriptors.ssm.representations import (
    compute_semantic_vectors,
    compute_spatial_vectors,
    learn_semantic_space,
)

__all__ = [
    "INPUT_SIDE",
    "PRESETS",
    "VERSION",
    "Codebook",
    "RegionFeatures",
    "Representation",
    "SsmParams",
    "compute_dense_sift",
    "compute_semantic_vectors",
    "compute_spatial_vectors",
    "count_regions",
    "encode_regions",
    "learn_codebook",
    "learn_semantic_space",
]
