"""Serves the page's static files and the demo's sample queries."""

import mimetypes
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from app.demo.collection import get_sample_directory, list_samples
from indexer.errors import NotFoundError

_STATIC_DIRECTORY = Path(__file__).with_name("static")
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self' blob:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # Makes any use of innerHTML an error.
)
# Revalidating keeps a browser from mixing the modules of two releases.
_HEADERS = {
    "Content-Security-Policy": "; ".join(_CONTENT_SECURITY_POLICY),
    "Cache-Control": "no-cache",
}


class _PageFiles(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers.update(_HEADERS)
        return response


def mount_page(app: FastAPI, scratch_directory: Path) -> None:
    router = APIRouter(include_in_schema=False)

    @router.api_route("/", methods=["GET", "HEAD"])
    async def get_page() -> Response:
        return FileResponse(_STATIC_DIRECTORY / "index.html", headers=_HEADERS)

    @router.get("/samples")
    def get_sample_titles() -> dict[str, str]:
        return list_samples(scratch_directory)

    @router.get("/samples/{name}")
    def get_sample(name: str) -> Response:
        if name not in list_samples(scratch_directory):
            raise NotFoundError("no_such_sample", "There is no such sample. /samples lists them.")
        return FileResponse(get_sample_directory(scratch_directory) / name)

    # Windows may map it to text/plain, which browsers refuse to run.
    mimetypes.add_type("text/javascript", ".js")
    app.include_router(router)
    app.mount("/static", _PageFiles(directory=_STATIC_DIRECTORY))
