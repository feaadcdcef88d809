"""The illumination protocol."""

import os

import numpy as np
import pytest

from indexer.errors import InvalidRequestError
from indexer.evaluation.illumination_protocol import SINGLE_SCALE_PARAMS, evaluate_illumination
from indexer.runtime.process_pool import ProcessLostError, ProcessPool
from tests.support.images import generate_image, load_photograph
from tests.support.textures import save_image


def evaluate_sequence(directory, pool):
    return evaluate_illumination(directory, SINGLE_SCALE_PARAMS, pool, lambda _: None)


def test_only_seven_invariants_tolerate_reduced_contrast(tmp_path, pool):
    rgb = load_photograph()
    save_image(tmp_path / "img1.jpg", rgb)
    save_image(tmp_path / "img2.jpg", rgb[10:, 30:] // 3 + 100)
    np.savetxt(tmp_path / "H1to2p", [[1, 0, -30], [0, 1, -10], [0, 0, 1]])

    results = evaluate_sequence(tmp_path, pool).results

    fractions = {result.invariant_count: result.pairs[0].correct_fraction for result in results}
    assert max(fractions[9], fractions[8]) < 0.3 < 0.8 < fractions[7]


def test_incomplete_sequence_raises_an_error(tmp_path, pool):
    for name in "img1.jpg", "img2.jpg":
        with pytest.raises(InvalidRequestError, match=r"not a sequence.*H1to2p"):
            evaluate_sequence(tmp_path, pool)
        save_image(tmp_path / name, generate_image(0))
    with pytest.raises(InvalidRequestError, match="homography in"):
        evaluate_sequence(tmp_path, pool)


def test_blocked_decode_times_out(tmp_path):
    os.mkfifo(tmp_path / "img1.jpg")  # Opening it blocks, because it has no writer.
    save_image(tmp_path / "img2.jpg", generate_image(0))
    np.savetxt(tmp_path / "H1to2p", np.eye(3))

    with ProcessPool(1, timeout=0.5) as pool, pytest.raises(ProcessLostError):
        evaluate_sequence(tmp_path, pool)
