"""The duplicates service: submits detection jobs, lists groups and records dismissals."""

import math
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from indexer.catalog import collections, dismissals, duplicates, images, jobs
from indexer.catalog.collections import Collection
from indexer.catalog.database import MAX_ID, Catalog, Connection
from indexer.catalog.dismissals import Dismissal
from indexer.catalog.jobs import Job
from indexer.catalog.verified_members import DuplicateLevel
from indexer.catalog.writer import open_writer
from indexer.duplicates.compatibility import require_comparable
from indexer.duplicates.group_updater import GroupUpdater
from indexer.duplicates.listing import (
    DuplicateGroup,
    GroupPage,
    InvalidCursorError,
    load_group_page,
    parse_cursor,
)
from indexer.duplicates.verification import GroupVerifier
from indexer.errors import InvalidRequestError, NotFoundError
from indexer.extraction.originals import OriginalReader
from indexer.runtime.process_pool import ProcessPool

MAX_GROUPS = 1000
MAX_DISMISSED_IMAGES = 100_000
DEFAULT_LEVEL: DuplicateLevel = "same_content"
VERIFICATION_TIMEOUT_SECONDS = 3.0
"""A listing starts no comparison after this time. The next listing or job continues."""

_DISMISSAL_ID_PATTERN = re.compile(r"[0-9a-f]{32}")


class _VerificationTimeoutError(Exception):
    pass


@dataclass(frozen=True, slots=True)
class DismissalPage:
    dismissals: list[Dismissal]
    next_cursor: str | None


