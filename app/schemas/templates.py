"""Wire models of templates."""

from datetime import datetime

from app.schemas.base import ResponseModel


class Template(ResponseModel):
    id: int
    name: str
    """The name of the uploaded file."""
    sha256: str
    created_at: datetime


class TemplateList(ResponseModel):
    templates: list[Template]
