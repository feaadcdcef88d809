"""Adds, lists and deletes templates: logos, frames and forms that are no evidence of a match."""

from typing import BinaryIO

from indexer.catalog import collections, duplicates, jobs, templates
from indexer.catalog.database import Catalog
from indexer.catalog.templates import Template
from indexer.catalog.validation import get_file_name, sanitize_text
from indexer.catalog.writer import Writer, open_writer
from indexer.errors import ConflictError, InvalidRequestError, NotFoundError
from indexer.extraction.templates import extract_template, render_template_png
from indexer.matching.templates import MIN_TEMPLATE_KEYPOINTS
from indexer.models import CollectionSettings
from indexer.runtime.process_pool import ProcessPool
from indexer.storage.uploads import UploadReceiver

MAX_TEMPLATES = 32
"""Every query is compared with each template."""
_MAX_NAME_LENGTH = 255


class TemplateService:
    def __init__(self, catalog: Catalog, receiver: UploadReceiver, pool: ProcessPool) -> None:
        self._catalog = catalog
        self._receiver = receiver
        self._pool = pool

    def add_template(self, collection_name: str, stream: BinaryIO, file_name: str) -> Template:
        """Register a template. A file that is already registered returns the existing one."""
        collections.validate_collection_name(collection_name)
        with self._receiver.receive_upload(stream) as upload:
            png = self._pool.run_function(render_template_png, upload.content)
        config = CollectionSettings().keypoint_config
        _, keypoints = self._pool.run_function(extract_template, png, config)
        if len(keypoints) < MIN_TEMPLATE_KEYPOINTS:
            detail = (
                f"The template has {len(keypoints)} keypoints, and locating it in a query requires "
                f"{MIN_TEMPLATE_KEYPOINTS}. Use a larger or sharper image of it."
            )
            raise InvalidRequestError("too_little_detail", detail)

        name = sanitize_text(get_file_name(file_name))[:_MAX_NAME_LENGTH]
        with open_writer(self._catalog, collection_name, create=True) as writer:
            connection, collection_id = writer.connection, writer.collection.id
            registered = templates.list_templates(connection, collection_id)
            for template in registered:
                if template.sha256 == upload.sha256:
                    return template
            if len(registered) >= MAX_TEMPLATES:
                detail = f"A collection has at most {MAX_TEMPLATES} templates. Delete one first."
                raise ConflictError("too_many_templates", detail)
            _discard_duplicate_groups(writer)
            return templates.insert_template(connection, collection_id, name, upload.sha256, png)

    def list_templates(self, collection_name: str) -> list[Template]:
        with self._catalog.read() as connection:
            collection = collections.get_collection(connection, collection_name)
            return templates.list_templates(connection, collection.id)

    def read_png(self, collection_name: str, template_id: int) -> bytes:
        with self._catalog.read() as connection:
            collection = collections.get_collection(connection, collection_name)
            png = templates.find_png(connection, collection.id, template_id)
        if png is None:
            raise _create_not_found_error(collection_name, template_id)
        return png

    def delete_templates(self, collection_name: str, template_id: int | None = None) -> int:
        """Delete one template, or all if `template_id` is None. Returns the number deleted."""
        with open_writer(self._catalog, collection_name) as writer:
            count = templates.delete_templates(writer.connection, writer.collection.id, template_id)
            if template_id is not None and not count:
                raise _create_not_found_error(collection_name, template_id)
            if count:
                _discard_duplicate_groups(writer)
        return count


def _discard_duplicate_groups(writer: Writer) -> None:
    """They were found with other templates. The next duplicates job compares every image."""
    collection_id = writer.collection.id
    for job in jobs.list_unfinished_jobs(writer.connection, kind="duplicates"):
        if job.state == "running" and collection_id in (
            job.collection_id,
            job.options["against_id"],
        ):
            detail = "A duplicates job is using this collection. Wait for it, or cancel it."
            raise ConflictError("job_running", detail)
    duplicates.delete_comparisons(writer.connection, collection_id)


def _create_not_found_error(collection_name: str, template_id: int) -> NotFoundError:
    detail = f"There is no template {template_id} in the collection {collection_name!r}."
    return NotFoundError("no_such_template", detail)
