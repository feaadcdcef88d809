"""Wire models of images."""

from datetime import datetime
from typing import Any

from app.schemas.base import ResponseModel


class Image(ResponseModel):
    id: int
    key: str
    name: str
    sha256: str
    media_type: str
    file_size: int
    width: int
    height: int
    pages: int
    labels: list[str]
    predicted_labels: list[str]
    confidence: float | None
    metadata: dict[str, Any]
    metadata_text: dict[str, str]
    """The typed spelling of each number in `metadata` that would print differently."""
    warnings: list[str]
    updated_at: datetime


class ImagePage(ResponseModel):
    images: list[Image]
    total: int
    next_cursor: str | None


class Edited(ResponseModel):
    edited: int


class Deleted(ResponseModel):
    deleted: int
