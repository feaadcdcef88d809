"""Wire models of the reports of `check`, `backup` and `move`."""

from app.schemas.base import ResponseModel


class Finding(ResponseModel):
    code: str
    detail: str
    collection: str | None
    key: str | None
    repaired: bool


class StoreReport(ResponseModel):
    images: int
    findings: list[Finding]