class DuplicateService:
    """`against` names the collection to compare with, by default the collection itself."""

    def __init__(
        self,
        catalog: Catalog,
        query_pool: ProcessPool,
        original_reader: OriginalReader,
        on_job_queued: Callable[[], None],
    ) -> None:
        self._catalog = catalog
        self._verifier = GroupVerifier(catalog, query_pool, original_reader)
        self._on_job_queued = on_job_queued

    def submit_job(self, collection_name: str, against: str | None = None) -> Job:
        """Queue a job that finds duplicates of the images added since the previous job."""
        with open_writer(self._catalog, collection_name) as writer:
            other = collections.get_collection(writer.connection, against or collection_name)
            require_comparable(writer.collection, other)
            options = {"against": other.name, "against_id": other.id}
            job = jobs.create_job(
                writer.connection, writer.collection, "duplicates", options=options
            )
        self._on_job_queued()
        return job.to_job()

    def list_groups(
        self,
        collection_name: str,
        against: str | None = None,
        *,
        level: DuplicateLevel = DEFAULT_LEVEL,
        cursor: str | None = None,
        limit: int = 50,
    ) -> GroupPage:
        """List verified groups. Changed ones are verified first, within a timeout."""
        after = parse_cursor(cursor)
        self._verify_groups(collection_name, against, VERIFICATION_TIMEOUT_SECONDS)
        with self._catalog.open_snapshot() as connection:
            collection = collections.get_collection(connection, collection_name)
            other = collections.get_collection(connection, against or collection_name)
            return load_group_page(connection, collection, other, level, after, limit)

    def iterate_groups(
        self,
        collection_name: str,
        against: str | None = None,
        level: DuplicateLevel = DEFAULT_LEVEL,
    ) -> Iterator[DuplicateGroup]:
        """Yield every group, after verifying the changed ones without a timeout."""
        self._verify_groups(collection_name, against, math.inf)
        cursor = None
        while True:
            page = self.list_groups(
                collection_name, against, level=level, cursor=cursor, limit=MAX_GROUPS
            )
            yield from page.groups
            if (cursor := page.next_cursor) is None:
                return

    def dismiss_images(
        self, collection_name: str, image_ids: Sequence[int], *, within: str | None = None
    ) -> None:
        """Record that no two of the images are duplicates, and split their groups.

        Some of the images may belong to other collections, unless `within` is given.
        """
        dismissed_ids = set(image_ids)
        if not 2 <= len(dismissed_ids) <= MAX_DISMISSED_IMAGES:
            detail = (
                f"image_ids must contain from 2 to {MAX_DISMISSED_IMAGES:,} distinct ids, "
                f"got {len(dismissed_ids):,}."
            )
            raise InvalidRequestError("bad_image_ids", detail)
        with open_writer(self._catalog, collection_name) as writer:
            connection = writer.connection
            collection_ids = _resolve_collection_ids(
                connection, writer.collection, dismissed_ids, is_restricted=within is not None
            )
            dismissals.insert_dismissal(connection, dismissed_ids)
            for comparison_id in duplicates.list_comparisons(connection, collection_ids):
                GroupUpdater(connection, comparison_id).apply_dismissal(dismissed_ids)

    def list_dismissals(
        self,
        collection_name: str,
        *,
        cursor: str | None = None,
        limit: int = 100,
        within: str | None = None,
    ) -> DismissalPage:
        """With `within`, dismissals that involve another collection are omitted."""
        if cursor is not None and not _DISMISSAL_ID_PATTERN.fullmatch(cursor):
            raise InvalidCursorError(cursor)
        with self._catalog.open_snapshot() as connection:
            collection = collections.get_collection(connection, collection_name)
            rows = dismissals.list_dismissals(
                connection,
                collection.id,
                is_restricted=within is not None,
                after=cursor or "",
                limit=limit + 1,
            )
        return DismissalPage(rows[:limit], rows[limit - 1].id if len(rows) > limit else None)

    def undo_dismissals(
        self,
        collection_name: str,
        *,
        dismissal_id: str | None = None,
        image_ids: Sequence[int] = (),
        within: str | None = None,
    ) -> int:
        """Delete the dismissals that have `dismissal_id` and contain all of `image_ids`.

        Without either, all of the collection's are deleted. Returns their number.
        """
        with open_writer(self._catalog, collection_name) as writer:
            connection = writer.connection
            selected = [
                dismissal
                for dismissal in dismissals.list_dismissals(
                    connection, writer.collection.id, is_restricted=within is not None
                )
                if dismissal_id in (None, dismissal.id) and set(image_ids) <= {*dismissal.image_ids}
            ]
            if not selected and (dismissal_id is not None or image_ids):
                subject = f"of images {image_ids[:10]}" if image_ids else f"{dismissal_id!r:.80}"
                detail = f"There is no dismissal {subject} in collection {collection_name!r}."
                raise NotFoundError("no_such_dismissal", detail)
            dismissals.delete_dismissals(connection, [dismissal.id for dismissal in selected])
            dismissed_ids = {*dismissal.image_ids for dismissal in selected}
            rows = images.get_image_rows(connection, list(dismissed_ids))
            collection_ids = {row.collection_id for row in rows}
            for comparison_id in duplicates.list_comparisons(connection, collection_ids):
                GroupUpdater(connection, comparison_id).undo_dismissal(dismissed_ids)
        return len(selected)

    def _verify_groups(self, collection_name: str, against: str | None, timeout: float) -> None:
        with self._catalog.open_snapshot() as connection:
            collection = collections.get_collection(connection, collection_name)
            other = collections.get_collection(connection, against or collection_name)
            comparison_id = duplicates.find_comparison(connection, collection.id, other.id)
        deadline = time.monotonic() + timeout

        def check_deadline() -> None:
            if time.monotonic() >= deadline:
                raise _VerificationTimeoutError

        if comparison_id is not None:
            with suppress(_VerificationTimeoutError):
                self._verifier.verify_groups(collection, comparison_id, check_deadline)


def _resolve_collection_ids(
    connection: Connection, collection: Collection, image_ids: set[int], *, is_restricted: bool
) -> set[int]:
    """Return the ids of the images' collections, or raise if an image is not visible.

    Other collections are visible if not `is_restricted` and one of the images is in `collection`.
    """
    valid_ids = [image_id for image_id in image_ids if 0 < image_id <= MAX_ID]
    rows = images.get_image_rows(connection, valid_ids)
    own_rows = [row for row in rows if row.collection_id == collection.id]
    visible_rows = own_rows if is_restricted or not own_rows else rows
    if missing_ids := image_ids - {row.id for row in visible_rows}:
        detail = f"There is no image {min(missing_ids)} in collection {collection.name!r}."
        raise NotFoundError("no_such_image", detail)
    return {row.collection_id for row in visible_rows}
