"""Work that outlives several workers fails, instead of being leased forever."""

import pytest
from sqlalchemy import update

from indexer.catalog import job_items, jobs, schema
from tests.support.engine import add_image, get_item_outcomes, submit_batch
from tests.support.images import generate_jpeg

pytestmark = pytest.mark.slow


def lose_workers(engine, table, take_lease):
    """Take a lease and let it expire, as a killed worker does."""
    for _ in range(jobs.MAX_LOST_LEASES):
        with engine.catalog.write() as connection:
            take_lease(connection)
            connection.execute(update(table).where(table.c.leased_until > 0).values(leased_until=1))


def test_file_that_kills_its_worker_fails_alone(open_engine, tmp_path):
    with open_engine(tmp_path, processes=1) as engine:
        job = submit_batch(engine, "c", [(name, generate_jpeg(1)) for name in "abc"])
        lose_workers(
            engine, schema.job_items, lambda db: job_items.lease_items(db, job.id, "killed", 16)
        )
        engine.start_worker()

        codes = {file: code for file, (_, code) in get_item_outcomes(engine, job).items()}
        assert codes == {"a": "worker_lost", "b": "created", "c": "created"}
        assert engine.jobs.wait_for_job(engine.jobs.retry_job(job.id).id).succeeded == 3


def test_exclusive_job_that_kills_its_worker_fails(open_engine, tmp_path):
    with open_engine(tmp_path, processes=1) as engine:
        add_image(engine, "c", 1)
        job = engine.collections.configure_collection("c", {"cmed": "paper"}).job
        lose_workers(engine, schema.jobs, lambda db: jobs.lease_job(db, job.id, "killed"))
        engine.start_worker()

        failed = engine.jobs.wait_for_job(job.id)
        assert (failed.state, failed.detail) == ("failed", jobs.LOST_WORKER_DETAIL)
        assert engine.collections.get_collection("c").next_settings is None
        assert engine.jobs.wait_for_job(engine.jobs.retry_job(job.id).id).state == "done"
