"""Pinning, loading and running an embedding model."""

import json
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from descriptors.embeddings import (
    ModelIdentity,
    ModelUnavailableError,
    compute_embedding,
    resolve_model,
)
from indexer.runtime.process_pool import ProcessPool
from tests.support.images import PHOTOGRAPHS, load_photograph

MODEL = "facebook/dinov2-small"

requires_extra = pytest.mark.skipif(not find_spec("torch"), reason="needs pictrace[semantic]")


def write_model_files(directory, model_type="dinov2", weights=b"one"):
    (directory / "config.json").write_text(json.dumps({"model_type": model_type, "hidden_size": 8}))
    (directory / "model.safetensors").write_bytes(weights)
    return str(directory)


@pytest.fixture(scope="module")
def run_offline():
    """Runs a function in a child process with the Hub disabled, so torch is not imported here."""
    with ProcessPool(1) as pool:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("HF_HUB_OFFLINE", "1")
            pool.warm_up()
        yield pool.run_function


@requires_extra
@pytest.mark.slow
def test_cached_model_ranks_semantically_offline(run_offline):
    identity = resolve_model(MODEL)
    stored = [load_photograph(name) for name in PHOTOGRAPHS]
    cat = load_photograph("cat")
    recolored_crop = cat[:, :260, ::-1]
    images = [*stored, recolored_crop, cat[:1, :1], cat[:2]]

    vectors = np.array([run_offline(compute_embedding, rgb, identity) for rgb in images])

    assert run_offline(resolve_model, MODEL) == identity
    assert (identity.dimensions, len(identity.revision)) == (384, 40)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert PHOTOGRAPHS[np.argmax(vectors[: len(stored)] @ vectors[len(stored)])] == "cat"


def test_import_loads_neither_torch_nor_other_descriptors():
    script = "import sys, descriptors.embeddings; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert "descriptors.embeddings" in module_names
    assert {"torch", "transformers", "huggingface_hub", "cv2", "numba"}.isdisjoint(module_names)


def test_missing_extra_error_gives_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ModelUnavailableError, match=r"pip install 'pictrace\[semantic\]'"):
        resolve_model(MODEL)


@requires_extra
def test_local_model_is_pinned_by_weights_hash(tmp_path):
    identity = resolve_model(write_model_files(tmp_path))
    write_model_files(tmp_path, weights=b"two")
    with pytest.raises(ModelUnavailableError, match="has changed"):
        compute_embedding(load_photograph(), identity)


@requires_extra
@pytest.mark.slow
def test_damaged_weights_error_gives_remedy(tmp_path, run_offline):
    identity = resolve_model(write_model_files(tmp_path))
    with pytest.raises(ModelUnavailableError, match="fetch it again"):
        run_offline(compute_embedding, load_photograph(), identity)


@requires_extra
@pytest.mark.slow
def test_cached_revision_does_not_replace_pinned_revision(run_offline):
    with pytest.raises(ModelUnavailableError, match="connection"):
        run_offline(compute_embedding, load_photograph(), ModelIdentity(MODEL, "0" * 40, 384))


@requires_extra
def test_only_safetensors_of_supported_model_type_are_accepted(tmp_path):
    with pytest.raises(ModelUnavailableError, match="not a DINOv2"):
        resolve_model(write_model_files(tmp_path, "custom_code"))
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(ModelUnavailableError, match=r"model\.safetensors"):
        resolve_model(str(tmp_path))
