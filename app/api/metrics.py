"""The Prometheus metrics."""

from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from indexer.errors import UnavailableError
from indexer.management.collections import CollectionService


class Metrics(Collector):
    def __init__(self, collections: CollectionService) -> None:
        self._collections = collections
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self.request_count = Counter(
            "pictrace_requests",
            "Completed requests.",
            ["method", "route", "status"],
            registry=self.registry,
        )
        self.request_seconds = Histogram(
            "pictrace_request_seconds",
            "Request duration.",
            ["method", "route"],
            registry=self.registry,
        )

    def collect(self) -> Iterator[GaugeMetricFamily]:
        images = GaugeMetricFamily("pictrace_images", "Stored images.", labels=["collection"])
        pending = GaugeMetricFamily("pictrace_pending", "Queued files.", labels=["collection"])
        with suppress(UnavailableError):
            for collection in self._collections.list_collections():
                images.add_metric([collection.name], collection.image_count)
                pending.add_metric([collection.name], collection.pending_count)
        yield from (images, pending)
