"""Routes that exchange a key for a session cookie that the page's scripts cannot read."""

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from app.api.authorization import SESSION_COOKIE_NAME, get_bearer_token
from app.api.parameters import EngineDependency, RequestKey
from app.schemas.access_keys import Session
from indexer.engine import Engine
from indexer.management.access_keys import SESSION_SECONDS

router = APIRouter(prefix="/session", tags=["Access"])

_LEGACY_COOKIE_NAME = "pictrace_key"
"""Earlier releases stored the key itself in this cookie. It is never accepted."""


@router.get("", summary="Get the current permissions")
async def get_session(key: RequestKey) -> Session:
    if key is None:
        return Session(role="write", collection=None, key_name=None)
    return Session(role=key.role, collection=key.collection, key_name=key.name)


@router.post("", summary="Sign a browser in with a key")
async def sign_in(
    engine: EngineDependency, key: RequestKey, request: Request, response: Response
) -> Session:
    """Sets a cookie with a session token. Signing out or revoking the key invalidates it."""
    # A session cannot create another, which would outlive its expiry and its sign-out.
    if key and get_bearer_token(request):
        await _end_session(engine, request, response)
        token = await run_in_threadpool(engine.access_keys.create_session, key.id)
        origin = request.headers.get("origin", "")
        response.set_cookie(
            SESSION_COOKIE_NAME,
            token,
            SESSION_SECONDS,
            path=None,  # The browser then limits it to /v1, under any path prefix of a proxy.
            httponly=True,
            samesite="strict",
            secure=request.url.scheme == "https" or origin.startswith("https:"),
        )
    return await get_session(key)


@router.delete("", status_code=204, summary="Sign a browser out")
async def sign_out(engine: EngineDependency, request: Request, response: Response) -> None:
    await _end_session(engine, request, response)
    response.set_cookie(SESSION_COOKIE_NAME, "", 0, path=None, httponly=True, samesite="strict")


async def _end_session(engine: Engine, request: Request, response: Response) -> None:
    if token := request.cookies.get(SESSION_COOKIE_NAME):
        await run_in_threadpool(engine.access_keys.end_session, token)
    if _LEGACY_COOKIE_NAME in request.cookies:
        response.delete_cookie(_LEGACY_COOKIE_NAME, httponly=True, samesite="strict")
