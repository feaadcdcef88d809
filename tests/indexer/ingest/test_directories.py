import os
import shutil
import subprocess

import pytest
from sqlalchemy import update

from indexer.catalog import schema
from indexer.catalog.directories import SizeLimits
from indexer.catalog.edits import Edit
from indexer.catalog.images import Selection
from indexer.errors import ConflictError, NotFoundError
from indexer.ingest.directories import DirectoryService
from tests.support.engine import (
    add_image,
    get_images_by_key,
    get_item_outcomes,
    search_keys,
)
from tests.support.images import generate_jpeg


class IndexedDirectory:
    """A directory of three images, indexed in place. Each is labeled with its initial key."""

    def __init__(self, engine, collection, path):
        self.engine, self.collection, self.path = engine, collection, path
        for seed, name in enumerate(("1.jpg", "2.jpg", "trip/3.jpg"), start=1):
            self.write_file(name, generate_jpeg(seed))
        self.run_scan()
        for key, image in self.get_images().items():
            engine.images.edit_images(collection, Selection(id=image.id), Edit(labels=[key]))
        self.initial_images = self.get_images()

    def write_file(self, name, content):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_bytes(content)

    def move_file(self, name, new_name):
        (self.path / name).rename(self.path / new_name)

    def run_scan(self, **options):
        job = self.engine.directories.scan_directory(self.collection, self.path, **options)
        return job and get_item_outcomes(self.engine, job)

    def get_images(self):
        return get_images_by_key(self.engine, self.collection)

    def get_original_keys(self):
        """Map each key to the initial key of the image with the same id and labels."""
        initial_keys = {
            (image.id, *image.labels): key for key, image in self.initial_images.items()
        }
        return {
            key: initial_keys.get((image.id, *image.labels))
            for key, image in self.get_images().items()
        }


@pytest.fixture
def indexed(engine, collection, tmp_path):
    return IndexedDirectory(engine, collection, tmp_path / "photos")


UNMOVED = {key: key for key in ("photos/1.jpg", "photos/2.jpg", "photos/trip/3.jpg")}


def test_directory_is_referenced_and_never_written(indexed):
    assert indexed.get_original_keys() == UNMOVED
    image = indexed.initial_images["photos/trip/3.jpg"]
    with indexed.engine.images.open_original(indexed.collection, image.id)[1] as file:
        assert file.name == str(indexed.path / "trip/3.jpg")

    indexed.engine.collections.delete_collection(indexed.collection)
    assert sorted(path.name for path in indexed.path.rglob("*")) == [
        "1.jpg",
        "2.jpg",
        "3.jpg",
        "trip",
    ]


def test_rescan_processes_only_changed_files(indexed):
    indexed.write_file("notes.txt", b"hello")
    indexed.write_file("broken.jpg", b"<html>")
    indexed.write_file("@eaDir/1.jpg/thumb.jpg", generate_jpeg(1))
    indexed.write_file("2.jpg", generate_jpeg(7))
    os.mkfifo(indexed.path / "pipe.jpg")
    (indexed.path / "loop").symlink_to(indexed.path)
    (indexed.path / "dangling.jpg").symlink_to("nowhere")

    assert {file: state for file, (state, _) in indexed.run_scan().items()} == {
        "notes.txt": "skipped",
        "broken.jpg": "failed",
        "@eaDir": "skipped",
        "2.jpg": "succeeded",
        "pipe.jpg": "skipped",
        "loop": "skipped",
        "dangling.jpg": "failed",
    }
    assert indexed.run_scan() is None
    failures = indexed.engine.directories.list_failures(indexed.collection, indexed.path)
    assert list(failures) == ["broken.jpg", "dangling.jpg"]
    assert indexed.get_original_keys() == UNMOVED
    assert search_keys(indexed.engine, indexed.collection, generate_jpeg(7), mode="match") == [
        "photos/2.jpg"
    ]


def test_moved_file_keeps_id_and_labels(indexed):
    indexed.move_file("1.jpg", "trip/one.jpg")
    shutil.copyfile(indexed.path / "trip/3.jpg", indexed.path / "three.jpg")
    (indexed.path / "trip/3.jpg").unlink()

    assert set(indexed.run_scan().values()) == {("succeeded", "moved")}
    assert indexed.get_original_keys() == {
        "photos/trip/one.jpg": "photos/1.jpg",
        "photos/2.jpg": "photos/2.jpg",
        "photos/three.jpg": "photos/trip/3.jpg",
    }


