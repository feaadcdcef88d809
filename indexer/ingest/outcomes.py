"""Converts write results and errors to the outcomes that job items report."""

import logging

from indexer.catalog.job_items import Outcome
from indexer.catalog.writer import WriteEffect, WriteResult
from indexer.errors import to_client_error

logger = logging.getLogger(__name__)

_SKIP_DETAILS: dict[WriteEffect, str] = {
    "unchanged": "The image is already stored with the same content and fields.",
    "superseded": "A later request has already written this image.",
    "deleted_since": "The image was deleted from the collection, and is not added again.",
}


def convert_write_result(result: WriteResult) -> Outcome:
    if skip_detail := _SKIP_DETAILS.get(result.effect):
        return Outcome("skipped", result.effect, skip_detail, result.image_id)
    return Outcome("succeeded", result.effect, None, result.image_id)


def convert_error(error: Exception, file: str) -> Outcome:
    if client_error := to_client_error(error):
        return Outcome("failed", client_error.code, client_error.detail)
    if isinstance(error, OSError):
        return Outcome("failed", "unreadable", f"The file cannot be read: {error.strerror}.")
    logger.error("extraction of %r failed", file, exc_info=error)
    return Outcome("failed", "internal_error", "Internal error. See the server log.")
