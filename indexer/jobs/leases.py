"""Renews a worker's leases on jobs and job items while it works on them."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from indexer.catalog.database import Catalog
from indexer.catalog.job_leases import extend_leases
from indexer.catalog.jobs import LEASE_SECONDS
from indexer.errors import UnavailableError

RENEWAL_INTERVAL_SECONDS = LEASE_SECONDS / 4


class LeaseManager:
    """A lease only prevents duplicate work. The first worker to commit decides the outcome."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._holders: set[str] = set()

    @contextmanager
    def create_holder(self) -> Iterator[str]:
        """Yield an id to lease rows under. An exception releases those leases immediately."""
        holder = uuid.uuid4().hex
        self._holders.add(holder)
        try:
            yield holder
        except Exception:
            with suppress(UnavailableError):
                extend_leases(self._catalog, [holder], 0)
            raise
        finally:
            self._holders.remove(holder)

    def renew_leases(self) -> None:
        if holders := list(self._holders):
            extend_leases(self._catalog, holders, time.time() + LEASE_SECONDS)
