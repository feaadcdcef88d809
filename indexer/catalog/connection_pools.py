"""Creation of the SQLAlchemy engine, and its connection pool, for each database."""

import re
import sqlite3
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from sqlalchemy import URL, Engine, create_engine, event, exc, make_url

from indexer.errors import InvalidRequestError, UnavailableError
lazy from indexer.catalog.postgres import MonitoredConnection

_MIN_SQLITE_VERSION = (3, 35)  # For RETURNING and DROP COLUMN.
_POSTGRES_URL = re.compile(
    r"(?P<prefix>postgres(?:ql)?://(?:[^:/?]*(?::[^@]*)?@)?)(?P<hosts>[^/?]*)(?P<suffix>.*)",
    re.DOTALL,
)
_POSTGRES_HOST = re.compile(r"(?:\[(?P<ipv6>[^]]+)\]|(?P<name>[^:]*))(?::(?P<port>\d*))?")
_SQLITE_PRAGMAS = (
    "journal_mode=WAL",
    "synchronous=FULL",
    "fullfsync=ON",  # On macOS, fsync leaves the data in the drive's cache.
    "foreign_keys=ON",
    "secure_delete=FAST",
    f"journal_size_limit={16 << 20}",
)


def create_sqlite_engine(path: Path, busy_timeout_seconds: float) -> Engine:
    if sqlite3.sqlite_version_info < _MIN_SQLITE_VERSION:
        detail = (
            f"This Python uses SQLite {sqlite3.sqlite_version}, but Pictrace requires "
            f"{'.'.join(map(str, _MIN_SQLITE_VERSION))} or later. Upgrade SQLite or Python, or "
            "set PICTRACE_DATABASE_URL to use PostgreSQL."
        )
        raise UnavailableError("catalog_unavailable", detail)
    engine = _create_autocommit_engine(
        URL.create("sqlite", database=str(path)),
        pool_size=16,
        max_overflow=-1,
        connect_args={"timeout": busy_timeout_seconds},
    )

    @event.listens_for(engine, "connect")
    def set_pragmas(connection: sqlite3.Connection, _record: object) -> None:
        for pragma in _SQLITE_PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


def create_postgres_engine(database_url: str) -> Engine:
    url = _parse_postgres_url(database_url)
    try:
        open_connection = MonitoredConnection.open_connection  # Resolves the lazy import.
    except ImportError:
        detail = "PICTRACE_DATABASE_URL needs the cluster extra: pip install 'pictrace[cluster]'."
        raise InvalidRequestError("missing_extra", detail) from None
    engine = _create_autocommit_engine(url, pool_size=8, max_overflow=16, pool_pre_ping=True)

    @event.listens_for(engine, "do_connect")
    def connect_to_server(
        _dialect: object, _record: object, _args: object, parameters: dict[str, Any]
    ) -> MonitoredConnection:
        return open_connection(parameters)

    return engine


def _parse_postgres_url(database_url: str) -> URL:
    # The message omits the value, which can contain a password.
    detail = "PICTRACE_DATABASE_URL must have the form postgresql://USER:PASSWORD@HOST:PORT/NAME."
    if not (parts := _POSTGRES_URL.fullmatch(database_url)):
        raise InvalidRequestError("bad_setting", detail)
    try:
        if "," in parts["hosts"]:
            # SQLAlchemy accepts libpq's list of hosts only in the query string.
            url = make_url(parts["prefix"] + parts["suffix"])
            hosts, ports = zip(*map(_parse_host, parts["hosts"].split(",")), strict=True)
            url = url.update_query_dict({"host": ",".join(hosts), "port": ",".join(ports)})
        else:
            url = make_url(database_url)
    except exc.ArgumentError, ValueError:
        raise InvalidRequestError("bad_setting", detail) from None
    return url.set(drivername="postgresql+psycopg")


def _parse_host(text: str) -> tuple[str, str]:
    """Return the host and the port. The port is empty if `text` has none."""
    if not (parts := _POSTGRES_HOST.fullmatch(text)):
        raise ValueError("expected HOST, HOST:PORT or [ADDRESS]:PORT")
    return unquote(parts["ipv6"] or parts["name"]), parts["port"] or ""


def _create_autocommit_engine(url: URL, **options: Any) -> Engine:
    # `Catalog` sends BEGIN explicitly, so that a single read costs one round trip.
    return create_engine(
        url, isolation_level="AUTOCOMMIT", hide_parameters=True, pool_use_lifo=True, **options
    )
