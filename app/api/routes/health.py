"""Routes for health checks and metrics."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from app.api.parameters import EngineDependency
from indexer.errors import UnavailableError

router = APIRouter(tags=["Operation"])


class Health(BaseModel):
    status: str = "ok"


@router.get("/healthz", name="healthz", summary="Whether the process is alive")
async def check_liveness() -> Health:
    return Health()


@router.get("/readyz", name="readyz", summary="Whether it can answer searches at full speed")
def check_readiness(engine: EngineDependency) -> Health:
    if not engine.is_ready:
        raise UnavailableError("starting", "Kernels are being compiled and indexes loaded.")
    engine.access_keys.has_any_key()  # The cheapest query that needs the database.
    return Health()


@router.get(
    "/metrics", name="metrics", summary="Prometheus metrics", response_class=PlainTextResponse
)
def get_metrics(request: Request) -> Response:
    return Response(
        generate_latest(request.app.state.metrics.registry), media_type=CONTENT_TYPE_LATEST
    )
