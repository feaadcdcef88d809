"""Extracts stored images again, after their collection's settings or classifier changed."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched

from indexer.catalog import images, stored_descriptors
from indexer.catalog.collections import Collection
from indexer.catalog.database import Catalog
from indexer.catalog.images import ImageRow
from indexer.catalog.jobs import JobProgress
from indexer.errors import UnavailableError, to_client_error
from indexer.extraction.features import extract_features
from indexer.extraction.originals import OriginalReader
from indexer.ingest.pipeline import PredictorGetter
from indexer.jobs.context import JobContext
from indexer.models import ExtractionRequest, ExtractionResult
from indexer.runtime.process_pool import ProcessPool

_IMAGES_PER_PROCESS = 16


class Reextractor:
    """Each method returns the error message of an image that failed, or None if none did."""

    def __init__(
        self, catalog: Catalog, job_pool: ProcessPool, original_reader: OriginalReader
    ) -> None:
        self._catalog = catalog
        self._job_pool = job_pool
        self._original_reader = original_reader

    def update_descriptors(self, context: JobContext) -> str | None:
        def build_request(collection: Collection) -> ExtractionRequest:
            return ExtractionRequest(collection.configs, include_preview=False)

        with self._catalog.read() as connection:
            image_ids = images.list_ids_without_descriptors(connection, context.read_collection())
        return self._update_images(context, image_ids, build_request, progress_start=0)

    def update_predictions(
        self, context: JobContext, get_predictor: PredictorGetter, *, progress_start: float
    ) -> str | None:
        def build_request(collection: Collection) -> ExtractionRequest:
            return ExtractionRequest((), get_predictor(collection), include_preview=False)

        with self._catalog.read() as connection:
            image_ids = images.list_ids_without_prediction(connection, context.read_collection())
        return self._update_images(context, image_ids, build_request, progress_start)

    def _update_images(
        self,
        context: JobContext,
        image_ids: Sequence[int],
        build_request: Callable[[Collection], ExtractionRequest],
        progress_start: float,
    ) -> str | None:
        processed_count = failed_count = 0
        last_error = None
        for batch in batched(image_ids, _IMAGES_PER_PROCESS * self._job_pool.size, strict=False):
            errors = self._update_batch(context, batch, build_request(context.read_collection()))
            last_error = errors[-1] if errors else last_error
            processed_count += len(batch)
            failed_count += len(errors)
            fraction = processed_count / len(image_ids)
            progress = JobProgress(
                total=len(image_ids),
                succeeded=processed_count - failed_count,
                failed=failed_count,
                progress=progress_start + (1 - progress_start) * fraction,
                detail=last_error or "",
            )
            context.report_progress(progress)
        return last_error

    def _update_batch(
        self, context: JobContext, image_ids: Sequence[int], request: ExtractionRequest
    ) -> list[str]:
        with self._catalog.read() as connection:
            rows = images.get_image_rows(connection, image_ids)
        results = list(self._job_pool.map_concurrently(partial(self._extract_image, request), rows))
        errors = []
        with context.open_writer() as writer:
            current_rows = {
                row.id: row for row in images.get_image_rows(writer.connection, image_ids)
            }
            for row, result in zip(rows, results, strict=True):
                if row.id not in current_rows or current_rows[row.id].sha256 != row.sha256:
                    continue  # Deleted, or replaced by a write that extracted everything.
                if isinstance(result, ExtractionResult):
                    writer.add_missing_features(current_rows[row.id], result)
                elif isinstance(result, UnavailableError) or to_client_error(result) is None:
                    raise result
                else:
                    errors.append(f"{row.key}: {result}")
        return errors

    def _extract_image(self, request: ExtractionRequest, image: ImageRow) -> ExtractionResult:
        if request.configs:
            with self._catalog.read() as connection:
                stored_ids = stored_descriptors.get_descriptor_ids(connection, image.id)
            missing = [
                config for config in request.configs if config.descriptor_id not in stored_ids
            ]
            request = copy.replace(request, configs=tuple(missing))
        with self._original_reader.open_original(image) as path:
            return self._job_pool.run_function(extract_features, path, request)