def test_labels_follow_renumbered_files(indexed):
    indexed.move_file("2.jpg", "3.jpg")
    indexed.move_file("1.jpg", "2.jpg")
    indexed.write_file("1.jpg", generate_jpeg(7))
    indexed.run_scan()

    assert indexed.get_original_keys() == {
        "photos/1.jpg": None,
        "photos/2.jpg": "photos/1.jpg",
        "photos/3.jpg": "photos/2.jpg",
        "photos/trip/3.jpg": "photos/trip/3.jpg",
    }


def test_identical_files_keep_ids_when_directory_is_renamed(indexed):
    for name in "cab":
        indexed.write_file(f"x/{name}.jpg", generate_jpeg(7))
        os.utime(indexed.path / f"x/{name}.jpg", (1, 1))
        indexed.run_scan()
    indexed.engine.images.delete_images(indexed.collection, Selection(key="photos/x/a.jpg"))
    initial_images = indexed.get_images()
    indexed.move_file("x", "y")
    indexed.run_scan()

    ids = {key.replace("/y/", "/x/"): image.id for key, image in indexed.get_images().items()}
    assert ids == {key: image.id for key, image in initial_images.items()}


def test_dismissal_survives_temporarily_missing_file(indexed):
    engine, name = indexed.engine, indexed.collection
    indexed.write_file("twin.jpg", generate_jpeg(1))
    indexed.run_scan()
    duplicate_ids = [indexed.get_images()[f"photos/{file}"].id for file in ("1.jpg", "twin.jpg")]
    engine.duplicates.dismiss_images(name, duplicate_ids)
    indexed.move_file("twin.jpg", "../twin.jpg")
    indexed.run_scan()
    indexed.move_file("../twin.jpg", "twin.jpg")
    indexed.run_scan()

    engine.jobs.wait_for_job(engine.duplicates.submit_job(name, None).id)
    assert list(engine.duplicates.iterate_groups(name)) == []


def test_extreme_mtime_is_accepted(indexed):
    os.utime(indexed.path / "1.jpg", (10**10, 10**10))

    assert indexed.run_scan() == {"1.jpg": ("skipped", "unchanged")}
    assert indexed.run_scan() is None


def test_upload_is_independent_of_scanned_file_with_same_content(indexed):
    upload = add_image(indexed.engine, indexed.collection, 1, "1.jpg")
    indexed.write_file("1.jpg", generate_jpeg(7))
    indexed.run_scan()

    assert indexed.get_images()[upload.key] == upload


def test_overwritten_file_is_not_served_as_original(indexed):
    indexed.write_file("1.jpg", b"a diary")

    with pytest.raises(NotFoundError, match="changed"):
        indexed.engine.images.open_original(
            indexed.collection, indexed.initial_images["photos/1.jpg"].id
        )


def test_directory_rename_rejects_key_collision(indexed):
    add_image(indexed.engine, indexed.collection, 7, key="new/1.jpg")

    with pytest.raises(ConflictError, match="new/1"):
        indexed.run_scan(name="new")


def test_restored_file_regains_id_and_labels(indexed):
    (indexed.path / "1.jpg").unlink()
    indexed.run_scan()
    assert search_keys(indexed.engine, indexed.collection, generate_jpeg(1), mode="match") == []

    indexed.write_file("back.jpg", generate_jpeg(1))
    indexed.run_scan()
    assert indexed.get_original_keys()["photos/back.jpg"] == "photos/1.jpg"
    assert search_keys(indexed.engine, indexed.collection, generate_jpeg(1), mode="match") == [
        "photos/back.jpg"
    ]


def test_deleted_image_is_not_reindexed(indexed):
    indexed.engine.images.delete_images(indexed.collection, Selection(key="photos/1.jpg"))
    assert indexed.run_scan() is None

    os.utime(indexed.path / "1.jpg", (0, 0))
    assert indexed.run_scan() == {"1.jpg": ("skipped", "deleted_since")}
    indexed.move_file("1.jpg", "one.jpg")
    assert indexed.run_scan() == {"one.jpg": ("skipped", "deleted_since")}


@pytest.mark.parametrize("new_path", ["media/photos", "media/drive"])
def test_new_mount_path_needs_no_job(indexed, tmp_path, new_path):
    (tmp_path / "media").mkdir()
    indexed.path = indexed.path.rename(tmp_path / new_path)

    assert indexed.run_scan() is None
    name = indexed.path.name
    assert indexed.get_original_keys() == {key.replace("photos", name): key for key in UNMOVED}
    image = indexed.get_images()[f"{name}/1.jpg"]
    with indexed.engine.images.open_original(indexed.collection, image.id)[1] as file:
        assert file.read() == generate_jpeg(1)


