"""Translation of database driver errors into client errors."""

from sqlalchemy import exc

from indexer.errors import DiskFullError, UnavailableError

# Deadlock, lock timeout, and a foreign key to a row that a write to another collection has just
# deleted. None of them can occur on SQLite, which has a single writer.
_RETRYABLE_SQLSTATES = ("40P01", "55P03", "23503")
_READ_ONLY_SQLSTATE = "25006"
# Insufficient privilege, and no schema in search_path that exists and that the role may use.
_PRIVILEGE_SQLSTATES = ("42501", "3F000")


class CatalogBusyError(UnavailableError):
    def __init__(self, reason: str) -> None:
        super().__init__("catalog_busy", f"The catalog is busy: {reason}. Retry the request.")


class CatalogDamagedError(UnavailableError):
    def __init__(self, reason: str) -> None:
        detail = f"The database is damaged ({reason}). Keep a copy of it, and restore a backup."
        super().__init__("catalog_damaged", detail)


def translate_driver_error(error: exc.DBAPIError) -> UnavailableError | None:
    """Return None if `error` indicates a bug in the statement rather than an outage."""
    reason = str(error.orig).partition("\n")[0]
    sqlstate = getattr(error.orig, "sqlstate", None)
    sqlite_error_name = getattr(error.orig, "sqlite_errorname", "")
    if "disk is full" in reason or "No space left" in reason:
        return DiskFullError()
    if sqlite_error_name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return CatalogDamagedError(reason)
    if sqlstate in _PRIVILEGE_SQLSTATES:
        detail = (
            f"PostgreSQL refused the operation: {reason}. The role in PICTRACE_DATABASE_URL must "
            "own Pictrace's tables, and needs the USAGE and CREATE privileges on the first schema "
            "in its search_path: GRANT USAGE, CREATE ON SCHEMA public TO ROLE_NAME."
        )
        return UnavailableError("catalog_unavailable", detail)
    if sqlstate in _RETRYABLE_SQLSTATES:
        return CatalogBusyError(f"the write conflicted with another (SQLSTATE {sqlstate})")
    if (
        isinstance(error, exc.OperationalError | exc.InterfaceError)
        or error.connection_invalidated
        or sqlstate == _READ_ONLY_SQLSTATE
    ):
        return UnavailableError("catalog_unavailable", f"The database is unavailable: {reason}")
    return None
