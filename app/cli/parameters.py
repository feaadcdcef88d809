"""Parses options whose value is a preset name or a JSON object of parameters."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from typer import TyperException
lazy from pydantic import TypeAdapter, ValidationError


def parse_preset[T](text: str, presets: Mapping[str, T], params_type: Any) -> T:
    if text in presets:
        return presets[text]
    if not text.lstrip().startswith("{"):
        raise TyperException(
            f"Unknown preset {text!r}. Use {', '.join(presets)}, or parameters as a JSON object."
        )
    with translate_validation_errors(text):
        return TypeAdapter(params_type).validate_json(text, extra="forbid")


@contextmanager
def translate_validation_errors(subject: str) -> Iterator[None]:
    """Convert a parameter class's validation error to a one-line usage error about `subject`."""
    try:
        yield
    except ValidationError as error:
        raise TyperException(f"Cannot use {subject}: {_format_first_error(error)}.") from None
    except ValueError as error:
        raise TyperException(f"Cannot use {subject}: {error}.") from None


def _format_first_error(error: ValidationError) -> str:
    # A union reports errors for every member. Prefer the member whose `kind` the input matches.
    details = error.errors()
    other_members = {detail["loc"][0] for detail in details if detail["loc"][1:] == ("kind",)}
    detail = min(details, key=lambda detail: not other_members.isdisjoint(detail["loc"][:1]))
    field_prefix = "".join(f"{name}: " for name in detail["loc"][-1:] if str(name).isidentifier())
    return field_prefix + detail["msg"].removeprefix("Value error, ")