@pytest.mark.parametrize("mount_point_stays", [False, True])
def test_unmounted_drive_deletes_nothing(indexed, tmp_path, mount_point_stays):
    indexed.path.rename(tmp_path / "in a drawer")
    if mount_point_stays:
        indexed.write_file(".DS_Store", b"")
        indexed.write_file("NOT_MOUNTED", b"")

    with pytest.raises(ConflictError, match="mounted"):
        indexed.run_scan()
    assert indexed.get_images() == indexed.initial_images
    image = indexed.initial_images["photos/1.jpg"]
    assert indexed.engine.images.read_preview(
        indexed.engine.images.get_image_row(indexed.collection, image.id)
    )
    with pytest.raises(NotFoundError, match="mounted"):
        indexed.engine.images.open_original(indexed.collection, image.id)


def test_empty_mount_point_with_stray_image_deletes_nothing(engine, collection, small_disk):
    indexed = IndexedDirectory(engine, collection, small_disk)
    subprocess.run(["umount", small_disk], check=True)
    indexed.write_file("stray.jpg", generate_jpeg(7))

    with pytest.raises(ConflictError, match="mounted"):
        indexed.run_scan()
    assert indexed.get_images() == indexed.initial_images


def test_second_directory_with_same_name_requires_new_name(indexed, tmp_path):
    indexed.path = tmp_path / "elsewhere/photos"
    indexed.write_file("1.jpg", generate_jpeg(7))

    with pytest.raises(ConflictError, match="--name"):
        indexed.run_scan()
    indexed.run_scan(name="others")
    assert indexed.get_original_keys() == UNMOVED | {"others/1.jpg": None}


def test_backup_copy_does_not_replace_directory(indexed, tmp_path):
    indexed.path = shutil.copytree(indexed.path, tmp_path / "usb/photos")

    with pytest.raises(ConflictError, match="--name"):
        indexed.run_scan()


def test_subset_does_not_replace_unmounted_directory(indexed, tmp_path):
    indexed.path = indexed.path.rename(tmp_path / "selection")
    (indexed.path / "1.jpg").unlink()
    indexed.run_scan()

    assert indexed.get_original_keys() == UNMOVED | {
        "selection/2.jpg": None,
        "selection/trip/3.jpg": None,
    }


def test_nested_directories_are_rejected_unless_excluded(indexed, tmp_path):
    for indexed.path in (tmp_path / "photos/trip", tmp_path):
        with pytest.raises(ConflictError, match="twice"):
            indexed.run_scan()

    indexed.run_scan(exclusion_patterns=["/photos"])
    assert indexed.get_original_keys() == UNMOVED


def test_exclusions_accumulate_and_can_be_cleared(indexed):
    indexed.run_scan(exclusion_patterns=["trip"])
    assert indexed.run_scan() is None
    indexed.run_scan(exclusion_patterns=["1.*"])
    assert list(indexed.get_images()) == ["photos/2.jpg"]

    indexed.run_scan(exclusion_patterns=[""])
    assert indexed.get_original_keys() == UNMOVED


def test_non_utf8_names_get_distinct_keys(indexed):
    try:
        for seed, name in ((7, b"caf\xe9.jpg"), (8, b"caf\xe8.jpg")):
            indexed.write_file(os.fsdecode(name), generate_jpeg(seed))
    except OSError:
        pytest.skip("this file system only takes UTF-8 names")
    indexed.run_scan()

    assert {r"photos/caf\xe9.jpg", r"photos/caf\xe8.jpg"} < indexed.get_images().keys()


def test_scheduled_rescan_does_not_recreate_deleted_collection(indexed):
    indexed.engine.collections.delete_collection(indexed.collection)
    indexed.engine.directories.rescan_directory(indexed.collection, indexed.path)

    with pytest.raises(NotFoundError):
        indexed.get_images()


@pytest.mark.parametrize("backup", ["1.jpg_original", "0 backup.jpg"])
def test_labels_stay_with_path_that_is_edited_beside_backup(indexed, backup):
    indexed.move_file("1.jpg", backup)
    indexed.write_file("1.jpg", generate_jpeg(1) + b"edited")
    indexed.run_scan()

    assert indexed.get_original_keys() == UNMOVED | {f"photos/{backup}": None}


