"""Ends the requests that are unfinished when the shutdown timeout expires."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import override

import anyio
import uvicorn

from indexer.engine import Engine
from indexer.errors import ShuttingDownError

SHUTDOWN_TIMEOUT_SECONDS = 5


class PendingReads:
    """The requests that are waiting for more of their body."""

    def __init__(self) -> None:
        self._scopes: set[anyio.CancelScope] = set()
        self._is_aborted = False

    @contextmanager
    def track_read(self) -> Iterator[None]:
        if self._is_aborted:
            raise ShuttingDownError
        with anyio.CancelScope() as scope:
            self._scopes.add(scope)
            try:
                yield
            finally:
                self._scopes.remove(scope)
        if scope.cancelled_caught:
            raise ShuttingDownError

    def abort_reads(self) -> None:
        self._is_aborted = True
        for scope in self._scopes:
            scope.cancel()


class DrainingServer(uvicorn.Server):
    """uvicorn cancels tasks, which cannot interrupt a thread that awaits a client or a decoder."""

    def __init__(self, config: uvicorn.Config, engine: Engine, pending_reads: PendingReads) -> None:
        super().__init__(config)
        self._engine = engine
        self._pending_reads = pending_reads

    @override
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().call_later(SHUTDOWN_TIMEOUT_SECONDS, self._abort_requests)
        await super().shutdown(sockets)

    def _abort_requests(self) -> None:
        self._pending_reads.abort_reads()
        self._engine.query_pool.close()
        self._engine.upload_pool.close()
