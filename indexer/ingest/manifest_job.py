"""The handler of `edit` jobs, which apply a manifest sent without files to stored images."""

from indexer.catalog import images, job_items, tombstones
from indexer.catalog.edits import Edit
from indexer.catalog.job_items import ItemRow, Outcome
from indexer.catalog.jobs import JobRow
from indexer.catalog.writer import Writer, WriteResult
from indexer.errors import InvalidRequestError
from indexer.ingest.image_finder import ImageFinder
from indexer.ingest.outcomes import convert_write_result
from indexer.jobs.context import JobContext
from indexer.jobs.handler import JobHandler

_ROW_BATCH_SIZE = 200


class ManifestJobHandler(JobHandler):
    kind = "edit"

    def on_retry(self, writer: Writer, job: JobRow) -> bool:
        return job_items.requeue_edit_items(writer.connection, job.id) > 0

    def run_job(self, context: JobContext) -> None:
        job = context.job
        finder = ImageFinder()
        edited_ids: set[int] = set()
        while True:
            with context.open_writer() as writer:
                items = job_items.list_available_items(writer.connection, job.id, _ROW_BATCH_SIZE)
                results = [
                    (item, _apply_item(writer, job, item, finder, edited_ids)) for item in items
                ]
                if job_items.complete_items(writer.connection, job.id, results) == 0:
                    return


def _apply_item(
    writer: Writer, job: JobRow, item: ItemRow, finder: ImageFinder, edited_ids: set[int]
) -> Outcome:
    image_ids = finder.find_image_ids(writer.connection, writer.collection.id, item)
    if not image_ids:
        detail = f"No stored image has the key or path {item.key or item.file!r}."
        return Outcome("failed", "no_such_image", detail)
    if len(image_ids) > 1:
        detail = f"Several images match {item.file!r}. Specify one in a `key` column."
        return Outcome("failed", "ambiguous_file", detail)
    (image_id,) = image_ids
    if image_id in edited_ids:
        detail = "An earlier row matched the same image. Keep one row, and send it again."
        return Outcome("failed", "ambiguous_file", detail, image_id)
    edited_ids.add(image_id)
    key = images.get_keys(writer.connection, image_ids)[image_id]
    if tombstones.is_deleted_after(writer.connection, writer.collection.id, key, job.version):
        return convert_write_result(WriteResult("deleted_since", None))
    edit = item.to_edit()
    if edit == Edit():
        detail = (
            "The row has no edited cell. To restore its exported values over later changes, clear "
            "its baseline."
        )
        return Outcome("skipped", "unchanged", detail, image_id)
    try:
        superseded_count = writer.edit_images(image_ids, edit, request_version=job.version)
    except InvalidRequestError as error:
        return Outcome("failed", error.code, error.detail, image_id)
    return convert_write_result(
        WriteResult("superseded" if superseded_count else "edited", image_id)
    )
