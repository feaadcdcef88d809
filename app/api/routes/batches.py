"""The batch route. It streams the form, since FastAPI would keep every file open until the end."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Annotated, BinaryIO, cast

from anyio import from_thread
from fastapi import APIRouter, Query, Request
from pydantic import Field, TypeAdapter, ValidationError
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field as TextPart
from python_multipart.multipart import File as FilePart
from python_multipart.multipart import FormParser, parse_options_header

from app.api.parameters import CollectionName, EngineDependency, unescape_file_name
from app.schemas.base import RequestModel
from app.schemas.jobs import Job
from indexer.catalog.validation import validate_labels
from indexer.errors import InvalidRequestError
from indexer.ingest.batches import Batch

router = APIRouter(tags=["Images"])

_FILE_SCHEMA = {
    "type": "string",
    "format": "binary",
    "contentMediaType": "application/octet-stream",
    "examples": [""],  # Or /docs sends the word "string" for an untouched file picker.
}
_FORM_SCHEMA = {
    "type": "object",
    "properties": {
        "files": {"type": "array", "items": _FILE_SCHEMA, "description": "Images, zip or tar."},
        "manifest": _FILE_SCHEMA
        | {"description": "CSV or JSON Lines with `file`, `key`, `labels` and any metadata."},
        "add_labels": {
            "type": "array",
            "items": {"type": "string"},
            "examples": [[]],
            "description": "Labels to add to every file. One field a label.",
        },
        "label_by_folder": {
            "type": "boolean",
            "default": False,
            "description": "Add to each file the name of the directory that it is in.",
        },
    },
}


_BOOLEAN = TypeAdapter(bool)


@dataclass(slots=True)
class _TextFields:
    add_labels: list[str] = field(default_factory=list)
    label_by_folder: bool = False


class BatchQuery(RequestModel):
    exclude: list[str] = Field([], max_length=100)
    """Patterns of files to skip, such as `*.xmp`."""


@router.post(
    "/collections/{name}/batches",
    status_code=202,
    summary="Add many images, or update them from a manifest",
    openapi_extra={
        "requestBody": {
            "required": True,
            "content": {"multipart/form-data": {"schema": _FORM_SCHEMA}},
        }
    },
)
def add_batch(
    engine: EngineDependency,
    name: CollectionName,
    query: Annotated[BatchQuery, Query()],
    request: Request,
) -> Job:
    """Returns a job once every file is stored. A bad file fails alone, with its reason.

    A manifest sent alone updates the labels and metadata of stored images.
    """
    with engine.batches.open_batch(name, query.exclude) as batch:
        try:
            fields = _read_form(request, batch, str(engine.scratch_directory))
        except FormParserError as error:
            raise InvalidRequestError("bad_request", f"The form cannot be read: {error}") from None
        job = batch.submit_job(fields.add_labels, label_by_directory=fields.label_by_folder)
        return Job.model_validate(job)


def _read_form(request: Request, batch: Batch, scratch_directory: str) -> _TextFields:
    content_type, options = parse_options_header(request.headers.get("content-type"))
    if content_type != b"multipart/form-data":
        raise FormParserError("send it as multipart/form-data.")
    end_events = []
    fields = _TextFields()

    def on_text(part: TextPart) -> None:
        if not part.value:
            return
        try:
            if part.field_name == b"add_labels":
                fields.add_labels = validate_labels([*fields.add_labels, part.value.decode()])
            elif part.field_name == b"label_by_folder":
                fields.label_by_folder = _BOOLEAN.validate_strings(part.value.decode())
            else:
                raise _create_field_error(part.field_name)
        except ValidationError:
            raise FormParserError("`label_by_folder` must be true or false.") from None
        except UnicodeDecodeError:
            raise FormParserError("a text field is not UTF-8.") from None

    def on_file(part: FilePart) -> None:
        with closing(part):
            stream = cast(BinaryIO, part.file_object)
            stream.seek(0)
            if not part.file_name and not part.size:
                return  # An untouched file picker.
            if part.field_name == b"files":
                batch.add_file(
                    unescape_file_name((part.file_name or b"").decode(errors="replace")), stream
                )
            elif part.field_name == b"manifest":
                batch.read_manifest(stream)
            else:
                raise _create_field_error(part.field_name)

    parser = FormParser(
        "multipart/form-data",
        on_text,
        on_file,
        on_end=lambda: end_events.append(True),
        boundary=options.get(b"boundary"),
        config={
            "UPLOAD_DIR": scratch_directory,
            "MAX_MEMORY_FILE_SIZE": 8 << 20,
            "MAX_FIELD_SIZE": 1 << 20,
        },
    )
    for chunk in _iterate_body(request):
        parser.write(chunk)
    if not end_events:
        raise FormParserError("it is truncated.")
    return fields


def _iterate_body(request: Request) -> Iterator[bytes]:
    stream = request.stream()

    async def read_chunk() -> bytes:
        return await anext(stream, b"")

    return iter(lambda: from_thread.run(read_chunk), b"")


def _create_field_error(field_name: bytes | None) -> FormParserError:
    name = (field_name or b"").decode(errors="replace")[:80]
    return FormParserError(
        "a batch takes the files `files` and `manifest`, and the text fields `add_labels` and "
        f"`label_by_folder`, not this {name!r}."
    )
