"""Assembles the ASGI application."""

from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI
from fastapi_offline import FastAPIOffline

from app.api import problems
from app.api.authorization import AuthorizationMiddleware
from app.api.limits import LimitsMiddleware
from app.api.metrics import Metrics
from app.api.parameters import reject_repeated_fields
from app.api.request_logging import RequestLoggingMiddleware
from app.api.routes import (
    batches,
    collections,
    docs,
    duplicates,
    health,
    images,
    jobs,
    labels,
    search,
    session,
    templates,
)
from app.api.shutdown import PendingReads
from app.web.routes import mount_page
from indexer.engine import Engine

_DESCRIPTION = """
Tells you where in your collection an image comes from, what looks like it, and what it is.

To try it, open a request below and press **Try it out**:

1. Under *Images*, **Add an image**: choose a file, then **Execute**. Add a few.
2. Under *Search*, **Find an image's source**: choose a crop or a photo of one, then **Execute**.

If the server asks for a key, enter it under **Authorize**.
"""


def create_app(engine: Engine, *, is_loopback: bool) -> FastAPI:
    app = FastAPIOffline(
        title="Pictrace",
        version=version("pictrace"),
        description=_DESCRIPTION,
        docs_url=None,
        static_url=f"/{docs.ASSET_PATH}",
        redoc_url=None,
        redirect_slashes=False,
        responses=problems.ERROR_RESPONSES,
        form_limits={"max_files": 2, "max_fields": 1100},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.engine = engine
    app.state.pending_reads = PendingReads()
    app.state.metrics = Metrics(engine.collections)
    resources = search, images, batches, jobs, labels, duplicates, templates, collections, session
    for resource in resources:
        app.include_router(
            resource.router, prefix="/v1", dependencies=[Depends(reject_repeated_fields)]
        )
    app.include_router(health.router)
    app.include_router(docs.router)
    mount_page(app, engine.scratch_directory)
    _add_security_scheme(app)

    problems.register_error_handlers(app)
    # The middleware added last runs first.
    app.add_middleware(
        LimitsMiddleware, settings=engine.settings, pending_reads=app.state.pending_reads
    )
    app.add_middleware(AuthorizationMiddleware, keys=engine.access_keys, is_loopback=is_loopback)
    app.add_middleware(RequestLoggingMiddleware, metrics=app.state.metrics)
    return app


def _add_security_scheme(app: FastAPI) -> None:
    """Keys are checked in middleware, where FastAPI cannot see them."""
    generate = app.openapi

    def generate_with_security() -> dict[str, Any]:
        document = generate()
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}, {}]
        return document

    app.openapi = generate_with_security  # type: ignore[method-assign]
