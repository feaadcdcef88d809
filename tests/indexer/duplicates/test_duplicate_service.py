"""Duplicate detection through the engine: jobs, groups, relations and dismissals."""

import io

import cv2
import numpy as np
import pytest
from PIL import Image

from descriptors.decoding import downscale_image
from indexer.duplicates import finder, job_handler
from indexer.errors import ConflictError, NotFoundError
from tests.support.duplicates import CollectionClient
from tests.support.images import encode_image, generate_image, load_photograph

IMAGE_A, IMAGE_B, IMAGE_C = (generate_image(seed) for seed in (1, 2, 3))
SMALL_A, SMALL_B, SMALL_C = (downscale_image(rgb, 240) for rgb in (IMAGE_A, IMAGE_B, IMAGE_C))
MIRRORED_A = IMAGE_A[:, ::-1]


@pytest.fixture
def client(engine, collection):
    return CollectionClient(engine, collection)


@pytest.fixture
def other_client(engine, collection):
    return CollectionClient(engine, f"{collection}-other")


@pytest.fixture
def hit_counts(monkeypatch):
    """The number of hits of each `find_matches` call that duplicate detection makes."""
    hit_counts = []
    find_matches = finder.find_matches

    def find_and_count_matches(*arguments, **options):
        result = find_matches(*arguments, **options)
        hit_counts.append(len(result.hits))
        return result

    monkeypatch.setattr(finder, "find_matches", find_and_count_matches)
    return hit_counts


def encode_tiff(*pages):
    first_page, *other_pages = map(Image.fromarray, pages)
    buffer = io.BytesIO()
    first_page.save(buffer, "TIFF", save_all=True, append_images=other_pages)
    return buffer.getvalue()


