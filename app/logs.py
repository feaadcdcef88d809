"""Logging to standard error, with the request id on each line."""

import logging
from contextvars import ContextVar

request_id: ContextVar[str] = ContextVar("request_id", default="-")


def configure_logging(level: str) -> None:
    def add_request_id(record: logging.LogRecord) -> bool:
        record.request = request_id.get()
        return True

    handler = logging.StreamHandler()
    handler.addFilter(add_request_id)
    logging.basicConfig(
        format="%(asctime)s %(levelname)s [%(request)s] %(message)s", handlers=[handler]
    )
    # Libraries stay at the warning level, because their debug output can contain user data.
    for logger_name in ("pictrace", "app", "indexer"):
        logging.getLogger(logger_name).setLevel(level.upper())
