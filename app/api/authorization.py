"""Authorizes requests. This is middleware, because FastAPI reads a body before its dependencies."""

import ipaddress
import re
import time
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.problems import ForbiddenError, UnauthorizedError
from indexer.catalog.access_keys import AccessKey, Role
from indexer.management.access_keys import AccessKeyService

SESSION_COOKIE_NAME = "pictrace_session"

_PROTECTED_PATH = re.compile(r"/v1(/|$)|/metrics")
_COLLECTION_PATH = re.compile(r"/v1/collections/([^/]+)")
_SEARCH_ROLE_PATH = re.compile(r"/v1/(session|compare|preview|collections/[^/]+/(search|classify))")
_FORWARDING_HEADER = re.compile(r"forwarded|via|x-forwarded-.+|x-real-ip")
_KEY_CHECK_INTERVAL_SECONDS = 0.1


def get_bearer_token(request: HTTPConnection) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


class AuthorizationMiddleware:
    """Sets `request.state.key`, which is None while the service runs without keys."""

    def __init__(self, app: ASGIApp, keys: AccessKeyService, is_loopback: bool) -> None:
        self._app = app
        self._keys = keys
        self._needs_key = not is_loopback
        self._next_key_check_time = 0.0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] not in ("/healthz", "/readyz"):
            request = HTTPConnection(scope)
            request.state.key = await self._authorize_request(request)
        await self._app(scope, receive, send)

    async def _authorize_request(self, request: HTTPConnection) -> AccessKey | None:
        if not self._needs_key and time.monotonic() > self._next_key_check_time:
            self._needs_key |= await run_in_threadpool(self._keys.has_any_key)
            self._next_key_check_time = time.monotonic() + _KEY_CHECK_INTERVAL_SECONDS
        if not self._needs_key:
            _require_direct_request(request)
            _require_local_host(request)
            _require_same_origin(request)
            return None
        path = request.scope["path"]
        if not _PROTECTED_PATH.match(path):
            return None
        if (secret := get_bearer_token(request)) is not None:
            key = await run_in_threadpool(self._keys.find_key, secret)
        else:
            _require_same_origin(request)  # A browser sends the cookie for any page on this host.
            token = request.cookies.get(SESSION_COOKIE_NAME)
            key = await run_in_threadpool(self._keys.find_session_key, token) if token else None
        if key is None:
            raise UnauthorizedError(
                "key_required",
                "Send a valid key as `Authorization: Bearer KEY`. "
                "`pictrace keys create` creates one.",
            )
        _require_permission(key, request.scope["method"], path)
        return key


def require_collection_access(key: AccessKey | None, name: str) -> None:
    if key is not None and key.collection not in (None, name):
        raise ForbiddenError(
            "other_collection", f"This key can access only the collection {key.collection!r}."
        )


def _require_permission(key: AccessKey, method: str, path: str) -> None:
    role: Role = "read" if method in ("GET", "HEAD") else "write"
    if _SEARCH_ROLE_PATH.fullmatch(path):
        role = "search"
    if not key.has_role(role):
        raise ForbiddenError(
            "role_too_low", f"This request needs a {role} key, not a {key.role} key."
        )
    if match := _COLLECTION_PATH.match(path):
        require_collection_access(key, match[1])
    elif path.startswith("/metrics"):
        require_collection_access(key, "")


def _require_direct_request(request: HTTPConnection) -> None:
    """A proxy on this machine connects from loopback on behalf of any client."""
    if name := next(filter(_FORWARDING_HEADER.fullmatch, request.headers), None):
        detail = (
            f"The header `{name[:80]}` shows that a proxy forwarded this request, so it needs a "
            "key. Run `pictrace keys create NAME`, and send `Authorization: Bearer KEY`."
        )
        raise ForbiddenError("forwarded_request", detail)


def _require_local_host(request: HTTPConnection) -> None:
    """Prevent DNS rebinding, in which a web page resolves its own host name to this machine."""
    try:
        host = urlsplit("//" + request.headers.get("host", "")).hostname or ""
        if host == "localhost" or ipaddress.ip_address(host).is_loopback:
            return
    except ValueError:
        pass
    detail = (
        "Without keys, only localhost is served. To use another name, run `pictrace keys create`."
    )
    raise ForbiddenError("foreign_host", detail)


def _require_same_origin(request: HTTPConnection) -> None:
    origin = request.headers.get("origin")
    # Behind a proxy that rewrites Host, only the browser's header shows the origin.
    if origin is None or request.headers.get("sec-fetch-site") == "same-origin":
        return
    if origin.partition("://")[2] != request.headers.get("host"):
        raise ForbiddenError("foreign_origin", "A cross-origin request requires a key.")
