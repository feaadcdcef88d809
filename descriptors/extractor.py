"""The protocol that every stored descriptor implements, and the identity of its configuration."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from enum import StrEnum
from functools import lru_cache
from typing import Any, Protocol

from descriptors.vectors import STORED_DTYPE, Vector, deserialize_vector, serialize_vector
lazy from descriptors.decoding import Page


class IndexKind(StrEnum):
    """The type of index that can search an extractor's features."""

    LS = "ls"
    """One vector per page with values from 0 to 1, ranked by the Ls distance."""
    COSINE = "cosine"
    """One unit vector per page, ranked by cosine distance."""
    KEYPOINT = "keypoint"
    """Many keypoints per page, each with a local descriptor."""


class Extractor[Params, Features](Protocol):
    """Computes and serializes one type of descriptor. Subclass it to inherit the defaults.

    An extractor is stateless and picklable. `Params` is a frozen dataclass of JSON values; see
    `DescriptorConfig.descriptor_id` for how its fields are hashed.
    """

    name: str
    """The name of the collection setting that configures this extractor."""
    id_prefix: str
    """The start of every descriptor id. Unique among extractors, and never changed."""
    version: int
    """Incremented when new features are not comparable with stored ones."""
    index_kind: IndexKind
    params_type: Any
    """The `Params` class, or a union of classes, for validating settings JSON."""
    presets: Mapping[str, Params] = frozendict()
    default_params: Params | None = None
    """The parameters of a new collection. None disables the extractor until it is configured."""
    uses_model: bool = False
    """Whether the setting is a model name, which the server must allow before resolving it."""

    @property
    def export_name(self) -> str:
        """The name of this extractor's array in a vector export."""
        return self.name

    @property
    def is_optional(self) -> bool:
        """Whether a collection can disable this extractor."""
        return self.default_params is None

    def compute_input_side(self, width: int, height: int, params: Params, *, is_query: bool) -> int:
        """Return the longer side at which to decode a page of full size `width` x `height`."""

    def extract_features(self, page: Page, params: Params, *, is_query: bool) -> Features:
        """Compute the features of `page`, which may be decoded larger than the input side."""

    def serialize_features(self, features: Features) -> bytes: ...

    def deserialize_features(self, data: bytes, params: Params) -> Features:
        """Parse stored features. Raises ValueError if `data` is not valid for `params`."""

    def get_dimensions(self, params: Any) -> int:
        """Return the length of the page's vector, or of each keypoint's."""
        return params.dimensions

    def resolve_setting(self, value: str | Params) -> Params:
        """Convert a user's setting, a preset name or explicit parameters, to parameters."""
        if not isinstance(value, str):
            return value
        if value not in self.presets:
            raise ValueError(
                f"unknown {self.name} preset {value!r}; expected one of {', '.join(self.presets)}"
            )
        return self.presets[value]

    def format_setting(self, params: Params) -> str | Params:
        """Invert `resolve_setting`: return the name of an equal preset, or else `params`."""
        return next((name for name, preset in self.presets.items() if preset == params), params)


class VectorExtractor[Params](Extractor[Params, Vector]):
    """Base class for global descriptors: one vector per page, stored as fixed point."""

    def serialize_features(self, features: Vector) -> bytes:
        return serialize_vector(features)

    def deserialize_features(self, data: bytes, params: Params) -> Vector:
        expected_size = self.get_dimensions(params) * STORED_DTYPE.itemsize
        if len(data) != expected_size:
            raise ValueError(
                f"a stored {self.name} vector must have {expected_size} bytes, got {len(data)}"
            )
        return deserialize_vector(data)


@dataclass(frozen=True, slots=True, eq=False)
class DescriptorConfig:
    """An extractor with its parameters. Only features of equal configs are comparable."""

    extractor: Extractor[Any, Any]
    params: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DescriptorConfig) and self.descriptor_id == other.descriptor_id

    def __hash__(self) -> int:
        return hash(self.descriptor_id)

    @property
    def descriptor_id(self) -> str:
        """The key that features are stored under. If it changes, every image is extracted again.

        A parameter class lists its released fields in the class variable `ID_KEYS`, which maps
        each field name to the key that it is hashed under; a renamed field keeps its key. Any
        other field is hashed only when it differs from its default, so adding one changes no
        existing id. Changing the default of such a field requires a new extractor version.
        """
        return f"{self.extractor.id_prefix}{self.extractor.version}-{_hash_params(self.params)}"

    @property
    def name(self) -> str:
        return self.extractor.name

    @property
    def index_kind(self) -> IndexKind:
        return self.extractor.index_kind

    @property
    def dimensions(self) -> int:
        return self.extractor.get_dimensions(self.params)

    def compute_input_side(self, width: int, height: int, *, is_query: bool) -> int:
        return self.extractor.compute_input_side(width, height, self.params, is_query=is_query)

    def extract_features(self, page: Page, *, is_query: bool) -> Any:
        return self.extractor.extract_features(page, self.params, is_query=is_query)

    def serialize_features(self, features: Any) -> bytes:
        return self.extractor.serialize_features(features)

    def deserialize_features(self, data: bytes) -> Any:
        return self.extractor.deserialize_features(data, self.params)


@lru_cache(maxsize=256)
def _hash_params(params: Any) -> str:
    id_keys: Mapping[str, str] = getattr(params, "ID_KEYS", {})
    hashed_values = {}
    for field in fields(params):
        value = getattr(params, field.name)
        if field.type is float:
            value = float(value)  # 0 and 0.0 are equal parameters but different JSON.
        if field.name in id_keys or value != field.default:
            hashed_values[id_keys.get(field.name, field.name)] = value
    encoded = json.dumps(hashed_values, sort_keys=True).encode()
    return hashlib.sha256(encoded).hexdigest()[:10]
