"""uvicorn's HTTP protocol, with limits on the request head and errors in the API's format."""

import asyncio
from typing import Any, override

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from app.api.limits import READ_TIMEOUT_SECONDS
from app.api.problems import create_problem

MAX_HEAD_BYTES = 4 << 20
"""The limit on the URL and headers. It allows a filter with 10,000 percent-encoded keys."""
_LINGER_SECONDS = 5


class HttpProtocol(HttpToolsProtocol):
    """Without it, a head has no size limit and no timeout, but a URL is limited to 64 KiB."""

    _head_timer: asyncio.TimerHandle | None = None
    _head_bytes = 0
    _is_rejected = False

    @override
    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._start_head_timer()

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_head_timer()
        super().connection_lost(exc)

    @override
    def data_received(self, data: bytes | memoryview) -> None:
        if self._is_rejected:
            return
        had_partial_head = self._head_timer is not None
        super().data_received(data)
        # The chunk in which a head starts is not counted: it may hold the previous request's body.
        if had_partial_head and self._head_timer is not None:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                detail = (
                    f"The URL and headers exceed {MAX_HEAD_BYTES:,} bytes. "
                    "Split a long filter over several requests."
                )
                self._reject_request(431 if self.headers else 414, "head_too_large", detail)

    @override
    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._start_head_timer()

    @override
    def on_headers_complete(self) -> None:
        self._cancel_head_timer()
        # httptools stores a URL's offsets in 16 bits, so it is given only the part before "?".
        self.url, _, query = self.url.partition(b"#")[0].partition(b"?")
        super().on_headers_complete()
        self.scope["query_string"] = query  # The request's task has not started yet.

    @override
    def send_400_response(self, msg: str) -> None:
        detail = (
            "The request is not valid HTTP/1.1. Use http://, not https://, send one Host header, "
            "and percent-encode the URL."
        )
        self._reject_request(400, "bad_request", detail)

    def _start_head_timer(self) -> None:
        self._cancel_head_timer()
        self._head_bytes = 0
        self._head_timer = self.loop.call_later(READ_TIMEOUT_SECONDS, self._handle_head_timeout)

    def _cancel_head_timer(self) -> None:
        if self._head_timer is not None:
            self._head_timer.cancel()
            self._head_timer = None

    def _handle_head_timeout(self) -> None:
        if self.cycle is not None and not self.cycle.response_complete:
            self._start_head_timer()  # Reading is paused while a pipelined request waits.
        elif self.scope is None:
            self.transport.close()  # The client has sent nothing.
        else:
            detail = f"The headers were incomplete after {READ_TIMEOUT_SECONDS} s."
            self._reject_request(408, "upload_stalled", detail)

    def _reject_request(self, status: int, code: str, detail: str) -> None:
        self._cancel_head_timer()
        self._is_rejected = True
        response = create_problem(status, code, detail, {"Connection": "close"})
        header_lines = b"".join(b"%s: %s\r\n" % header for header in response.raw_headers)
        self.transport.write(STATUS_LINE[status] + header_lines + b"\r\n" + response.body)
        if self.cycle is not None and not self.cycle.response_complete:
            self.transport.close()  # This also ends the request in progress.
        else:
            # Closing with unread input resets the connection, which discards the response.
            self.transport.write_eof()
            self.loop.call_later(_LINGER_SECONDS, self.transport.close)
