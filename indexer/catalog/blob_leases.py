"""Leases that protect blobs from garbage collection.

Blobs are content-addressed, so an upload can be about to reference the same blob that a delete
has just dereferenced. A writer therefore leases a blob before it stores it. An expired lease marks
its blob as a candidate for `collect_blobs`; dereferencing a blob inserts such a lease.
"""

import time
from collections.abc import Callable, Iterable, Sequence

from sqlalchemy import Connection, Select, delete, exists, insert, literal, select, update

from indexer.catalog.dialects import AdvisoryLock, acquire_advisory_lock
from indexer.catalog.schema import blob_leases, images, job_items

LEASE_SECONDS = 12 * 3600
_COLLECTION_BATCH_SIZE = 200


def acquire_leases(connection: Connection, holder: str, hashes: Sequence[str | None]) -> None:
    """Lease the blobs with these hashes. A hash of None leases all blobs."""
    acquire_advisory_lock(connection, AdvisoryLock.BLOB_COLLECTION, shared=True)
    expires_at = time.time() + LEASE_SECONDS
    rows = [{"sha256": sha256, "holder": holder, "expires_at": expires_at} for sha256 in hashes]
    connection.execute(insert(blob_leases), rows)


def renew_leases(connection: Connection, holder: str) -> int:
    """Return the number of leases that `holder` still had."""
    return _set_expiry(connection, holder, time.time() + LEASE_SECONDS)


def release_leases(connection: Connection, holder: str) -> int:
    """Return the number of leases that `holder` still had."""
    return _set_expiry(connection, holder, 0)


def mark_unreferenced(connection: Connection, hashes: Iterable[str]) -> None:
    """Record that these blobs lost a reference, which may have been the last."""
    if rows := [{"sha256": sha256, "expires_at": 0} for sha256 in set(hashes)]:
        connection.execute(insert(blob_leases), rows)


def mark_selected_unreferenced(connection: Connection, hash_query: Select[str]) -> None:
    rows = hash_query.add_columns(literal(0))
    connection.execute(insert(blob_leases).from_select(["sha256", "expires_at"], rows))


def dereference_job_uploads(connection: Connection, job_ids: Sequence[int] | Select[int]) -> None:
    """Drop the references to the uploads that the jobs' items retain for a retry."""
    has_upload = job_items.c.job_id.in_(job_ids) & job_items.c.sha256.is_not(None)
    mark_selected_unreferenced(connection, select(job_items.c.sha256).where(has_upload))
    connection.execute(update(job_items).where(has_upload).values(sha256=None))


def has_expired_leases(connection: Connection) -> bool:
    """Return whether `collect_blobs` has work. It has none while all blobs are leased."""
    now = time.time()
    any_expired = exists().where(blob_leases.c.expires_at <= now)
    all_leased = exists().where(blob_leases.c.sha256.is_(None), blob_leases.c.expires_at > now)
    return bool(connection.scalar(select(any_expired & ~all_leased)))


def collect_blobs(
    connection: Connection, delete_blobs: Callable[[list[str], list[str]], None]
) -> None:
    """Call `delete_blobs(original_hashes, preview_hashes)` for one batch of unreferenced blobs."""
    acquire_advisory_lock(connection, AdvisoryLock.BLOB_COLLECTION)
    if not has_expired_leases(connection):
        return
    now = time.time()
    other_leases = blob_leases.alias()
    has_image = exists().where(images.c.sha256 == blob_leases.c.sha256)
    has_item = exists().where(job_items.c.sha256 == blob_leases.c.sha256)
    has_active_lease = exists().where(
        other_leases.c.sha256 == blob_leases.c.sha256, other_leases.c.expires_at > now
    )
    # A single statement, so that a reference that moves from an item to an image is seen in one.
    expired_leases = connection.execute(
        select(
            blob_leases.c.id,
            blob_leases.c.sha256,
            has_image.label("has_image"),
            has_image.where(~images.c.in_place).label("has_uploaded_image"),
            (has_item | has_active_lease).label("is_pending"),
        )
        .where(blob_leases.c.expires_at <= now)
        .limit(_COLLECTION_BATCH_SIZE)
    ).all()
    candidates = [lease for lease in expired_leases if lease.sha256 and not lease.is_pending]
    delete_blobs(
        [lease.sha256 for lease in candidates if not lease.has_uploaded_image],
        [lease.sha256 for lease in candidates if not lease.has_image],
    )
    lease_ids = [lease.id for lease in expired_leases]
    connection.execute(delete(blob_leases).where(blob_leases.c.id.in_(lease_ids)))


def _set_expiry(connection: Connection, holder: str, expires_at: float) -> int:
    acquire_advisory_lock(connection, AdvisoryLock.BLOB_COLLECTION, shared=True)
    statement = update(blob_leases).filter_by(holder=holder).values(expires_at=expires_at)
    return connection.execute(statement).rowcount
