"""The random edits."""

import io

import numpy as np
import pytest
from PIL import Image

from indexer.evaluation.edits.registry import EDITS, render_edit
from tests.support.images import generate_image


@pytest.mark.parametrize("edit_name", EDITS)
def test_edit_is_seeded_and_changes_only_its_result(edit_name):
    rgb = generate_image(0, 160, 120)
    image = Image.fromarray(rgb)

    first, second = (EDITS[edit_name](image, np.random.default_rng(1)) for _ in range(2))

    assert first.mode == "RGB"
    assert np.array_equal(first, second)
    assert not np.array_equal(first, rgb)
    assert np.array_equal(image, rgb)


@pytest.mark.parametrize("edit_name", EDITS)
def test_edit_accepts_degenerate_sizes(edit_name):
    for shape in (1, 1, 3), (1, 300, 3), (300, 2, 3):
        jpeg = render_edit(np.full(shape, 90, np.uint8), edit_name, np.random.default_rng(0))
        assert Image.open(io.BytesIO(jpeg)).format == "JPEG"
