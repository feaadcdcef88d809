"""The composition root. Routes and commands reach features through one `Engine`."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Self

from indexer.catalog.directories import SizeLimits
from indexer.classification.job_handler import TrainingJobHandler
from indexer.classification.predictor import PredictorProvider
from indexer.classification.service import ClassifierService
from indexer.duplicates.job_handler import DuplicatesJobHandler
from indexer.duplicates.service import DuplicateService
from indexer.export.vectors import VectorExporter
from indexer.extraction.originals import OriginalReader
from indexer.extraction.pools import create_extraction_pool
from indexer.index.manager import IndexManager
from indexer.ingest.batches import BatchService
from indexer.ingest.directories import DirectoryService
from indexer.ingest.ingest_job import IngestJobHandler
from indexer.ingest.manifest_job import ManifestJobHandler
from indexer.ingest.pipeline import IngestPipeline
from indexer.ingest.reextraction import Reextractor
from indexer.ingest.settings_job import SettingsJobHandler
from indexer.ingest.uploads import UploadService
from indexer.jobs.handler import JobHandler
from indexer.jobs.leases import LeaseManager
from indexer.jobs.service import JobService
from indexer.jobs.worker import Worker
from indexer.maintenance import garbage_collection
from indexer.maintenance.garbage_collection import GarbageCollector
from indexer.maintenance.opening import open_storage
from indexer.management.access_keys import AccessKeyService
from indexer.management.collections import CollectionService
from indexer.management.images import ImageService
from indexer.management.templates import TemplateService
from indexer.matching.content import compile_kernels
from indexer.matching.content.pages import warm_up_pool_process
from indexer.matching.matcher import warm_up_kernels
from indexer.matching.template_loader import TemplateLoader
from indexer.runtime.periodic_tasks import PeriodicTasks
from indexer.runtime.pixel_budget import PixelBudget
from indexer.search.searcher import Searcher
from indexer.settings import Settings
from indexer.storage.uploads import UploadReceiver


class Engine:
    """Cheap to construct: indexes load and processes start on first use."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.is_ready = False
        self._resources = ExitStack()
        storage = self._resources.enter_context(open_storage(settings))
        self.catalog = catalog = storage.catalog
        self.blob_store = blob_store = storage.blob_store
        self.scratch_directory = storage.scratch_directory

        create_pool = partial(
            create_extraction_pool,
            settings,
            pixel_budget=PixelBudget(settings.max_pixels),
            initializer=warm_up_pool_process,
        )
        self.query_pool = query_pool = create_pool(is_background=False)
        self.job_pool = job_pool = create_pool(is_background=True)
        # Uploads wait neither for jobs, nor in the queue of searches.
        self.upload_pool = upload_pool = create_pool(is_background=True)
        self.indexes = indexes = IndexManager(catalog, storage.cache_directory)
        self._tasks = PeriodicTasks()
        wake_worker = self._tasks.wake_tasks
        receiver = UploadReceiver(storage.scratch_directory, settings.max_picture_bytes)
        originals = OriginalReader(catalog, blob_store)
        predictors = PredictorProvider(catalog, storage.scratch_directory)
        pipeline = IngestPipeline(catalog, blob_store, predictors.get_predictor, indexes.wake_sync)

        leases = LeaseManager(catalog)
        ingest_handler = IngestJobHandler(
            catalog, blob_store, pipeline, job_pool, leases, settings.max_picture_bytes
        )
        job_handlers: list[JobHandler] = [
            ManifestJobHandler(),
            SettingsJobHandler(Reextractor(catalog, job_pool, originals)),
            TrainingJobHandler(catalog, predictors, job_pool, originals, storage.scratch_directory),
            DuplicatesJobHandler(catalog, indexes, job_pool, originals),
        ]
        self._worker = Worker(catalog, self._tasks, leases, ingest_handler, job_handlers)
        self._garbage_collector = GarbageCollector(catalog, blob_store)

        self.jobs = JobService(catalog, indexes, [ingest_handler, *job_handlers], wake_worker)
        self.collections = CollectionService(
            catalog, self.jobs, settings.semantic_models, wake_worker
        )
        self.uploads = UploadService(catalog, blob_store, receiver, pipeline, upload_pool)
        self.batches = BatchService(
            catalog,
            blob_store,
            receiver,
            settings.max_batch_files,
            settings.max_batch_bytes,
            wake_worker,
        )
        size_limits = SizeLimits(settings.max_picture_bytes, settings.max_pixels)
        self.directories = DirectoryService(catalog, settings.data, wake_worker, size_limits)
        self.images = ImageService(catalog, blob_store, originals, query_pool, indexes.wake_sync)
        self.searcher = Searcher(
            catalog, indexes, query_pool, originals, receiver, TemplateLoader(catalog, query_pool)
        )
        self.classifiers = ClassifierService(
            catalog, predictors, query_pool, originals, receiver, wake_worker
        )
        self.duplicates = DuplicateService(catalog, query_pool, originals, wake_worker)
        self.templates = TemplateService(catalog, receiver, query_pool)
        self.exporter = VectorExporter(catalog)
        self.access_keys = AccessKeyService(catalog)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start_worker(self) -> None:
        """Run the store's jobs and periodic maintenance until the engine is closed."""
        self.collections.queue_descriptor_upgrades()
        self.classifiers.queue_retraining()
        self._worker.start_threads()
        self._tasks.start_task(
            self._garbage_collector.delete_blob_batch,
            garbage_collection.BLOB_COLLECTION_INTERVAL_SECONDS,
            is_wakeable=False,
        )
        self._tasks.start_task(
            partial(
                garbage_collection.delete_expired_jobs, self.catalog, self.settings.keep_jobs_days
            ),
            garbage_collection.JOB_EXPIRY_INTERVAL_SECONDS,
            is_wakeable=False,
        )

    def warm_up(self) -> None:
        """Prepare to serve: compile kernels, start processes, load indexes, start the worker."""
        with ThreadPoolExecutor(1) as executor:
            pools_started = executor.submit(self._warm_up_pools)
            warm_up_kernels()
            compile_kernels()
            self.indexes.sync_all_indexes()
            pools_started.result()
        if self.settings.worker:
            self.start_worker()
        self.indexes.start_background_sync()
        self.is_ready = True

    def schedule_directory_scans(
        self,
        collection_name: str,
        path: Path,
        exclusion_patterns: Sequence[str],
        *,
        follow_links: bool = False,
    ) -> None:
        """Scan `path` now, and then periodically until the engine is closed."""
        self.directories.register_directory(
            collection_name, path, exclusion_patterns=exclusion_patterns
        )
        rescan = partial(
            self.directories.rescan_directory, collection_name, path, follow_links=follow_links
        )
        self._tasks.start_task(rescan, self.settings.rescan_seconds, is_wakeable=False)

    def collect_garbage(self) -> None:
        """Delete unreferenced blobs now, without waiting for a worker."""
        self._garbage_collector.delete_unreferenced_blobs()

    def close(self) -> None:
        """Stop immediately. The next worker resumes unfinished jobs."""
        self._tasks.request_stop()
        self.job_pool.close()
        self.upload_pool.close()
        self.query_pool.close()
        self._tasks.stop_tasks()
        self.indexes.close()
        self._resources.close()

    def _warm_up_pools(self) -> None:
        self.query_pool.warm_up()
        if self.settings.worker:
            self.job_pool.warm_up()
