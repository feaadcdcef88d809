"""The duplicates job: queries with each new image, stores its links, and verifies the groups."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched

from descriptors.keypoints import Keypoints
from indexer.catalog import collections, duplicates, jobs
from indexer.catalog.collections import Collection
from indexer.catalog.database import Catalog, Connection
from indexer.catalog.duplicates import ImageContent
from indexer.catalog.jobs import JobProgress
from indexer.duplicates.compatibility import ReextractionPendingError, require_comparable
from indexer.duplicates.finder import CopySets, DuplicateFinder
from indexer.duplicates.group_updater import GroupUpdater
from indexer.duplicates.links import Link
from indexer.duplicates.verification import GroupVerifier
from indexer.errors import ConflictError
from indexer.extraction.originals import OriginalReader
from indexer.index.manager import IndexManager
from indexer.jobs.context import JobContext
from indexer.jobs.handler import JobHandler
from indexer.matching.keypoint_loader import load_keypoints
from indexer.matching.template_loader import TemplateLoader
from indexer.models import PageRef
from indexer.runtime.process_pool import ProcessPool

IMAGES_PER_THREAD = 64
"""Multiplied by the thread count, the number of images whose links are committed together."""


class DuplicatesJobHandler(JobHandler):
    kind = "duplicates"

    def __init__(
        self,
        catalog: Catalog,
        indexes: IndexManager,
        job_pool: ProcessPool,
        original_reader: OriginalReader,
    ) -> None:
        self._catalog = catalog
        self._indexes = indexes
        self._job_pool = job_pool
        self._verifier = GroupVerifier(catalog, job_pool, original_reader)

    def run_job(self, context: JobContext) -> None:
        ComparisonRun(self._catalog, self._indexes, self._job_pool, context).run_comparison(
            self._verifier
        )


@dataclass(frozen=True, slots=True)
class _PassInput:
    """Both collections in one catalog snapshot. Images added later are left to the next job."""

    contents: dict[int, ImageContent]
    finders: dict[int, DuplicateFinder]
    """For each image that is not compared yet, the finder for the opposite collection."""
    own_ids: set[int]
    """The images of the job's collection. Only they are counted in the job's totals, because an
    access key that can read the job may have no access to the other collection."""


class ComparisonRun:
    """The state of one attempt at a duplicates job."""

    def __init__(
        self, catalog: Catalog, indexes: IndexManager, job_pool: ProcessPool, context: JobContext
    ) -> None:
        self._catalog = catalog
        self._indexes = indexes
        self._job_pool = job_pool
        self._context = context
        self._config = context.read_collection().settings.keypoint_config
        self._succeeded_count = context.job.succeeded
        self._progress_lock = threading.Lock()

    def run_comparison(self, verifier: GroupVerifier) -> None:
        with self._context.open_writer() as writer:
            collection, against = self._get_comparable_collections(writer.connection)
            comparison_id = duplicates.get_or_create_comparison(
                writer.connection, collection.id, against.id
            )

        is_complete = False
        while not is_complete:
            is_complete = self._compare_new_images(comparison_id)

        has_pending_crops = True
        while has_pending_crops:
            with self._context.open_writer() as writer:
                self._get_comparable_collections(writer.connection)
                updater = GroupUpdater(writer.connection, comparison_id)
                has_pending_crops = updater.apply_pending_crops()

        verifier.verify_groups(
            collection, comparison_id, self._check_cancellation, include_unreadable=True
        )

    def _get_comparable_collections(self, connection: Connection) -> tuple[Collection, Collection]:
        """Return both collections. Raises if one was deleted or its keypoint settings changed."""
        job = self._context.job
        collection = collections.get_collection(connection, job.collection)
        against = collections.find_collection(connection, job.options["against"])
        if against is None or against.id != job.options["against_id"]:
            raise ConflictError("against_deleted", "The `against` collection has been deleted.")
        require_comparable(collection, against)
        if collection.settings.keypoint_config != self._config:
            raise ReextractionPendingError
        return collection, against

    def _compare_new_images(self, comparison_id: int) -> bool:
        """Run one pass. Returns False if an image changed during it, which requires another."""
        pass_input = self._load_pass_input(comparison_id)
        new_ids = list(pass_input.finders)

        def find_links(image_id: int) -> list[Link]:
            return pass_input.finders[image_id].find_links(image_id, pass_input.contents[image_id])

        own_count = len(pass_input.own_ids.intersection(new_ids))
        self._report_progress(JobProgress(total=self._succeeded_count + own_count))
        queried_count = self._succeeded_count
        final_count = queried_count + len(new_ids)
        is_complete = True
        for batch in batched(new_ids, IMAGES_PER_THREAD * self._job_pool.size, strict=False):
            links_by_image: dict[int, list[Link]] = {}
            results = self._job_pool.map_concurrently(find_links, batch)
            for image_id, result in zip(batch, results, strict=True):
                if isinstance(result, Exception):
                    raise result
                links_by_image[image_id] = result
                queried_count += 1
                self._report_progress(JobProgress(progress=queried_count / final_count))
            is_complete &= self._commit_links(comparison_id, pass_input, links_by_image)
        return is_complete

    def _load_pass_input(self, comparison_id: int) -> _PassInput:
        with self._catalog.open_snapshot() as connection:
            collection, against = self._get_comparable_collections(connection)
            # This has one entry if a collection is compared with itself.
            opposite_by_id = {collection.id: against, against.id: collection}
            contents = {
                collection_id: duplicates.list_image_contents(connection, collection_id)
                for collection_id in opposite_by_id
            }
            compared_ids = duplicates.list_compared_ids(connection, comparison_id)
            stored_copy_sets = duplicates.list_copy_sets(connection, comparison_id)

        copy_sets = CopySets(stored_copy_sets)
        loader = TemplateLoader(self._catalog, self._job_pool)
        templates = [
            template
            for collection_id in opposite_by_id
            for template in loader.load_templates(collection_id, self._config)
        ]
        finders: dict[int, DuplicateFinder] = {}
        for collection_id, opposite in opposite_by_id.items():
            if new_ids := sorted(contents[collection_id].keys() - compared_ids):
                index = self._indexes.get_keypoint_index(opposite, self._config)
                finder = DuplicateFinder(
                    contents[opposite.id], index, self._load_keypoints, copy_sets, templates
                )
                finders |= dict.fromkeys(new_ids, finder)
        own_contents = contents[collection.id]
        return _PassInput(own_contents | contents[against.id], finders, set(own_contents))

    def _commit_links(
        self, comparison_id: int, pass_input: _PassInput, links_by_image: dict[int, list[Link]]
    ) -> bool:
        """Returns False if it skipped an image because it or a linked image has changed."""
        involved_ids = {
            image_id: {image_id, *(link.candidate_id for link in links)}
            for image_id, links in links_by_image.items()
        }
        with self._context.open_writer() as writer:
            connection = writer.connection
            self._get_comparable_collections(connection)
            updater = GroupUpdater(connection, comparison_id)
            hashes = duplicates.lock_image_hashes(connection, set().union(*involved_ids.values()))
            unchanged_ids = {
                image_id
                for image_id, sha256 in hashes.items()
                if sha256 == pass_input.contents[image_id].sha256
            }
            valid_ids = [image_id for image_id, ids in involved_ids.items() if ids <= unchanged_ids]
            duplicates.mark_compared(connection, comparison_id, valid_ids)
            updater.add_links([*links_by_image[image_id] for image_id in valid_ids])
            self._succeeded_count += len(pass_input.own_ids.intersection(valid_ids))
            progress = JobProgress(succeeded=self._succeeded_count)
            jobs.update_progress(connection, self._context.job.id, progress)
        return len(valid_ids) == len(links_by_image)

    def _load_keypoints(self, refs: Sequence[PageRef]) -> dict[PageRef, Keypoints]:
        # An image with thousands of copies would otherwise delay a cancellation.
        self._check_cancellation()
        return load_keypoints(self._catalog, self._config, refs)

    def _check_cancellation(self) -> None:
        self._report_progress(JobProgress())

    def _report_progress(self, progress: JobProgress) -> None:
        with self._progress_lock:
            self._context.report_progress(progress)
