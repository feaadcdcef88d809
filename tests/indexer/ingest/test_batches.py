import copy
import io
import zipfile

import pytest

from indexer.catalog.edits import Edit
from indexer.catalog.images import Selection
from indexer.errors import ConflictError, InvalidRequestError, NotFoundError, TooLargeError
from indexer.maintenance.garbage_collection import delete_expired_jobs
from tests.support.engine import (
    add_image,
    get_images_by_key,
    get_item_outcomes,
    list_blob_hashes,
    search_collection,
    search_keys,
    submit_batch,
)
from tests.support.images import generate_jpeg


def create_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def idle_engine(open_engine, tmp_path):
    """An engine whose jobs stay queued until the test starts its worker."""
    with open_engine(tmp_path / "store", processes=1) as engine:
        yield engine


def test_every_file_has_an_outcome_and_bad_files_fail_alone(engine, collection):
    archive = create_zip(
        {"a/1.jpg": generate_jpeg(1), "__MACOSX/a/._1.jpg": b"x", "../../2.jpg": generate_jpeg(2)}
    )
    files = [
        ("trip.zip", archive),
        ("empty.jpg", b""),
        ("cut.jpg", generate_jpeg(3)[:2000]),
        ("notes.xmp", b"x"),
        ("3.jpg", generate_jpeg(3)),
    ]
    manifest = [{"file": "3.jpg", "key": "007", "labels": ["cat"]}, {"file": "lost.jpg"}]
    result = get_item_outcomes(
        engine, submit_batch(engine, collection, files, manifest, exclude=["*.xmp"])
    )

    states = sorted(state for state, _ in result.values())
    assert states == ["failed"] * 3 + ["skipped"] * 2 + ["succeeded"] * 3
    assert result["lost.jpg"] == ("failed", "file_missing")
    assert result["cut.jpg"][1] != result["empty.jpg"][1]
    assert get_images_by_key(engine, collection)["007"].labels == ["cat"]
    assert search_keys(engine, collection, generate_jpeg(3), mode="match") == ["007"]


def test_resending_a_batch_is_idempotent(engine, collection):
    files = [("1.jpg", generate_jpeg(1)), ("2.jpg", generate_jpeg(2))]
    engine.jobs.wait_for_job(submit_batch(engine, collection, files).id)
    before = get_images_by_key(engine, collection)

    repeated = get_item_outcomes(engine, submit_batch(engine, collection, files))
    assert set(repeated.values()) == {("skipped", "unchanged")}
    assert get_images_by_key(engine, collection) == before


def test_duplicate_key_in_manifest_is_rejected(engine, collection):
    files = [("1.jpg", generate_jpeg(1)), ("2.jpg", generate_jpeg(2))]
    manifest = [{"file": name, "key": "same"} for name, _ in files]

    with pytest.raises(InvalidRequestError, match="also on line 1"):
        submit_batch(engine, collection, files, manifest)


def test_manifest_without_files_updates_stored_images(engine, collection):
    add_image(engine, collection, 1, "one.jpg", key="007", metadata={"kept": True})
    add_image(engine, collection, 2, "two.jpg", key="b")
    add_image(engine, collection, 3, "twin.jpg", key="c")
    add_image(engine, collection, 4, "twin.jpg", key="d")
    manifest = (
        b"key;file;labels;year\n007;;cat|pet;1999\n;two.jpg;dog;2001\n;twin.jpg;x;1\n7;;x;1\n"
    )

    result = get_item_outcomes(engine, submit_batch(engine, collection, [], manifest))
    stored = get_images_by_key(engine, collection)
    assert (stored["007"].labels, stored["b"].labels) == (["cat", "pet"], ["dog"])
    assert stored["007"].metadata == {"kept": True, "year": 1999}
    assert (result["twin.jpg"][1], result["7"][1]) == ("ambiguous_file", "no_such_image")


def test_later_request_supersedes_queued_request(idle_engine):
    keys = ["replaced", "deleted", "never stored", "relabelled"]
    for key in ("deleted", "relabelled"):
        add_image(idle_engine, "c", 9, key=key)
    files = [(f"{n}.jpg", generate_jpeg(n)) for n in range(4)]
    manifest = [{"file": f"{n}.jpg", "key": key, "labels": ["old"]} for n, key in enumerate(keys)]
    job = submit_batch(idle_engine, "c", files, manifest)
    edits = submit_batch(idle_engine, "c", [], [{"key": "replaced", "labels": ["middle"]}])
    assert search_collection(idle_engine, "c", generate_jpeg(0)).pending == 4

    later = add_image(idle_engine, "c", 8, key="replaced", labels=["new"])
    idle_engine.images.delete_images("c", Selection(filter='{"key": "deleted"}'))
    idle_engine.images.delete_images("c", Selection(key="never stored"))
    idle_engine.images.edit_images("c", Selection(key="relabelled"), Edit(labels=["new"]))
    idle_engine.start_worker()

    assert get_item_outcomes(idle_engine, edits) == {"replaced": ("skipped", "superseded")}
    codes = [code for _, code in get_item_outcomes(idle_engine, job).values()]
    assert codes == ["superseded", "deleted_since", "deleted_since", "replaced"]
    stored = get_images_by_key(idle_engine, "c")
    assert stored.keys() == {"replaced", "relabelled"}
    assert stored["replaced"] == later
    assert stored["relabelled"].labels == ["new"]
    assert search_keys(idle_engine, "c", generate_jpeg(3), mode="match") == ["relabelled"]


