"""The content verification of groups: levels, keepers, reclaimable bytes and undone dismissals."""

import io

import cv2
import numpy as np
import pytest
from PIL import Image
from sqlalchemy import delete

from descriptors.decoding import downscale_image
from indexer.catalog.schema import verified_members
from indexer.duplicates import partition, service
from tests.support.duplicates import CollectionClient
from tests.support.images import encode_image, generate_image, load_photograph

ORIGINAL = generate_image(1)


@pytest.fixture
def client(engine, collection):
    return CollectionClient(engine, collection)


@pytest.fixture
def compared_matches(monkeypatch):
    """The match of each content comparison that the partition makes."""
    matches = []
    verify_content = partition.verify_content

    def record_and_verify(pool, match, *pages, **options):
        matches.append(match)
        return verify_content(pool, match, *pages, **options)

    monkeypatch.setattr(partition, "verify_content", record_and_verify)
    return matches


def create_form(amount):
    form = np.full((480, 640, 3), 255, np.uint8)
    form[:240] = generate_image(5, 640, 240)
    cv2.putText(form, f"Total {amount}", (60, 380), cv2.FONT_HERSHEY_SIMPLEX, 1, (0, 0, 0), 2)
    return form


def add_forms(client, amounts):
    """Add each form and a recompressed copy, and return the expected groups."""
    for amount in amounts:
        form = create_form(amount)
        client.add_images(**{f"{amount}": form, f"{amount}-copy": encode_image(form, quality=60)})
    return [[f"{amount}", f"{amount}-copy"] for amount in amounts]


def encode_animation(*frames):
    first_frame, *other_frames = map(Image.fromarray, frames)
    buffer = io.BytesIO()
    first_frame.save(buffer, "GIF", save_all=True, append_images=other_frames)
    return buffer.getvalue()


def scan_directory(client, path):
    client.engine.jobs.wait_for_job(client.engine.directories.scan_directory(client.name, path).id)


def test_each_level_adds_to_the_previous_one(client):
    form = create_form(120)
    client.add_images(a=form, same=form, small=downscale_image(form, 480), b=create_form(720))

    assert client.detect_groups() == [["a", "same", "small"]]
    assert client.list_groups(level="exact") == [["a", "same"]]
    assert client.list_groups(level="variants") == [["a", "b", "same", "small"]]
    assert ("edited", False) in client.get_relations("variants").values()


def test_thumbnail_does_not_join_two_forms(client):
    first, second = create_form(130), create_form(180)
    client.add_images(first=first, second=second, thumbnail=downscale_image(first, 100))

    assert not any({"first", "second"} <= set(group) for group in client.detect_groups())


@pytest.mark.slow
def test_many_variants_are_partitioned_with_bounded_comparisons(client, compared_matches):
    expected = add_forms(client, range(100, 660, 35))

    assert client.detect_groups() == expected
    assert len(compared_matches) <= 9 * 2 * len(expected)


def test_later_job_compares_only_the_new_member(client, compared_matches):
    add_forms(client, [120, 720])
    client.run_job()
    compared_matches.clear()

    client.add_images(small=downscale_image(create_form(720), 480))

    assert client.detect_groups() == [["120", "120-copy"], ["720", "720-copy", "small"]]
    assert len(compared_matches) <= 2


def test_members_are_compared_again_after_their_keeper_is_deleted(client):
    gray = cv2.cvtColor(ORIGINAL, cv2.COLOR_RGB2GRAY)
    red, blue = np.dstack([gray] * 3), np.dstack([gray] * 3)
    red[60:160, 80:200] = gray[60:160, 80:200, None] * (1, 0.4, 0.4)
    blue[60:160, 80:200] = gray[60:160, 80:200, None] * (0.4, 0.5, 1)
    client.add_images(gray=gray, red=red[10:-10, 10:-10], blue=blue[10:-10, 10:-10])
    client.run_job()

    client.delete_image("gray")

    assert client.list_groups() == []


def test_unverified_groups_are_withheld_until_verified(engine, client, monkeypatch):
    client.add_images(a=create_form(120), b=create_form(720))
    client.add_images(c=ORIGINAL, small=downscale_image(ORIGINAL, 240))
    client.run_job()
    with engine.catalog.write() as connection:
        connection.execute(delete(verified_members))  # As in a store that was just upgraded.

    monkeypatch.setattr(service, "VERIFICATION_TIMEOUT_SECONDS", 0)
    page = engine.duplicates.list_groups(client.name)
    assert (page.groups, page.total, page.unverified) == ([], 0, 2)

    monkeypatch.setattr(service, "VERIFICATION_TIMEOUT_SECONDS", 600)
    page = engine.duplicates.list_groups(client.name)
    assert (page.total, page.unverified) == (1, 0)
    assert [entry.image.key for entry in page.groups[0].images] == ["c", "small"]


