"""Routes that add, list, edit, download and delete images."""

from collections.abc import Iterator
from typing import Annotated, Any, BinaryIO
from urllib.parse import quote

from fastapi import APIRouter, Body, File, Query, Request, Response, UploadFile
from fastapi.responses import StreamingResponse
from pydantic import Field

from app.api.parameters import (
    FILTER_HELP,
    CollectionName,
    EngineDependency,
    Omitted,
    RowId,
    define_optional_field,
    unescape_file_name,
)
from app.schemas.base import RequestModel
from app.schemas.images import Deleted, Edited, Image, ImagePage
from indexer.catalog.edits import Edit
from indexer.catalog.images import ImageOrder, Selection
from indexer.catalog.validation import parse_metadata

router = APIRouter(prefix="/collections/{name}/images", tags=["Images"])

_CHUNK_BYTES = 1 << 20
_IMAGE_RESPONSES: dict[int | str, dict[str, Any]] = {200: {"content": {"image/*": {}}}}


class ImageForm(RequestModel):
    file: UploadFile = Field(description="The image, in any common format.")
    key: str | Omitted = define_optional_field(
        "Your unique name for it. Using one again replaces the image."
    )
    labels: list[str] | Omitted = Field(None, description="One field a label.", examples=[[]])
    metadata: str | Omitted = define_optional_field('A JSON object, such as `{"year": 1999}`.')


class Selector(RequestModel):
    key: str | Omitted = None
    """The image with exactly this key."""
    filter: str | Omitted = Field(None, description=FILTER_HELP)

    def to_selection(self) -> Selection:
        return Selection(key=self.key, filter=self.filter)


class ImageQuery(Selector):
    order: ImageOrder = "oldest"
    """`least_sure` puts first the images that the classifier would learn most from."""
    cursor: str | Omitted = None
    """The last page's `next_cursor`."""
    limit: int = Field(100, ge=1, le=1000)


class EditBody(RequestModel):
    labels: list[str] | None = None
    """Replaces the labels."""
    add_labels: list[str] = Field(default_factory=list)
    remove_labels: list[str] = Field(default_factory=list)
    metadata: dict[str, Any] | None = None
    """Merged into the stored metadata. A null value removes that name."""

    def to_edit(self) -> Edit:
        return Edit(self.labels, self.add_labels, self.remove_labels, self.metadata)


EditParameter = Annotated[
    EditBody, Body(examples=[{"add_labels": ["checked"], "metadata": {"year": 1999}}])
]


@router.post(
    "",
    status_code=201,
    summary="Add an image",
    responses={
        200: {"model": Image, "description": "The image was there already, or was replaced"}
    },
)
def add_image(
    engine: EngineDependency,
    name: CollectionName,
    form: Annotated[ImageForm, File()],
    response: Response,
) -> Image:
    """It can be searched at once. Omitted fields keep their values."""
    metadata = None
    if form.metadata is not None:
        metadata = parse_metadata(form.metadata)
    image, is_new = engine.uploads.add_image(
        name,
        form.file.file,
        unescape_file_name(form.file.filename),
        key=form.key,
        labels=form.labels,
        metadata=metadata,
    )
    response.status_code = 201 if is_new else 200
    return Image.model_validate(image)


@router.get("", summary="List images")
def list_images(
    engine: EngineDependency, name: CollectionName, query: Annotated[ImageQuery, Query()]
) -> ImagePage:
    page = engine.images.list_images(
        name, query.to_selection(), order=query.order, cursor=query.cursor, limit=query.limit
    )
    return ImagePage.model_validate(page)


@router.patch("", summary="Edit the images that match a key or a filter")
def edit_images(
    engine: EngineDependency,
    name: CollectionName,
    query: Annotated[Selector, Query()],
    body: EditParameter,
) -> Edited:
    return Edited(edited=engine.images.edit_images(name, query.to_selection(), body.to_edit()))


@router.delete("", summary="Delete the images that match a key or a filter")
def delete_images(
    engine: EngineDependency, name: CollectionName, query: Annotated[Selector, Query()]
) -> Deleted:
    return Deleted(deleted=engine.images.delete_images(name, query.to_selection()))


@router.get("/{id}", summary="Get an image")
def get_image(engine: EngineDependency, name: CollectionName, id: RowId) -> Image:
    return Image.model_validate(engine.images.get_image(name, id))


@router.patch("/{id}", summary="Edit an image's labels and metadata")
def edit_image(
    engine: EngineDependency, name: CollectionName, id: RowId, body: EditParameter
) -> Image:
    engine.images.edit_images(name, Selection(id=id), body.to_edit())
    return Image.model_validate(engine.images.get_image(name, id))


@router.delete("/{id}", status_code=204, summary="Delete an image")
def delete_image(engine: EngineDependency, name: CollectionName, id: RowId) -> None:
    engine.images.delete_images(name, Selection(id=engine.images.get_image(name, id).id))


@router.get(
    "/{id}/file",
    summary="Download the original",
    response_class=Response,
    responses=_IMAGE_RESPONSES,
)
def get_original(engine: EngineDependency, name: CollectionName, id: RowId) -> Response:
    image, file = engine.images.open_original(name, id)
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(image.name, safe='')}",
        "Content-Length": str(file.seek(0, 2)),
    }
    return StreamingResponse(_iterate_chunks(file), headers=headers, media_type=image.media_type)


@router.get(
    "/{id}/preview", summary="Get a small JPEG", response_class=Response, responses=_IMAGE_RESPONSES
)
def get_preview(
    engine: EngineDependency,
    name: CollectionName,
    id: RowId,
    request: Request,
    page: Annotated[int, Query(ge=1)] = 1,
) -> Response:
    """Upright, in sRGB, and without the original's EXIF data."""
    image = engine.images.get_image_row(name, id)
    etag = f'"{image.sha256}-{page}"'
    headers = {"Cache-Control": "private, no-cache", "ETag": etag}
    if request.headers.get("if-none-match") == etag:
        return Response(status_code=304, headers=headers)
    preview = engine.images.read_preview(image, page)
    return Response(preview, media_type="image/jpeg", headers=headers)


def _iterate_chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
