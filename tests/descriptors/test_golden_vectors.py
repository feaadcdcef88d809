"""Each descriptor reproduces the vectors of the first release, so stored ones stay comparable.

A deliberate change must raise the descriptor's version and replace its arrays in the fixture.
Tolerances allow for the rounding of other processors.
"""

from importlib.resources import as_file, files
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import KDTree

from descriptors import cmed, embeddings, keypoints, ssm
from descriptors.decoding import open_image
from descriptors.extractor import DescriptorConfig
from indexer.runtime.process_pool import ProcessPool

GOLDEN = np.load(Path(__file__).with_name("golden_vectors.npz"))

pytestmark = pytest.mark.parametrize("name", ["cat", "rocket"])


def read_page(name):
    resource = files("app.demo.photographs") / f"{name}.webp"
    with as_file(resource) as path, open_image(path) as reader:
        return reader.read_page(1, 256)


def extract_with_golden(name, extractor, preset):
    """Return the current and the golden features, both after a round trip through storage."""
    config = DescriptorConfig(extractor, extractor.presets[preset])
    current = config.serialize_features(config.extract_features(read_page(name), is_query=False))
    golden = GOLDEN[f"{name}-{extractor.name}-{preset}"].tobytes()
    return config.deserialize_features(current), config.deserialize_features(golden)


@pytest.mark.parametrize("preset", ["tuned", "paper"])
def test_cmed_matches_golden_vector(name, preset):
    actual, expected = extract_with_golden(name, cmed.EXTRACTOR, preset)

    np.testing.assert_allclose(actual, expected, atol=2e-3)


@pytest.mark.parametrize("preset", ["steered", "differential"])
def test_keypoints_match_golden_vectors(name, preset):
    actual, expected = extract_with_golden(name, keypoints.EXTRACTOR, preset)

    frame_distances, nearest = KDTree(actual.frames).query(expected.frames)
    vector_errors = np.linalg.norm(actual.vectors[nearest] - expected.vectors, axis=1)
    tolerance = 0.02 * np.linalg.norm(expected.vectors, axis=1)
    assert len(actual) == pytest.approx(len(expected), rel=0.02)
    assert np.mean((frame_distances < 0.05) & (vector_errors < tolerance)) > 0.97
    np.testing.assert_allclose(actual.thumbnail, expected.thumbnail, atol=1)
    np.testing.assert_allclose(actual.color_grid, expected.color_grid, atol=1)


@pytest.mark.parametrize("preset", ["tuned", "paper"])
def test_dense_sift_matches_golden_vectors(name, preset):
    patches = ssm.compute_dense_sift(read_page(name).rgb, ssm.PRESETS[preset])

    np.testing.assert_allclose(patches[::100], GOLDEN[f"{name}-sift-{preset}"], atol=2e-3)


def test_ssm_regions_match_golden_vectors(name):
    params = ssm.SsmParams(side=64, scales=2, components=16, words=8)
    codebook = ssm.Codebook(*(GOLDEN[f"codebook-{index}"] for index in range(3)))

    regions = ssm.encode_regions(read_page(name).rgb, codebook, params)

    np.testing.assert_allclose(regions.counts, GOLDEN[f"{name}-ssm-counts"], atol=1)
    np.testing.assert_allclose(regions.codes, GOLDEN[f"{name}-ssm-codes"], atol=0.01)


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("torch"), reason="needs pictrace[semantic]")
def test_embedding_matches_golden_vector(name):
    # torch must not load in this process, which may hold FAISS.
    with ProcessPool(1) as pool:
        model = pool.run_function(embeddings.resolve_model, "facebook/dinov2-small")
        vector = pool.run_function(embeddings.compute_embedding, read_page(name).rgb, model)

    assert vector @ GOLDEN[f"{name}-semantic"] > 0.995
