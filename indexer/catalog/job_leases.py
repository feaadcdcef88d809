"""Renewal and release of workers' leases on jobs and job items."""

from collections.abc import Sequence

from sqlalchemy import select, update

from indexer.catalog.database import Catalog
from indexer.catalog.schema import job_items, jobs


def extend_leases(catalog: Catalog, holders: Sequence[str], until: float) -> None:
    """Set the expiry time of all leases of `holders`. An `until` of 0 releases them."""
    for table in (job_items, jobs):
        with catalog.write() as connection:
            # Waiting for a locked row could deadlock with the transaction that is completing it.
            unlocked_ids = (
                select(table.c.id)
                .where(table.c.worker.in_(holders))
                .with_for_update(skip_locked=True, key_share=True)
            )
            statement = update(table).where(table.c.id.in_(unlocked_ids))
            connection.execute(statement.values(leased_until=until))
