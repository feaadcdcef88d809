"""Converts errors to `application/problem+json` (RFC 9457)."""

import json
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from indexer.errors import (
    ConflictError,
    InvalidRequestError,
    NotFoundError,
    PictraceError,
    TooLargeError,
    UnavailableError,
    UnsupportedMediaError,
    to_client_error,
)

MEDIA_TYPE = "application/problem+json"
_RETRY_AFTER_SECONDS = 2
_MAX_LISTED_ERRORS = 5


class UnauthorizedError(PictraceError):
    pass


class ForbiddenError(PictraceError):
    pass


class RequestTimeoutError(PictraceError):
    pass


_STATUS_BY_ERROR_TYPE = (
    (UnauthorizedError, 401),
    (ForbiddenError, 403),
    (NotFoundError, 404),
    (RequestTimeoutError, 408),
    (ConflictError, 409),
    (TooLargeError, 413),
    (UnsupportedMediaError, 415),
    (InvalidRequestError, 422),
    (UnavailableError, 503),
)
_HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": "Bearer"},
    503: {"Retry-After": str(_RETRY_AFTER_SECONDS)},
}


class Problem(BaseModel):
    title: str
    status: int
    code: str = Field(description="Stable, for programs.", examples=["not_a_picture"])
    detail: str = Field(description="The cause and the remedy.")


ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    statuses: {
        "description": text,
        "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}},
    }
    for statuses, text in (("4XX", "Client error"), ("5XX", "Server error; see `Retry-After`"))
}


def create_problem(
    status: int, code: str, detail: str, headers: Mapping[str, str] | None = None
) -> Response:
    body = {"title": HTTPStatus(status).phrase, "status": status, "code": code, "detail": detail}
    return Response(json.dumps(body), status, headers or _HEADERS_BY_STATUS.get(status), MEDIA_TYPE)


def convert_error(error: BaseException | None) -> Response | None:
    """Return None for an internal error."""
    if error is None or (client_error := to_client_error(error)) is None:
        return None
    status = next(
        status
        for error_type, status in _STATUS_BY_ERROR_TYPE
        if isinstance(client_error, error_type)
    )
    return create_problem(status, client_error.code, client_error.detail)


def _format_validation_error(error: Mapping[str, Any]) -> str:
    if isinstance(error["input"], bytes):
        return "Send the body as JSON, with Content-Type: application/json"
    if "UploadFile" in error["msg"]:
        return f"{error['loc'][1]}: Send a file here, not text (in curl, put @ before its name)"
    return f"{'.'.join(map(str, error['loc'][1:] or error['loc']))[:200]}: {error['msg']}"


def register_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> Response:
        messages = map(_format_validation_error, error.errors()[:_MAX_LISTED_ERRORS])
        return create_problem(
            422, "bad_request", "; ".join(messages) + ". /docs describes this request."
        )

    @app.exception_handler(HTTPException)
    async def handle_http_error(_: Request, error: HTTPException) -> Response:
        # FastAPI wraps any error that is raised while it reads a body.
        code = HTTPStatus(error.status_code).phrase.lower().replace(" ", "_")
        detail = f"{error.detail.rstrip('.')}. /docs lists the routes."
        return convert_error(error.__cause__) or create_problem(
            error.status_code, code, detail, error.headers
        )
