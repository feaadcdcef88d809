"""The database or the object store crashes or hangs, and then recovers."""

from contextlib import nullcontext

import pytest
from sqlalchemy import text

from indexer.catalog import database, job_items
from indexer.catalog import postgres as driver
from indexer.catalog.database import Catalog
from indexer.catalog.writer import open_writer
from indexer.engine import Engine
from indexer.errors import UnavailableError
from indexer.jobs.leases import LeaseManager
from indexer.maintenance.store_check import check_store
from indexer.settings import Settings
from indexer.storage import s3
from indexer.storage.s3 import S3BlobStore
from tests.support.engine import (
    add_image,
    get_images_by_key,
    get_item_outcomes,
    list_blob_hashes,
    search_keys,
    submit_batch,
)
from tests.support.images import generate_jpeg
from tests.support.server import wait_until


@pytest.fixture
def busy_engine(create_cluster_settings, tmp_path):
    """An engine with one stored image and one queued batch, and the job of that batch."""
    with Engine(Settings(data=tmp_path, processes=1, **create_cluster_settings())) as engine:
        add_image(engine, "c", 0, key="stored")
        yield (
            engine,
            submit_batch(engine, "c", [(f"{n}.jpg", generate_jpeg(n)) for n in range(1, 25)]),
        )


def assert_recovers(engine, job):
    assert set(get_item_outcomes(engine, job).values()) == {("succeeded", "created")}
    add_image(engine, "c", 30, key="later")
    assert (
        engine.collections.get_collection("c").image_count
        == len(get_images_by_key(engine, "c"))
        == job.total + 2
    )
    assert search_keys(engine, "c", generate_jpeg(30), mode="match") == ["later"]
    assert check_store(engine.settings, repair=False).findings == []


def capture_error(action, *arguments, **options):
    with pytest.raises(UnavailableError) as error:
        action(*arguments, **options)
    return error.value


def test_ingest_resumes_after_database_restart(busy_engine, postgres):
    engine, job = busy_engine
    engine.start_worker()
    next(current for current in engine.jobs.watch_job(job.id) if current.state != "queued")

    with postgres.simulate_crash():
        assert capture_error(add_image, engine, "c", 40).code == "catalog_unavailable"
        error = capture_error(search_keys, engine, "c", generate_jpeg(0))
        assert error.code == "catalog_unavailable"
        assert postgres.password not in error.detail

    assert_recovers(engine, job)


def test_ingest_waits_for_object_store_while_searches_continue(busy_engine, object_store, caplog):
    engine, job = busy_engine
    stored = get_images_by_key(engine, "c")["stored"]

    with object_store.simulate_crash():
        engine.start_worker()
        assert capture_error(add_image, engine, "c", 40).code == "files_unavailable"
        assert (
            capture_error(
                engine.images.read_preview, engine.images.get_image_row("c", stored.id)
            ).code
            == "files_unavailable"
        )
        assert capture_error(check_store, engine.settings).code == "files_unavailable"
        assert search_keys(engine, "c", generate_jpeg(0), mode="match") == ["stored"]
        wait_until(lambda: "The object store is unavailable" in caplog.text)

    assert_recovers(engine, job)


def test_hung_database_times_out_but_slow_statement_does_not(postgres, tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "_PROBE_INTERVAL_SECONDS", 0.1)
    catalog = Catalog(tmp_path, f"{postgres.create_database()}?connect_timeout=2")

    def run_slow_query(seconds, fault):
        with catalog.write() as connection, fault:
            return connection.scalar(text(f"SELECT 1 FROM pg_sleep({seconds})"))

    assert run_slow_query(0.5, nullcontext()) == 1
    assert "stopped responding" in capture_error(run_slow_query, 0, postgres.simulate_hang()).detail
    assert run_slow_query(0, nullcontext()) == 1
    catalog.close()


def test_hung_object_store_times_out(object_store, tmp_path, monkeypatch):
    monkeypatch.setattr(s3, "_READ_TIMEOUT_SECONDS", 0.3)
    monkeypatch.setattr(s3, "_PUT_READ_TIMEOUT_SECONDS", 0.3)
    blob_store = S3BlobStore(object_store.create_prefix(), tmp_path)

    with object_store.simulate_hang():
        assert capture_error(blob_store.put_blobs, {"a/b/c": b"1"}).code == "files_unavailable"
        assert capture_error(blob_store.fetch_blob("a/b/c").__enter__).code == "files_unavailable"


def test_blob_written_after_timeout_is_collected_later(busy_engine, monkeypatch):
    engine, _ = busy_engine
    before, delayed_blobs = list_blob_hashes(engine), {}

    def raise_timeout(contents):
        delayed_blobs.update(contents)
        raise UnavailableError("files_unavailable", "The object store is unavailable.")

    with monkeypatch.context() as patch:
        patch.setattr(engine.blob_store, "put_blobs", raise_timeout)
        capture_error(add_image, engine, "c", 40)
    assert list_blob_hashes(engine) == before
    engine.blob_store.put_blobs(delayed_blobs)
    with engine.catalog.write() as connection:
        connection.execute(text("UPDATE blob_leases SET expires_at = 0"))
    assert list_blob_hashes(engine) == before


def test_idle_writer_loses_its_lock_and_transaction(busy_engine, monkeypatch):
    engine, _ = busy_engine
    stored = get_images_by_key(engine, "c")["stored"]

    def stall_during_delete():
        monkeypatch.setattr(database, "_LOCK_TIMEOUT_SECONDS", 2)
        with open_writer(engine.catalog, "c") as writer:
            monkeypatch.undo()
            writer.delete_images([stored.id])
            add_image(engine, "c", 1, key="next")

    assert capture_error(stall_during_delete).code == "catalog_unavailable"
    assert set(get_images_by_key(engine, "c")) == {"stored", "next"}


def test_lease_renewal_skips_locked_items(busy_engine):
    engine, job = busy_engine
    catalog = engine.catalog
    leases = LeaseManager(catalog)
    with leases.create_holder() as holder:
        with catalog.write() as connection:
            first, second = job_items.lease_items(connection, job.id, holder, 2)
            connection.execute(text("UPDATE job_items SET leased_until = 1"))
        with catalog.write() as connection:
            connection.execute(text(f"SELECT 1 FROM job_items WHERE id = {first.id} FOR UPDATE"))
            leases.renew_leases()
            renewed = connection.scalars(
                text("SELECT id FROM job_items WHERE leased_until > 1")
            ).all()
    assert renewed == [second.id]