def test_original_precedes_its_enlargement_and_its_letterbox(engine, client):
    rgb = load_photograph("coffee")
    enlarged = cv2.resize(rgb, None, fx=1.5, fy=1.5, interpolation=cv2.INTER_CUBIC)
    letterboxed = cv2.copyMakeBorder(rgb, 0, 0, 600, 600, cv2.BORDER_CONSTANT)
    client.add_images(enlarged=enlarged, letterboxed=letterboxed, original=rgb)

    client.run_job()

    expected = {"enlarged": ("copy", False), "letterboxed": ("contains", False)}
    assert client.get_relations() == expected


def test_caption_bar_is_a_variant(client):
    rgb = load_photograph("cat")
    captioned = cv2.copyMakeBorder(rgb, 80, 0, 0, 0, cv2.BORDER_CONSTANT, value=(255, 255, 255))
    cv2.putText(captioned, "A caption", (30, 50), cv2.FONT_HERSHEY_SIMPLEX, 1, (0, 0, 0), 2)
    client.add_images(original=rgb, captioned=captioned)

    assert client.detect_groups() == []
    assert client.list_groups(level="variants") == [["captioned", "original"]]


def test_flattening_on_black_is_a_copy_but_a_negative_is_a_variant(client):
    alpha = np.zeros((300, 400), np.uint8)
    cv2.putText(alpha, "Maple", (20, 130), cv2.FONT_HERSHEY_TRIPLEX, 3.5, 255, 9, cv2.LINE_AA)
    cv2.putText(alpha, "Grove", (20, 250), cv2.FONT_HERSHEY_TRIPLEX, 3.5, 255, 9, cv2.LINE_AA)
    rgb = np.full((300, 400, 3), (200, 110, 60), np.uint8)
    client.add_images(
        logo=encode_image(np.dstack([rgb, alpha]), "PNG"),
        flattened=(rgb * (alpha[..., None] / 255)).astype(np.uint8),
        positive=ORIGINAL,
        negative=255 - ORIGINAL,
    )

    assert client.detect_groups() == [["flattened", "logo"]]
    assert ["negative", "positive"] in client.list_groups(level="variants")


def test_animation_is_grouped_only_with_identical_bytes(client):
    first = encode_animation(ORIGINAL, generate_image(2))
    second = encode_animation(ORIGINAL, generate_image(3))
    client.add_images(first=first, same=first, second=second, still=ORIGINAL)

    assert client.detect_groups() == client.list_groups(level="variants") == [["first", "same"]]


def test_unreadable_file_is_a_variant_until_it_is_readable(client, tmp_path):
    path = tmp_path / "small.jpg"
    path.write_bytes(encode_image(downscale_image(ORIGINAL, 240)))
    scan_directory(client, tmp_path)
    client.add_images(original=ORIGINAL)
    moved_path = path.rename(tmp_path / "moved")

    assert client.detect_groups() == []
    assert list(client.get_relations("variants").values()) == [("same_frame", False)]

    moved_path.rename(path)
    assert len(client.detect_groups()) == 1


def test_links_are_not_reclaimable(engine, client, tmp_path):
    target, copy_path = tmp_path / "c.jpg", tmp_path / "e.jpg"
    target.write_bytes(encode_image(ORIGINAL))
    (tmp_path / "a.jpg").symlink_to(target)
    (tmp_path / "d.jpg").hardlink_to(target)
    copy_path.write_bytes(encode_image(downscale_image(ORIGINAL, 240)))
    scan_directory(client, tmp_path)
    client.run_job()

    (group,) = engine.duplicates.iterate_groups(client.name)

    assert group.reclaimable_bytes == copy_path.stat().st_size
    assert group.images[0].image.name != "a.jpg"
    unshared_names = [entry.image.name for entry in group.images[1:] if not entry.shares_file]
    assert unshared_names == ["e.jpg"]


def test_dismissal_keeps_other_sets_of_the_group_and_can_be_undone(engine, client):
    expected = add_forms(client, [120, 720])
    client.run_job()

    client.dismiss_images("120", "120-copy")
    assert client.list_groups() == expected[1:]

    assert engine.duplicates.undo_dismissals(client.name, image_ids=[client.image_ids["120"]]) == 1
    assert client.list_groups() == client.detect_groups() == expected


def test_dismissals_are_paginated(engine, client):
    client.add_images(a=ORIGINAL, b=ORIGINAL, c=ORIGINAL)
    for keys in "ab", "bc", "ac":
        client.dismiss_images(*keys)

    first_page = engine.duplicates.list_dismissals(client.name, limit=2)
    last_page = engine.duplicates.list_dismissals(client.name, cursor=first_page.next_cursor)

    assert (len(first_page.dismissals), len(last_page.dismissals)) == (2, 1)
    assert engine.duplicates.undo_dismissals(client.name) == 3
    assert client.detect_groups() == [["a", "b", "c"]]
