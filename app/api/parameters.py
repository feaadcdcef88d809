"""Parameters and dependencies that several routes share."""

from collections import Counter
from functools import cache
from typing import Annotated, Any, BinaryIO, get_args, get_origin

from fastapi import Depends, Path, Request, UploadFile
from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from app.schemas.base import RequestModel
from indexer.catalog.access_keys import AccessKey
from indexer.catalog.collections import NAME_PATTERN
from indexer.engine import Engine
from indexer.errors import InvalidRequestError

FILTER_HELP = (
    'JSON, such as `{"labels": "cat", "metadata.year": {"gte": 1990}}`. The operators are `eq`, '
    "`in`, `gt`, `gte`, `lt`, `lte`, `prefix`, `exists` and `not`; `all`, `any` and `not` combine."
)

Omitted = SkipJsonSchema[None]
"""Keeps null out of the schema, because /docs shows no file picker or list for a union."""


def define_optional_field(description: str, **constraints: Any) -> Any:
    """Define a form field that /docs leaves empty instead of filling in a placeholder."""
    return Field(None, description=description, examples=[""], **constraints)


async def _get_engine(request: Request) -> Engine:
    return request.app.state.engine


async def _get_access_key(request: Request) -> AccessKey | None:
    return request.state.key


async def _get_key_collection(request: Request) -> str | None:
    return request.state.key and request.state.key.collection


async def reject_repeated_fields(request: Request) -> None:
    """FastAPI would silently keep the last value, such as one of two files or filters."""
    route = request.scope["route"]
    names = [name for name, _ in request.query_params.multi_items()]
    if route.body_field:  # The body has already been read.
        names += [name for name, _ in (await request.form()).multi_items()]
    for name, count in Counter(names).items():
        if count > 1 and name not in _get_list_fields(route.endpoint):
            detail = f"The field {name[:80]!r} was sent {count} times. Send it once."
            raise InvalidRequestError("bad_request", detail)


@cache
def _get_list_fields(endpoint: Any) -> set[str]:
    """Return the names of the list fields in the models that `endpoint` takes."""
    return {
        name
        for annotation in endpoint.__annotations__.values()
        for model in get_args(annotation)
        if isinstance(model, type) and issubclass(model, BaseModel)
        for name, field in model.model_fields.items()
        if list in map(get_origin, (field.annotation, *get_args(field.annotation)))
    }


EngineDependency = Annotated[Engine, Depends(_get_engine)]
RequestKey = Annotated[AccessKey | None, Depends(_get_access_key)]
KeyCollection = Annotated[str | None, Depends(_get_key_collection)]
"""The only collection that the request's key can access, or None for all."""
CollectionName = Annotated[
    str,
    Path(
        description="Up to 64 letters, digits, dots, dashes and underscores.",
        json_schema_extra={"pattern": NAME_PATTERN},
        openapi_examples={"default": {"value": "default"}},
    ),
]
RowId = Annotated[int, Path(ge=1, openapi_examples={"the first": {"value": 1}})]


def unescape_file_name(file_name: str | None) -> str:
    """Reverse the three escapes that the HTML standard applies to a file name in a form."""
    return (file_name or "").replace("%22", '"').replace("%0D", "\r").replace("%0A", "\n")


class PictureForm(RequestModel):
    file: UploadFile | Omitted = Field(None, description="The query image.")
    image_id: int | Omitted = define_optional_field("A stored image, instead of `file`.", ge=1)

    def get_query(self) -> BinaryIO | int:
        # A browser sends an untouched file picker as a file with no name and no content.
        file = self.file if self.file and (self.file.filename or self.file.size) else None
        if file and self.image_id is None:
            return file.file
        if self.image_id is not None and not file:
            return self.image_id
        raise InvalidRequestError("no_query", "Send exactly one of `file` and `image_id`.")