def test_cancelled_job_can_be_retried(idle_engine):
    job = submit_batch(idle_engine, "c", [("1.jpg", generate_jpeg(1)), ("bad.jpg", b"?")])
    assert idle_engine.jobs.cancel_job(job.id).state == "cancelled"
    assert set(get_item_outcomes(idle_engine, job).values()) == {("skipped", "cancelled")}
    assert len(list_blob_hashes(idle_engine)[0]) == 2

    idle_engine.start_worker()
    assert get_item_outcomes(idle_engine, idle_engine.jobs.retry_job(job.id))["1.jpg"] == (
        "succeeded",
        "created",
    )
    repeated = idle_engine.jobs.wait_for_job(idle_engine.jobs.retry_job(job.id).id)
    assert (repeated.state, repeated.succeeded, repeated.failed) == ("done", 1, 1)


def test_deleting_collection_cancels_jobs_and_frees_blobs(idle_engine):
    job = submit_batch(idle_engine, "c", [("1.jpg", generate_jpeg(1))])
    idle_engine.collections.delete_collection("c")
    idle_engine.collections.configure_collection("c")

    assert idle_engine.jobs.get_job(job.id).state == "cancelled"
    assert list_blob_hashes(idle_engine) == (set(), set())
    with pytest.raises(ConflictError):
        idle_engine.jobs.retry_job(job.id)


def test_expired_jobs_are_deleted_with_their_failed_uploads(open_engine, tmp_path):
    with open_engine(tmp_path, keep_jobs_days=1e-12) as engine:
        job = submit_batch(engine, "c", [("bad.jpg", b"?")])
        engine.jobs.cancel_job(job.id)
        delete_expired_jobs(engine.catalog, engine.settings.keep_jobs_days)

        assert list_blob_hashes(engine) == (set(), set())
        with pytest.raises(NotFoundError):
            engine.jobs.get_job(job.id)


@pytest.mark.parametrize(
    "files",
    [
        [(f"{n}.jpg", bytes([n])) for n in range(201)],
        [("many.zip", create_zip({f"{n}.jpg": b"" for n in range(201)}))],
        [("bomb.zip", create_zip({"1.jpg": bytes(2_000_000)}))],
    ],
    ids=["files", "members", "bytes"],
)
def test_batch_over_a_limit_is_rejected_entirely(open_engine, tmp_path, files):
    with open_engine(tmp_path, max_batch_files=200, max_batch_bytes=1_000_000) as engine:
        with pytest.raises(TooLargeError):
            submit_batch(engine, "c", files)

        assert engine.jobs.list_jobs() == []
        assert list_blob_hashes(engine) == (set(), set())


def test_manifest_distinguishes_equal_names_by_upload_path(engine, collection):
    files = [
        ("cats/1.jpg", generate_jpeg(1)),
        ("dogs/1.jpg", generate_jpeg(2)),
        ("2.jpg", generate_jpeg(3)),
    ]
    get_item_outcomes(engine, submit_batch(engine, collection, files))
    paths = ["birds/1.jpg", "dogs/1.jpg", "C:/cats/1.jpg", "cows/2.jpg", "hens/2.jpg"]
    rows = [{"file": file, "labels": [file]} for file in paths]

    codes = get_item_outcomes(engine, submit_batch(engine, collection, [], rows))

    assert [codes[file][1] for file in paths] == [
        "no_such_image", "edited", "edited", "edited", "ambiguous_file"
    ]  # fmt: skip
    labels = {
        key.split("@")[0]: image.labels
        for key, image in get_images_by_key(engine, collection).items()
    }
    assert labels["cats/1.jpg"] == ["C:/cats/1.jpg"]


def test_file_limit_does_not_apply_to_manifest_sent_alone(engine, collection):
    add_image(engine, collection, 1, key="a")
    service = copy.replace(engine.batches, max_files=2)
    with service.open_batch(collection) as batch:
        batch.read_manifest(io.BytesIO(b"key,labels\na,cat\nb,cat\nc,cat"))
        job = batch.submit_job()

    assert engine.jobs.wait_for_job(job.id).total == 3
    assert get_images_by_key(engine, collection)["a"].labels == ["cat"]
