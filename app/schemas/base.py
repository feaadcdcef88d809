"""The base classes of request and response models."""

from pydantic import BaseModel, ConfigDict


class RequestModel(BaseModel):
    """Rejects unknown fields: ignoring a misspelled `filter` would select the wrong images."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)


class ResponseModel(BaseModel):
    """Built from an indexer value with `model_validate`. An alias names that value's attribute."""

    model_config = ConfigDict(
        from_attributes=True,
        validate_by_name=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )
