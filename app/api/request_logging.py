"""The outermost middleware: request ids, logging, request metrics and unhandled errors."""

import asyncio
import logging
import re
import time
import uuid
from http import HTTPMethod
from urllib.parse import quote

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api import problems
from app.api.metrics import Metrics
from app.logs import request_id
from indexer.errors import ShuttingDownError

logger = logging.getLogger("pictrace.requests")

_SECURITY_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
]
_CLIENT_CLOSED_STATUS = 499


class RequestLoggingMiddleware:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        client_id = Headers(scope=scope).get("x-request-id", "")
        current_id = (
            client_id if re.fullmatch(r"[A-Za-z0-9._-]{1,64}", client_id) else uuid.uuid4().hex[:16]
        )
        request_id.set(current_id)
        start_time, status = time.perf_counter(), None

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [
                    *message["headers"],
                    *_SECURITY_HEADERS,
                    (b"x-request-id", current_id.encode()),
                ]
            await send(message)

        try:
            await self._app(scope, receive, send_with_headers)
        except ClientDisconnect:
            pass
        except asyncio.CancelledError:
            # uvicorn cancels the requests that outlast its shutdown timeout. If this propagated,
            # uvicorn would log a traceback and respond with a plain-text 500.
            if status is None and (response := problems.convert_error(ShuttingDownError())):
                await response(scope, receive, send_with_headers)
        except Exception as error:
            if status is not None:
                raise
            if (response := problems.convert_error(error)) is None:
                logger.exception("unexpected error")
                detail = f"Internal error. See request {current_id} in the server log."
                response = problems.create_problem(500, "internal_error", detail)
            await response(scope, receive, send_with_headers)
        finally:
            self._record_request(
                scope, status or _CLIENT_CLOSED_STATUS, time.perf_counter() - start_time
            )
        return None

    def _record_request(self, scope: Scope, status: int, seconds: float) -> None:
        # Labels come from fixed sets, so that a client cannot raise their cardinality.
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.request_count.labels(method, route, status).inc()
        self._metrics.request_seconds.labels(method, route).observe(seconds)
        is_routine = method == "GET" and status < 400
        level = logging.DEBUG if is_routine else logging.INFO
        logger.log(level, "%s %s %d %.0f ms", method, quote(scope["path"]), status, 1000 * seconds)
