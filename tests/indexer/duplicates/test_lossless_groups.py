"""Deleting all but the first image of a default group loses no content."""

import io

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.support.images import encode_image, generate_image
from tests.support.matching import resize_image

pytestmark = pytest.mark.slow

SOURCE = generate_image(1, 640, 480)


def list_groups(engine, collection):
    page = engine.duplicates.list_groups(collection)
    return [[member.image.name for member in group.images] for group in page.groups]


def find_groups(engine, collection, directory, files):
    for name, content in files.items():
        (directory / name).write_bytes(content)
    engine.jobs.wait_for_job(engine.directories.scan_directory(collection, directory).id)
    engine.jobs.wait_for_job(engine.duplicates.submit_job(collection).id)
    return list_groups(engine, collection)


def compare_contents(engine, *contents):
    return engine.searcher.compare_images(*map(io.BytesIO, contents)).match.relation


def draw_product(color):
    rgb = np.full((400, 400, 3), 255, np.uint8)
    outline = np.array([[140, 60], [260, 60], [360, 130], [290, 180], [290, 350], [60, 330]])
    cv2.fillPoly(rgb, [outline], color, cv2.LINE_AA)
    cv2.putText(rgb, "Nordic 47", (130, 220), cv2.FONT_HERSHEY_TRIPLEX, 0.8, (255, 255, 255), 2)
    return encode_image(rgb)


def test_black_product_is_no_copy_of_a_navy_one(engine):
    assert (
        compare_contents(engine, draw_product((25, 25, 25)), draw_product((15, 25, 80))) == "edited"
    )
    gray = cv2.cvtColor(SOURCE, cv2.COLOR_RGB2GRAY)
    assert compare_contents(engine, encode_image(gray), encode_image(SOURCE)) == "copy"


def test_animations_with_one_first_frame_are_no_copies(engine):
    animations = (
        encode_image(SOURCE, "GIF", save_all=True, append_images=[Image.fromarray(frame)])
        for frame in (generate_image(2, 640, 480), generate_image(3, 640, 480))
    )
    assert compare_contents(engine, *animations) == "same_frame"


@pytest.mark.parametrize(
    "pair",
    [
        (SOURCE[:, :560], SOURCE[:, 80:]),
        (SOURCE, resize_image(np.hstack([SOURCE, generate_image(2, 640, 480)]), 0.6)),
    ],
    ids=["overlapping crops", "reduced tile"],
)
def test_image_with_content_of_its_own_is_not_grouped(engine, collection, tmp_path, pair):
    files = {f"{index}.jpg": encode_image(rgb) for index, rgb in enumerate(pair)}

    assert find_groups(engine, collection, tmp_path, files) == []
    assert engine.duplicates.list_groups(collection, level="variants").total == 1


def test_files_that_changed_since_the_scan_are_withheld(engine, collection, tmp_path):
    files = {f"{scale}.jpg": encode_image(resize_image(SOURCE, scale)) for scale in (1, 0.7, 0.5)}
    (group,) = find_groups(engine, collection, tmp_path, files)
    assert (group[0], len(group)) == ("1.jpg", 3)

    (tmp_path / "0.5.jpg").write_bytes(encode_image(generate_image(2)))
    assert list_groups(engine, collection) == [["1.jpg", "0.7.jpg"]]

    (tmp_path / "1.jpg").unlink()
    page = engine.duplicates.list_groups(collection)
    assert (page.groups, page.total, page.unverified) == ([], 0, 1)
