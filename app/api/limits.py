"""Enforces the limits on body size, read timeout and concurrent requests."""

import asyncio

from anyio import to_thread
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.admission import AdmissionControl
from app.api.problems import RequestTimeoutError
from app.api.shutdown import PendingReads
from indexer.errors import BatchTooLargeError, FileTooLargeError, TooLargeError
from indexer.ingest.manifests import MAX_MANIFEST_BYTES
from indexer.settings import Settings

READ_TIMEOUT_SECONDS = 60

_MAX_TEXT_BYTES = 1 << 20
_PART_HEADER_BYTES = 512
_IMAGE_COUNT_BY_ACTION = {
    "images": 1,
    "search": 1,
    "classify": 1,
    "preview": 1,
    "templates": 1,
    "compare": 2,
}


class LimitsMiddleware:
    """Starlette's own body limit responds in plain text, and does not name the limit."""

    def __init__(self, app: ASGIApp, settings: Settings, pending_reads: PendingReads) -> None:
        self._app = app
        self._settings = settings
        self._pending_reads = pending_reads
        self._admission = AdmissionControl(settings.max_requests)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith("/v1/"):
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        limit, size_error = self._get_body_limit(scope, headers)
        if int(headers.get("content-length", 0)) > limit:
            raise size_error
        size, is_complete = 0, False

        async def receive_with_limits() -> Message:
            nonlocal size, is_complete
            if is_complete:
                return await receive()  # Waits for the client to disconnect.
            try:
                with self._pending_reads.track_read():
                    async with asyncio.timeout(READ_TIMEOUT_SECONDS):
                        message = await receive()
            except TimeoutError:
                detail = f"No data was received for {READ_TIMEOUT_SECONDS} s. Retry the request."
                raise RequestTimeoutError("upload_stalled", detail) from None
            size += len(message.get("body", b""))
            is_complete = not message.get("more_body")
            if size > limit:
                raise size_error
            return message

        key = scope["state"]["key"]
        with self._admission.admit_request(key.id if key else None):
            # Each request adds a thread, so that health checks and key lookups always get one.
            thread_limiter = to_thread.current_default_thread_limiter()
            thread_limiter.total_tokens += 1
            try:
                return await self._app(scope, receive_with_limits, send)
            finally:
                thread_limiter.total_tokens -= 1

    def _get_body_limit(self, scope: Scope, headers: Headers) -> tuple[int, TooLargeError]:
        settings = self._settings
        action = scope["path"].rpartition("/")[2] if scope["method"] == "POST" else ""
        if headers.get("content-type", "").lower().startswith("multipart/"):
            if action == "batches":
                limit = settings.max_batch_bytes
                overhead = MAX_MANIFEST_BYTES + settings.max_batch_files * _PART_HEADER_BYTES
                return limit + min(limit, overhead) + _MAX_TEXT_BYTES, BatchTooLargeError(limit)
            if image_count := _IMAGE_COUNT_BY_ACTION.get(action):
                limit = settings.max_picture_bytes
                return image_count * limit + _MAX_TEXT_BYTES, FileTooLargeError(limit)
        detail = f"The body limit is {_MAX_TEXT_BYTES:,} bytes. Send images as multipart/form-data."
        return _MAX_TEXT_BYTES, TooLargeError("body_too_large", detail)
