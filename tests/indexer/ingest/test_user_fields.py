"""Labels and metadata survive manifests, repeated files, and requests that overtake a job."""

import json

import pytest

from indexer.catalog.edits import Edit
from indexer.catalog.images import Selection
from indexer.errors import NotFoundError
from tests.support.engine import add_image, get_images_by_key, get_item_outcomes, submit_batch
from tests.support.images import generate_jpeg

JPEG = generate_jpeg(1)


def select_by(**conditions):
    return Selection(filter=json.dumps(conditions))


def run_batch(engine, collection, files, manifest):
    return get_item_outcomes(engine, submit_batch(engine, collection, files, manifest))


@pytest.fixture
def idle_engine(open_engine, tmp_path):
    with open_engine(tmp_path, processes=1) as engine:
        yield engine


def finish_jobs(engine):
    engine.start_worker()
    for job in engine.jobs.list_jobs():
        engine.jobs.wait_for_job(job.id)
    return get_images_by_key(engine, "c")


def queue_files(engine, keys, **fields):
    rows = [{"file": key, "key": key, **fields} for key in keys]
    return submit_batch(engine, "c", [(key, JPEG) for key in keys], rows)


def test_manifest_changes_only_the_fields_that_it_names(engine, collection):
    run_batch(engine, collection, [("a.jpg", JPEG)], b"file,year,city\na.jpg,1999,Oslo")
    run_batch(engine, collection, [("a.jpg", JPEG)], b"file,rights\na.jpg,CC0")
    (image,) = engine.images.iterate_images(collection)
    assert image.metadata == {"year": 1999, "city": "Oslo", "rights": "CC0"}

    assert add_image(engine, collection, 1, "a.jpg", metadata={"n": 1}).metadata == {"n": 1}


@pytest.mark.parametrize("batch_size", [1, 2])
def test_one_file_under_two_paths_gets_both_labels(engine, collection, batch_size):
    rows = [{"file": f"{label}/1.jpg", "labels": label} for label in ("cats", "sale")]
    for start in range(0, 2, batch_size):
        batch = rows[start : start + batch_size]
        run_batch(engine, collection, [(row["file"], JPEG) for row in batch], batch)
    run_batch(engine, collection, [(row["file"], JPEG) for row in rows[::-1]], rows)

    (image,) = engine.images.iterate_images(collection)
    assert sorted(image.labels) == ["cats", "sale"]


def test_new_key_is_given_to_the_upload_without_one(engine, collection):
    first = add_image(engine, collection, 1, "a.jpg", labels=["cat"])
    run_batch(engine, collection, [("a.jpg", JPEG)], b"file,key\na.jpg,sku-1")
    run_batch(engine, collection, [("a.jpg", JPEG)], b"file,key\na.jpg,sku-2")

    stored = get_images_by_key(engine, collection)
    assert {key: (image.id == first.id, image.labels) for key, image in stored.items()} == {
        "sku-1": (True, ["cat"]),
        "sku-2": (False, []),
    }


@pytest.mark.parametrize(
    ("stored_name", "typed_name"),
    [
        ("cafe\u0301.jpg", "caf\u00e9.jpg"),
        ("IMG_1.JPG", "img_1.jpg"),
        ("E\u0301.jpg", "\u00e9.JPG"),
    ],
)
def test_manifest_alone_ignores_case_and_normalization(engine, collection, stored_name, typed_name):
    run_batch(engine, collection, [(f"trip/{stored_name}", JPEG)], ())
    outcomes = run_batch(engine, collection, [], [{"file": typed_name, "labels": "found"}])

    assert outcomes == {typed_name: ("succeeded", "edited")}


def test_exact_name_takes_precedence_over_another_case(engine, collection):
    run_batch(engine, collection, [("a.jpg", JPEG), ("A.jpg", generate_jpeg(2))], ())
    outcomes = run_batch(engine, collection, [], b"file,labels\nA.jpg,x\nA.JPG,y")

    assert outcomes["A.JPG"] == ("failed", "ambiguous_file")
    labels = {image.name: image.labels for image in engine.images.iterate_images(collection)}
    assert labels == {"a.jpg": [], "A.jpg": ["x"]}


def test_merged_metadata_over_the_limit_fails_only_its_file(engine, collection):
    add_image(engine, collection, 1, key="a", metadata={"first": "x" * 40_000})
    rows = [{"file": key, "key": key, "second": "x" * 40_000} for key in "ab"]

    outcomes = run_batch(engine, collection, [(key, JPEG) for key in "ab"], rows)

    assert outcomes == {"a": ("failed", "bad_metadata"), "b": ("succeeded", "created")}


@pytest.mark.slow
def test_later_edit_supersedes_only_the_name_that_it_writes(idle_engine):
    add_image(idle_engine, "c", 1, key="a")
    submit_batch(idle_engine, "c", [], b"key,year,city,note\na,1999,Oslo,old")
    idle_engine.images.edit_images("c", Selection(key="a"), Edit(metadata={"note": "new"}))

    assert finish_jobs(idle_engine)["a"].metadata == {"year": 1999, "city": "Oslo", "note": "new"}


