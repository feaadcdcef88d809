"""The choice of the image to keep, on generated images."""

import io

import numpy as np
import pytest
from PIL import Image

from benchmarks.content.graphics import create_texture
from benchmarks.content.quality import create_member, encode_image, generate_copies
from indexer.duplicates.quality import rank_by_quality
from tests.support.images import load_photograph


@pytest.mark.parametrize("image_format", ["JPEG", "PNG"])
@pytest.mark.slow
def test_original_outranks_every_copy(image_format: str) -> None:
    rng = np.random.default_rng(0)
    data = encode_image(create_texture(rng), image_format, quality=85)
    original = create_member(data, np.eye(3))
    copies = {
        kind: create_member(copy, homography)
        for kind, copy, homography in generate_copies(data, rng)
        if copy != data
    }

    for kind, copy in copies.items():
        assert rank_by_quality([copy, original]) == [1, 0], kind
        assert rank_by_quality([original, copy]) == [0, 1], kind
    assert rank_by_quality([*copies.values(), original])[0] == len(copies)


@pytest.mark.parametrize("quality", [75, 85, 95])
def test_webp_original_outranks_its_jpeg_conversion(quality: int) -> None:
    webp = encode_image(Image.fromarray(load_photograph("cat")), "WEBP", quality=80)
    jpeg = encode_image(Image.open(io.BytesIO(webp)), quality=quality)
    assert rank_by_quality([create_member(data, np.eye(3)) for data in (jpeg, webp)]) == [1, 0]


@pytest.mark.parametrize("size", [(1, 1), (7, 40), (64, 64)])
def test_blank_images_tie(size: tuple[int, int]) -> None:
    member = create_member(encode_image(Image.new("RGB", size), "PNG"), np.eye(3))
    assert rank_by_quality([member, member]) == [0, 1]
