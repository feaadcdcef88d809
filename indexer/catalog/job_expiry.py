"""Deletion of finished jobs after their retention period."""

from sqlalchemy import Connection, delete, select

from indexer.catalog import blob_leases
from indexer.catalog.schema import classifiers, jobs


def delete_finished_jobs(connection: Connection, finished_before: float, limit: int) -> int:
    """Delete up to `limit` jobs, dereference their failed uploads, and return the job count."""
    query = select(jobs.c.id).where(jobs.c.finished_at < finished_before).limit(limit)
    # Retraining after an upgrade uses the options of the job that trained the classifier.
    query = query.where(jobs.c.id.not_in(select(classifiers.c.job_id)))
    job_ids = connection.scalars(query.with_for_update(skip_locked=True)).all()
    blob_leases.dereference_job_uploads(connection, job_ids)
    connection.execute(delete(jobs).where(jobs.c.id.in_(job_ids)))
    return len(job_ids)