def test_labels_stay_with_path_when_backup_is_restored(indexed):
    indexed.move_file("1.jpg", "1.jpg_original")
    indexed.write_file("1.jpg", generate_jpeg(7))
    indexed.run_scan()
    indexed.move_file("1.jpg_original", "1.jpg")
    indexed.run_scan()

    assert indexed.get_original_keys() == UNMOVED
    expected = indexed.initial_images["photos/1.jpg"].sha256
    assert indexed.get_images()["photos/1.jpg"].sha256 == expected


def test_labels_follow_swapped_files(indexed):
    indexed.move_file("1.jpg", "swap")
    shutil.copyfile(indexed.path / "trip/3.jpg", indexed.path / "1.jpg")
    indexed.move_file("swap", "trip/3.jpg")
    indexed.run_scan()

    assert indexed.get_original_keys() == UNMOVED | {
        "photos/1.jpg": "photos/trip/3.jpg",
        "photos/trip/3.jpg": "photos/1.jpg",
    }


def test_excluded_directory_is_one_item(indexed):
    for name in ("a", "b/c"):
        indexed.write_file(f".git/{name}", b"")

    assert indexed.run_scan(exclusion_patterns=["trip"]) == dict.fromkeys(
        (".git", "trip"), ("skipped", "excluded")
    )
    assert sorted(indexed.get_images()) == ["photos/1.jpg", "photos/2.jpg"]


def test_excluding_every_image_is_not_an_unmounted_drive(indexed):
    indexed.run_scan(exclusion_patterns=["trip", "1.jpg", "2.jpg"])

    assert indexed.get_images() == {}


def test_failed_file_is_read_again_after_limit_is_raised(indexed, tmp_path):
    def run_scan(limits):
        service = DirectoryService(indexed.engine.catalog, tmp_path / "data", lambda: None, limits)
        job = service.scan_directory(indexed.collection, indexed.path)
        return job and list(get_item_outcomes(indexed.engine, job))

    indexed.write_file("large.pgm", b"P5 2000000 1 255 ")

    assert run_scan(SizeLimits(100, 100)) == ["large.pgm"]
    assert run_scan(SizeLimits(100, 99)) is None
    assert run_scan(SizeLimits(101, 99)) == ["large.pgm"]
    assert run_scan(SizeLimits(101, 100)) == ["large.pgm"]
    assert run_scan(SizeLimits(101, 100)) is None


def create_external_link(indexed, name, seed):
    target = indexed.path.parent / f"external-{seed}.jpg"
    target.write_bytes(generate_jpeg(seed))
    (indexed.path / name).unlink(missing_ok=True)
    (indexed.path / name).symlink_to(target)
    return target


def test_external_link_is_indexed_only_while_its_target_is_approved(indexed):
    create_external_link(indexed, "link.jpg", 7)
    (indexed.path / "internal.jpg").symlink_to("1.jpg")
    (indexed.path / "indirect.jpg").symlink_to("link.jpg")

    assert indexed.run_scan() == {
        "indirect.jpg": ("skipped", "external_link"),
        "internal.jpg": ("succeeded", "created"),
        "link.jpg": ("skipped", "external_link"),
    }
    assert indexed.run_scan(follow_links=True)["link.jpg"] == ("succeeded", "created")
    assert indexed.run_scan() is None

    create_external_link(indexed, "link.jpg", 8)
    assert indexed.run_scan()["link.jpg"] == ("skipped", "external_link")
    assert "photos/link.jpg" not in indexed.get_images()


def test_link_to_excluded_file_is_skipped(indexed):
    (indexed.path / "link.jpg").symlink_to("trip/3.jpg")

    assert indexed.run_scan(exclusion_patterns=["trip"])["link.jpg"] == ("skipped", "external_link")


@pytest.mark.parametrize("has_unchecked_links", [False, True])
def test_link_indexed_before_targets_were_recorded_is_kept(indexed, has_unchecked_links):
    target = (indexed.path / "1.jpg").rename(indexed.path.parent / "external.jpg")
    (indexed.path / "1.jpg").symlink_to(target)
    with indexed.engine.catalog.write() as connection:
        statement = update(schema.directories).filter_by(path=os.fsencode(indexed.path))
        connection.execute(statement.values(has_unchecked_links=has_unchecked_links))

    code = "external_link_kept" if has_unchecked_links else "external_link"
    assert indexed.run_scan() == {"1.jpg": ("skipped", code)}
    assert indexed.run_scan() is None
    assert (indexed.get_original_keys() == UNMOVED) == has_unchecked_links