@pytest.mark.slow
def test_edits_and_deletions_reach_queued_files(idle_engine):
    images = idle_engine.images
    queue_files(idle_engine, ["x/1", "x/2", "y/1", "y/2", "z/1"], labels="new", year=1999)
    submit_batch(idle_engine, "c", [("x/keyless.jpg", JPEG)])

    assert images.delete_images("c", select_by(key={"prefix": "x/"})) == 3
    assert images.delete_images("c", select_by(key={"prefix": "x/"})) == 0
    edit = Edit(add_labels=["checked"], metadata={"year": 2001})
    assert images.edit_images("c", select_by(key={"prefix": "y/"}, labels="new"), edit) == 2
    edited_first = Selection(filter='{"metadata.year": {"gt": 2000}, "name": "1"}')
    assert images.delete_images("c", edited_first) == 1
    for undecided in ('{"not": {"width": {"gt": 9}}}', '{"predicted_labels": {"exists": false}}'):
        assert images.delete_images("c", Selection(filter=undecided)) == 0

    stored = finish_jobs(idle_engine)
    assert {key: (image.labels, image.metadata) for key, image in stored.items()} == {
        "y/2": (["new", "checked"], {"year": 2001}),
        "z/1": (["new"], {"year": 1999}),
    }


@pytest.mark.slow
def test_cancelled_file_does_not_select_a_stored_image(idle_engine):
    add_image(idle_engine, "c", 1, key="a")
    idle_engine.jobs.cancel_job(queue_files(idle_engine, "ab", labels="rubbish").id)

    assert idle_engine.images.delete_images("c", select_by(labels="rubbish")) == 0
    assert list(get_images_by_key(idle_engine, "c")) == ["a"]


@pytest.mark.slow
def test_deleted_image_is_not_recreated_by_a_queued_file_without_a_key(idle_engine):
    image = add_image(idle_engine, "c", 1, "a.jpg", key="sku")
    submit_batch(idle_engine, "c", [("trip/a.jpg", JPEG)])
    idle_engine.images.delete_images("c", Selection(id=image.id))

    assert finish_jobs(idle_engine) == {}


def test_deletion_is_limited_to_the_confirmed_images(engine, collection):
    selection = select_by(key={"prefix": "x/"})
    add_image(engine, collection, 1, key="x/1")
    confirmed = engine.images.list_targets(collection, selection)
    add_image(engine, collection, 2, key="x/2")

    assert engine.images.delete_images(collection, selection, confirmed) == 1
    assert list(get_images_by_key(engine, collection)) == ["x/2"]


@pytest.mark.slow
def test_deletion_uses_the_labels_that_queued_requests_will_write(idle_engine):
    for key, labels in (("a", ["trash"]), ("b", []), ("c", ["trash"]), ("d", ["trash"])):
        add_image(idle_engine, "c", 1, key=key, labels=labels)
    queue_files(idle_engine, "ce", labels="keep")
    submit_batch(idle_engine, "c", [], b"key,labels\na,keep\nb,trash\ne,trash")

    assert idle_engine.images.delete_images("c", select_by(labels="trash")) == 3
    assert sorted(finish_jobs(idle_engine)) == ["a", "c"]


@pytest.mark.slow
def test_only_the_first_queued_key_is_given_to_an_upload_without_one(idle_engine):
    add_image(idle_engine, "c", 1, "a.jpg")
    rows = [{"file": "p/a.jpg", "key": "x/1"}, {"file": "q/a.jpg", "key": "y/1"}]
    submit_batch(idle_engine, "c", [(row["file"], JPEG) for row in rows], rows)

    assert idle_engine.images.delete_images("c", select_by(key={"prefix": "x/"})) == 1
    assert list(finish_jobs(idle_engine)) == ["y/1"]


@pytest.mark.slow
def test_edits_and_deletions_reach_a_moved_file(open_engine, tmp_path):
    directory = tmp_path / "d"
    (directory / "x").mkdir(parents=True)
    for seed in (1, 2):
        (directory / f"{seed}.jpg").write_bytes(generate_jpeg(seed))
    with open_engine(tmp_path / "store", processes=1) as engine:
        engine.directories.scan_directory("c", directory)
        finish_jobs(engine)
        engine.images.edit_images("c", select_by(id={"gt": 0}), Edit(["old"]))
    for seed in (1, 2):
        (directory / f"{seed}.jpg").rename(directory / f"x/{seed}.jpg")

    with open_engine(tmp_path / "store", processes=1) as engine:
        engine.directories.scan_directory("c", directory)
        assert engine.images.delete_images("c", select_by(labels={"exists": False})) == 0
        assert engine.images.delete_images("c", Selection(key="d/x/1.jpg")) == 1
        engine.images.edit_images("c", select_by(key={"prefix": "d/x/"}), Edit(add_labels=["new"]))

        labels = {key: image.labels for key, image in finish_jobs(engine).items()}
        assert labels == {"d/x/2.jpg": ["old", "new"]}


def test_replaced_file_of_equal_size_is_not_served(engine, collection, tmp_path):
    (tmp_path / "a.jpg").write_bytes(JPEG)
    engine.jobs.wait_for_job(engine.directories.scan_directory(collection, tmp_path).id)
    (image,) = engine.images.iterate_images(collection)
    (tmp_path / "a.jpg").write_bytes(JPEG[::-1])

    with pytest.raises(NotFoundError, match="has changed"):
        engine.images.open_original(collection, image.id)
