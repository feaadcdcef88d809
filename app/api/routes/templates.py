"""Routes that add, list and delete templates."""

from typing import Annotated

from fastapi import APIRouter, File, Query, Response, UploadFile
from pydantic import Field

from app.api.parameters import CollectionName, EngineDependency, RowId, unescape_file_name
from app.schemas.base import RequestModel
from app.schemas.images import Deleted
from app.schemas.templates import Template, TemplateList

router = APIRouter(prefix="/collections/{name}/templates", tags=["Templates"])


class TemplateForm(RequestModel):
    file: UploadFile = Field(description="A logo, a frame or a blank form.")


@router.post("", status_code=201, summary="Register a template")
def add_template(
    engine: EngineDependency, name: CollectionName, form: Annotated[TemplateForm, File()]
) -> Template:
    """What two images share with a template is no evidence of a match in this collection."""
    template = engine.templates.add_template(
        name, form.file.file, unescape_file_name(form.file.filename)
    )
    return Template.model_validate(template)


@router.get("", summary="List the templates")
def list_templates(engine: EngineDependency, name: CollectionName) -> TemplateList:
    return TemplateList.model_validate({"templates": engine.templates.list_templates(name)})


@router.delete("", summary="Delete every template")
def delete_templates(
    engine: EngineDependency, name: CollectionName, _: Annotated[RequestModel, Query()]
) -> Deleted:
    """It accepts no parameters, so that a mistaken `?id=` deletes nothing."""
    return Deleted(deleted=engine.templates.delete_templates(name))


@router.get(
    "/{id}/preview",
    summary="Get a template's image",
    response_class=Response,
    responses={200: {"content": {"image/png": {}}}},
)
def get_template_preview(engine: EngineDependency, name: CollectionName, id: RowId) -> Response:
    return Response(engine.templates.read_png(name, id), media_type="image/png")


@router.delete("/{id}", status_code=204, summary="Delete a template")
def delete_template(engine: EngineDependency, name: CollectionName, id: RowId) -> None:
    engine.templates.delete_templates(name, id)
