"""The interface of an item in an ingest job."""

from abc import abstractmethod
from dataclasses import dataclass

from indexer.catalog.database import Connection
from indexer.catalog.job_items import ItemRow, Outcome
from indexer.catalog.jobs import JobRow
from indexer.ingest.pipeline import IngestFile


@dataclass(frozen=True)
class QueuedFile(IngestFile):
    job: JobRow
    item: ItemRow

    @abstractmethod
    def record_failure(self, connection: Connection, error: Exception) -> Outcome: ...
