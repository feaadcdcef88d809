"""Swagger UI. Every URL in it is relative, so it works under any path prefix of a proxy."""

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

ASSET_PATH = "static-offline-docs"

router = APIRouter(include_in_schema=False)

_PAGE = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Pictrace API</title>
<link rel="icon" href="{ASSET_PATH}/favicon.png">
<link rel="stylesheet" href="{ASSET_PATH}/swagger-ui.css">
<div id="swagger-ui"></div>
<script src="{ASSET_PATH}/swagger-ui-bundle.js"></script>
<script type="module">
const spec = await (await fetch("openapi.json")).json();
spec.servers = [{{ url: new URL(".", location.href).href.slice(0, -1) }}];
SwaggerUIBundle({{
  spec,
  dom_id: "#swagger-ui",
  deepLinking: true,
  showCommonExtensions: true,
  defaultModelsExpandDepth: 0,
  validatorUrl: null,
}});
</script>
</html>
"""


@router.get("/docs")
async def get_docs_page() -> HTMLResponse:
    return HTMLResponse(_PAGE)
