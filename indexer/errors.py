"""Errors reported to clients. Each has a stable `code`, and a `detail` with cause and remedy."""

import errno

lazy from descriptors.decoding import ImageError, ImageTooLargeError, UnsupportedFormatError
lazy from descriptors.embeddings import ModelUnavailableError


class PictraceError(Exception):
    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail

    def __reduce__(self) -> tuple[object, ...]:
        # Errors are pickled by pool processes. The default would call a subclass's constructor
        # with `args`, which need not match its parameters.
        return type(self).__new__, (type(self), *self.args), self.__dict__


class InvalidRequestError(PictraceError):
    """The request is malformed, or has an invalid value."""


class TooLargeError(PictraceError):
    """The input exceeds a documented limit."""


class UnsupportedMediaError(PictraceError):
    """The file is not in a supported image format."""


class NotFoundError(PictraceError):
    """The requested resource does not exist."""


class ConflictError(PictraceError):
    """The request is valid, but conflicts with the current state of the store."""


class UnavailableError(PictraceError):
    """A temporary failure. The same request can succeed later."""


class FileTooLargeError(TooLargeError):
    def __init__(self, max_bytes: int) -> None:
        detail = (
            f"The file exceeds the limit of {max_bytes:,} bytes. Reduce its size, or raise "
            "PICTRACE_MAX_PICTURE_BYTES."
        )
        super().__init__("file_too_large", detail)


class BatchTooLargeError(TooLargeError):
    def __init__(self, max_bytes: int) -> None:
        detail = (
            f"The batch exceeds the limit of {max_bytes:,} uncompressed bytes. Split it, or raise "
            "PICTRACE_MAX_BATCH_BYTES."
        )
        super().__init__("batch_too_large", detail)


class DiskFullError(UnavailableError):
    def __init__(self) -> None:
        detail = "The disk is full. Stored data is intact. Free disk space, and jobs will resume."
        super().__init__("disk_full", detail)


class ShuttingDownError(UnavailableError):
    def __init__(self) -> None:
        detail = "The service is shutting down. Retry the request after it restarts."
        super().__init__("shutting_down", detail)


class StaleExtractionError(Exception):
    """The collection's descriptors or classifier changed after extraction.

    The image was not written. The caller must extract its features again.
    """


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def to_client_error(error: BaseException) -> PictraceError | None:
    """Convert an error from any layer to a client error. Return None for an internal error."""
    if is_disk_full(error):
        return DiskFullError()
    match error:
        case PictraceError():
            return error
        case MemoryError():
            return TooLargeError(
                "out_of_memory", "The input requires more memory than is available."
            )
        case UnsupportedFormatError():
            return UnsupportedMediaError(error.code, str(error))
        case ImageTooLargeError():
            return TooLargeError(error.code, str(error))
        case ImageError():
            return InvalidRequestError(error.code, str(error))
        case ModelUnavailableError():
            return ConflictError("model_unavailable", str(error))
    return None