def generate_copies(count):
    """Return copies of IMAGE_A in three clusters, each large enough to fill a neighbor list."""
    variants = (IMAGE_A, MIRRORED_A, downscale_image(IMAGE_A, 200))
    return {
        f"copy{index}": encode_image(variants[index % 3], quality=95 - index // 3)
        for index in range(count)
    }


def run_before_commit(monkeypatch, commit_number, action):
    """Call `action` immediately before the job's `commit_number`th commit of links."""
    commit_links = job_handler.ComparisonRun._commit_links
    commit_count = 0

    def run_action_and_commit(*arguments):
        nonlocal commit_count
        commit_count += 1
        if commit_count == commit_number:
            action()
        return commit_links(*arguments)

    monkeypatch.setattr(job_handler.ComparisonRun, "_commit_links", run_action_and_commit)


def test_original_ranks_before_degraded_copies_of_equal_size(client):
    rgb = load_photograph()
    gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    client.add_images(recompressed=encode_image(rgb, quality=25), gray=gray, original=rgb)

    client.run_job()

    assert client.get_relations() == {"gray": ("copy", False), "recompressed": ("copy", False)}


def test_each_edit_is_grouped_with_its_relation(client):
    rgb = load_photograph()
    client.add_images(
        original=rgb,
        identical=rgb,
        downscaled=downscale_image(rgb, 256),
        recompressed=encode_image(rgb, quality=25),
        rotated=np.rot90(rgb),
        mirrored=rgb[:, ::-1],
        crop=rgb[40:440, 90:480],
        unrelated=IMAGE_A,
        mirrored_crop=rgb[:400, 420:30:-1],
        small_crop=rgb[60:220, 140:300],
    )

    client.run_job()

    assert client.get_relations() == {
        "identical": ("identical", False),
        "downscaled": ("copy", False),
        "recompressed": ("copy", False),
        "rotated": ("copy", False),
        "mirrored": ("copy", True),
        "crop": ("part_of", False),
        "mirrored_crop": ("part_of", True),
    }


def test_identical_files_without_keypoints_are_grouped(client):
    blank = np.full((64, 64, 3), 200, np.uint8)
    client.add_images(a=blank, b=blank, dark=blank // 4)

    assert client.detect_groups() == [["a", "b"]]


def test_second_viewpoint_is_not_duplicate(client):
    scene = load_photograph()
    corners = np.float32([[0, 0], [512, 0], [512, 512], [0, 512]])
    shifted_corners = corners + np.float32([[14, -9], [30, 12], [18, 4], [9, 22]])
    homography = cv2.getPerspectiveTransform(corners, shifted_corners)
    warped = cv2.warpPerspective(scene, homography, (512, 512), borderMode=cv2.BORDER_REFLECT)
    client.add_images(first=scene, second=warped)

    assert client.search_relation("second") == "same_scene"
    assert client.detect_groups() == []


def test_zoomed_second_photograph_is_not_duplicate(client):
    rgb = load_photograph()
    size = rgb.shape[1::-1]
    zoomed = cv2.warpAffine(rgb, cv2.getRotationMatrix2D((250, 240), 1.5, 1.3), size)
    perturbed = zoomed + generate_image(0, *size) * 0.2 - 25
    client.add_images(wide=rgb, zoomed=perturbed.clip(0, 255).astype(np.uint8))

    assert client.detect_groups() == []


def test_crop_with_different_content_is_not_duplicate(client):
    """Simulates two products of one brand, which share a pose and many parts."""
    variant = IMAGE_A.copy()
    variant[60:150, 90:205] = IMAGE_B[60:150, 90:205]
    client.add_images(product=IMAGE_A, variant=variant[10:200, 20:270])

    assert client.search_relation("variant") == "part_of"
    assert client.detect_groups() == []


def test_shared_logo_creates_no_group(client):
    logo = generate_image(9, 130, 110)
    first, second = IMAGE_A.copy(), IMAGE_B.copy()
    first[10:120, 10:140] = second[10:120, 10:140] = logo
    client.add_images(logo=logo, a=first, b=second)

    assert client.detect_groups() == []


def test_collages_do_not_merge_groups_of_their_tiles(client):
    client.add_images(ab=np.hstack([IMAGE_A, IMAGE_B]), ac=np.hstack([IMAGE_A, IMAGE_C]))
    client.add_images(a=IMAGE_A, a2=SMALL_A, b=IMAGE_B, b2=SMALL_B, c=IMAGE_C, c2=SMALL_C)
    collages = {"ab", "ac"}

    groups = [set(group) for group in client.detect_groups()]

    tile_groups = sorted(sorted(group - collages) for group in groups)
    assert tile_groups == [["a", "a2"], ["b", "b2"], ["c", "c2"]]
    assert not any(collages <= group for group in groups)


def test_overlapping_tiles_are_not_grouped_transitively(client):
    strip = generate_image(4, 1000, 240)
    client.add_images(**{str(x): strip[:, x : x + 300] for x in range(0, 700, 50)})

    assert client.detect_groups() == []
    groups = client.list_groups(level="variants")

    assert groups
    assert all(np.ptp([int(key) for key in group]) < 300 for group in groups)


def test_multipage_files_must_match_on_every_page(client):
    pages = [generate_image(seed) for seed in range(10, 15)]
    client.add_images(
        original=encode_tiff(*pages),
        downscaled=encode_tiff(*(downscale_image(page, 240) for page in pages)),
        first_page=pages[0],
        truncated=encode_tiff(*pages[:4]),
        reversed=encode_tiff(*pages[::-1]),
        revised=encode_tiff(pages[0], IMAGE_A, *pages[2:]),
    )

    assert client.detect_groups() == [["downscaled", "original"]]


def test_second_job_queries_only_new_images(client, hit_counts):
    client.add_images(a=IMAGE_A, b=IMAGE_B, crop=IMAGE_C[:200, :260])
    client.run_job()
    assert (client.run_job().total, len(hit_counts)) == (0, 3)

    client.add_images(c=IMAGE_C, a2=downscale_image(IMAGE_A, 200))
    assert (client.run_job().total, len(hit_counts)) == (2, 5)
    assert client.list_groups() == [["a", "a2"], ["c", "crop"]]


def test_replaced_image_is_compared_again(client):
    client.add_images(replaced=IMAGE_A, a=SMALL_A, a2=downscale_image(IMAGE_A, 200), b=IMAGE_B)
    client.run_job()

    client.add_images(replaced=IMAGE_B)

    assert client.list_groups() == [["a", "a2"]]
    assert client.detect_groups() == [["a", "a2"], ["b", "replaced"]]


def test_group_survives_deletion_of_linking_image(client):
    left, right = IMAGE_A[:, :220], IMAGE_A[:, 110:]
    client.add_images(full=IMAGE_A, left=left, right=right, right2=right)
    client.run_job()

    client.delete_image("full")
    relations = client.get_relations("variants")
    assert relations == dict.fromkeys(["right", "right2"], ("shared_part", False))
    assert client.detect_groups() == [["right", "right2"]]
    assert client.list_groups(level="variants") == [["left", "right", "right2"]]

    client.delete_image("left")
    client.delete_image("right")
    assert client.list_groups() == []


def test_later_copy_does_not_merge_dismissed_images(client):
    client.add_images(a=IMAGE_A, a2=IMAGE_A, mirrored=MIRRORED_A, mirrored2=MIRRORED_A)
    client.run_job()
    expected = [["a", "a2"], ["mirrored", "mirrored2"]]

    client.dismiss_images("a", "mirrored")
    assert client.list_groups() == expected

    client.add_images(small=SMALL_A)
    groups = client.detect_groups()
    assert [[key for key in group if key != "small"] for group in groups] == expected
    assert sum(map(len, groups)) == 5


def test_dismissal_before_first_job_is_applied(client):
    client.add_images(a=IMAGE_A, b=IMAGE_A, c=IMAGE_A)

    client.dismiss_images("a", "b", "c")

    assert client.detect_groups() == []


def test_identical_files_stay_grouped_after_first_is_deleted(client):
    client.add_images(first=IMAGE_A, b=IMAGE_A, c=IMAGE_A, d=IMAGE_A, mirrored=MIRRORED_A)
    client.run_job()

    client.delete_image("first")
    client.dismiss_images("b", "mirrored")

    assert client.list_groups() == [["b", "c", "d"]]


@pytest.mark.slow
def test_many_copies_form_one_group_with_bounded_hit_count(client, hit_counts):
    copies = generate_copies(48)
    client.add_images(**copies)

    assert client.detect_groups() == [sorted(copies)]
    assert sum(hit_counts) < 12 * len(copies)


def test_against_compares_new_images_of_both_collections(client, other_client, hit_counts):
    client.add_images(a=IMAGE_A, b=IMAGE_B, b2=SMALL_B)
    other_client.add_images(other_a=SMALL_A, other_c=IMAGE_C, other_c2=SMALL_C)
    assert client.detect_groups(other_client.name) == [["a", "other_a"]]
    assert len(hit_counts) == 3

    other_client.add_images(other_b=IMAGE_B[:, ::-1])
    assert client.detect_groups(other_client.name) == [["a", "other_a"], ["b", "b2", "other_b"]]
    assert len(hit_counts) == 4

    other_client.delete_image("other_b")
    assert client.list_groups(other_client.name) == [["a", "other_a"]]
    assert client.list_groups() == other_client.list_groups(client.name) == []


def test_against_lists_every_copy_in_other_collection(client, other_client):
    copies = generate_copies(30) | {f"same{index}": encode_image(IMAGE_A) for index in range(10)}
    other_client.add_images(**copies)
    client.add_images(a=IMAGE_A)

    assert client.detect_groups(other_client.name) == [sorted(["a", *copies])]


def test_dismissal_spans_collections_unless_restricted(engine, client, other_client):
    client.add_images(a=IMAGE_A)
    other_client.add_images(other_a=IMAGE_A)
    image_ids = [client.image_ids["a"], other_client.image_ids["other_a"]]

    with pytest.raises(NotFoundError, match=f"no image {image_ids[1]} in"):
        engine.duplicates.dismiss_images(client.name, image_ids, within=client.name)
    assert client.detect_groups(other_client.name) == [["a", "other_a"]]

    engine.duplicates.dismiss_images(client.name, image_ids)
    assert client.list_groups(other_client.name) == other_client.detect_groups(client.name) == []


def test_collections_with_different_keypoint_params_are_rejected(engine, client, other_client):
    engine.collections.configure_collection(other_client.name, {"invariants": "differential"})
    client.add_images(a=IMAGE_A)

    with pytest.raises(ConflictError, match="same `invariants`"):
        client.run_job(other_client.name)


def test_groups_are_paginated(engine, client):
    client.add_images(a=IMAGE_A, a2=IMAGE_A, b=IMAGE_B, b2=IMAGE_B, c=IMAGE_C, c2=IMAGE_C)
    client.run_job()

    first_page = engine.duplicates.list_groups(client.name, limit=2)
    last_page = engine.duplicates.list_groups(client.name, cursor=first_page.next_cursor, limit=2)

    assert (first_page.total, len(first_page.groups), last_page.next_cursor) == (3, 2, None)
    groups = first_page.groups + last_page.groups
    assert sorted(group.images[0].image.key for group in groups) == ["a", "b", "c"]


def test_canceled_job_resumes_after_last_commit(engine, client, monkeypatch, hit_counts):
    def cancel_job():
        engine.jobs.cancel_job(engine.jobs.list_jobs(collection=client.name)[0].id)

    client.add_images(a=IMAGE_A, crop=IMAGE_A[:200, :260], b=IMAGE_B, b2=SMALL_B)
    monkeypatch.setattr(job_handler, "IMAGES_PER_THREAD", 1)
    run_before_commit(monkeypatch, 2, cancel_job)

    job = engine.jobs.wait_for_job(engine.duplicates.submit_job(client.name).id)
    assert (job.state, len(hit_counts)) == ("cancelled", 4)

    job = engine.jobs.wait_for_job(engine.jobs.retry_job(job.id).id)
    assert (job.state, job.total, job.succeeded, len(hit_counts)) == ("done", 4, 4, 6)
    assert client.list_groups() == [["a", "crop"], ["b", "b2"]]


def test_job_handles_concurrent_deletion_and_replacement(client, monkeypatch):
    def modify_images():
        client.delete_image("a")
        client.add_images(b=IMAGE_C)

    client.add_images(a=IMAGE_A, a2=IMAGE_A, a3=IMAGE_A, b=IMAGE_B, b2=SMALL_B)
    run_before_commit(monkeypatch, 1, modify_images)

    assert client.detect_groups() == [["a2", "a3"]]
