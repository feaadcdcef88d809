"""A PostgreSQL connection that detects an unresponsive server. Requires the cluster extra."""

import time
from typing import Any, Self

import psycopg
from psycopg.abc import PQGen

from indexer.errors import InvalidRequestError

_PROBE_INTERVAL_SECONDS = 5
# The URL can override these. The last four make the kernel close a partitioned connection.
_DEFAULT_PARAMETERS: dict[str, Any] = {
    "application_name": "pictrace",
    "client_encoding": "UTF8",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 4,
    "tcp_user_timeout": 30_000,
}


class MonitoredConnection(psycopg.Connection[Any]):
    """Probes the server with a second connection while a statement produces no response.

    A timeout cannot distinguish a slow statement from a hung server. Here a statement has no time
    limit as long as the server responds to new connections.
    """

    _parameters: dict[str, Any]

    @classmethod
    def open_connection(cls, parameters: dict[str, Any]) -> Self:
        parameters = _DEFAULT_PARAMETERS | parameters
        if "," in parameters.get("host", ""):
            # By default libpq takes the first host that responds, even a read-only standby.
            parameters.setdefault("target_session_attrs", "read-write")
        connection = cls.connect(**parameters)
        encoding = connection.info.parameter_status("server_encoding")
        if encoding != "UTF8":
            connection.close()
            detail = f"The database's encoding is {encoding}. Create one with ENCODING 'UTF8'."
            raise InvalidRequestError("bad_setting", detail)
        # The probe must reach this connection's server, not the next one in a list of hosts.
        info = connection.info
        connection._parameters = parameters | {
            "host": info.host,
            "hostaddr": info.hostaddr,
            "port": info.port,
        }
        return connection

    def wait[T](self, gen: PQGen[T], *args: Any, **options: Any) -> T:
        return super().wait(self._monitor_operation(gen), *args, **options)

    def _monitor_operation[T](self, operation: PQGen[T]) -> PQGen[T]:
        last_response_time = time.monotonic()
        try:
            awaited_events = next(operation)
            while True:
                ready_events = yield awaited_events
                if ready_events:
                    last_response_time = time.monotonic()
                elif time.monotonic() - last_response_time > _PROBE_INTERVAL_SECONDS:
                    self._probe_server()
                    last_response_time = time.monotonic()
                awaited_events = operation.send(ready_events)
        except StopIteration as stop:
            return stop.value

    def _probe_server(self) -> None:
        try:
            psycopg.connect(**self._parameters).close()
        except psycopg.errors.ConnectionTimeout:
            self.close()
            raise psycopg.OperationalError("the server has stopped responding") from None
        except psycopg.OperationalError:
            pass  # A rejected connection also shows that the server is responsive.
