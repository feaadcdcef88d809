import pytest
from sqlalchemy import select

from descriptors import cmed, keypoints
from indexer.catalog import schema
from indexer.catalog.images import Selection
from indexer.catalog.writer import open_writer
from indexer.errors import ConflictError, InvalidRequestError
from tests.support.engine import (
    add_image,
    search_collection,
    search_keys,
)
from tests.support.images import generate_jpeg

PAPER = {"cmed": cmed.PRESETS["paper"], "invariants": keypoints.PRESETS["differential"]}
DEFAULT = {"cmed": cmed.PRESETS["tuned"], "invariants": keypoints.PRESETS["steered"]}


def get_distances(engine, collection):
    hits = search_collection(engine, collection, generate_jpeg(1), mode="similar").hits
    return {hit.image.key: hit.distance for hit in hits}


def test_previous_settings_serve_until_reextraction_finishes(open_engine, tmp_path):
    with open_engine(tmp_path, processes=1) as engine:
        engine.collections.configure_collection("fresh", PAPER)
        add_image(engine, "c", 1, key="1")
        job = engine.collections.configure_collection("c", PAPER).job
        assert engine.collections.configure_collection("c", PAPER).job.id == job.id
        for name, seed in (
            ("c", 2),
            ("fresh", 1),
            ("fresh", 2),
            ("unchanged", 1),
            ("unchanged", 2),
        ):
            add_image(engine, name, seed, key=str(seed))
        assert get_distances(engine, "c") == get_distances(engine, "unchanged")

        engine.start_worker()
        assert engine.jobs.wait_for_job(job.id).state == "done"
        assert (
            get_distances(engine, "c")
            == get_distances(engine, "fresh")
            != get_distances(engine, "unchanged")
        )
        assert search_keys(engine, "c", generate_jpeg(2), mode="match", ranking="bayes")[0] == "2"
        with engine.catalog.read() as connection:
            assert len(connection.execute(select(schema.descriptors)).all()) == 6 * 2


def test_reverting_settings_does_not_restore_deleted_images(engine, collection):
    for seed in (1, 2):
        add_image(engine, collection, seed, key=str(seed))
    assert search_keys(engine, collection, generate_jpeg(1), mode="match") == ["1"]

    engine.jobs.wait_for_job(engine.collections.configure_collection(collection, PAPER).job.id)
    engine.images.delete_images(collection, Selection(key="1"))
    engine.jobs.wait_for_job(engine.collections.configure_collection(collection, DEFAULT).job.id)

    assert search_keys(engine, collection, generate_jpeg(1), limit=1) == ["2"]


def test_unmounted_drive_keeps_previous_settings(engine, collection, tmp_path):
    (directory := tmp_path / "drive").mkdir()
    (directory / "1.jpg").write_bytes(generate_jpeg(1))
    engine.jobs.wait_for_job(engine.directories.scan_directory(collection, directory).id)
    directory.rename(tmp_path / "unplugged")

    job = engine.jobs.wait_for_job(
        engine.collections.configure_collection(collection, PAPER).job.id
    )
    assert (job.state, job.failed) == ("failed", 1)
    assert "mounted" in job.detail
    assert engine.collections.get_collection(collection).next_settings is None
    assert search_keys(engine, collection, generate_jpeg(1), mode="match") == ["drive/1.jpg"]

    (tmp_path / "unplugged").rename(directory)
    assert engine.jobs.wait_for_job(engine.jobs.retry_job(job.id).id).state == "done"
    assert engine.collections.get_collection(collection).settings.params["cmed"] == PAPER["cmed"]


def test_outdated_descriptors_are_reextracted_at_startup(open_engine, tmp_path):
    with open_engine(tmp_path, processes=1) as engine:
        add_image(engine, "c", 1, key="1")
        with open_writer(engine.catalog, "c") as writer:
            writer.connection.execute(
                schema.collections.update().values(signature="cmed0-a points0-b")
            )
            for table in (schema.descriptors, schema.changes):
                writer.connection.execute(
                    table.update().values(descriptor_id="old-" + table.c.descriptor_id)
                )

    with open_engine(tmp_path, processes=1) as engine:
        assert search_collection(engine, "c", generate_jpeg(1), mode="match").pending == 1
        engine.start_worker()
        assert engine.jobs.wait_for_job(engine.jobs.list_jobs()[0].id).state == "done"
        assert engine.collections.get_collection("c").pending_count == 0
        assert search_keys(engine, "c", generate_jpeg(1), mode="match") == ["1"]


@pytest.mark.slow
def test_retry_keeps_the_settings_of_later_requests(open_engine, tmp_path):
    with open_engine(tmp_path, processes=1) as engine:
        configure = engine.collections.configure_collection
        add_image(engine, "c", 1, key="1")
        first = configure("c", {"cmed": "paper"}).job
        engine.jobs.cancel_job(first.id)
        second = configure("c", {"invariants": "differential"}).job
        engine.jobs.cancel_job(second.id)
        engine.start_worker()

        for job in (second, first):
            assert engine.jobs.wait_for_job(engine.jobs.retry_job(job.id).id).state == "done"
        assert PAPER.items() <= engine.collections.get_collection("c").settings.params.items()


def test_retry_of_a_superseded_setting_is_rejected(open_engine, tmp_path):
    with open_engine(tmp_path, processes=1) as engine:
        add_image(engine, "c", 1, key="1")
        job = engine.collections.configure_collection("c", {"cmed": "paper"}).job
        engine.collections.configure_collection("c", {"cmed": "tuned"})

        with pytest.raises(ConflictError, match="nothing to retry"):
            engine.jobs.retry_job(job.id)


def test_unlisted_model_is_rejected(engine, collection):
    with pytest.raises(InvalidRequestError, match="PICTRACE_SEMANTIC_MODELS"):
        engine.collections.configure_collection(collection, {"semantic": "someone/else"})
