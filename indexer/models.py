"""Value types that several layers share. Nothing here performs I/O."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

from pydantic import TypeAdapter

from descriptors.extractor import DescriptorConfig, IndexKind
lazy from descriptors.decoding import Page
lazy from descriptors.registry import get_extractor, list_extractors

type ImageSource = bytes | Path
"""An encoded image file: its content, or its path on the local disk."""


class PageRef(NamedTuple):
    image_id: int
    page: int
    """One-based."""


class PageDescriptor(NamedTuple):
    """The serialized features of a stored page."""

    ref: PageRef
    data: bytes


class SerializedDescriptor(NamedTuple):
    """The serialized features of one page of an extraction result."""

    descriptor_id: str
    page: int
    data: bytes


class LabelScore(NamedTuple):
    label: str
    probability: float


@dataclass(frozen=True, slots=True)
class Prediction:
    labels: tuple[str, ...]
    """Empty if the classifier abstains."""
    scores: tuple[LabelScore, ...]
    """In descending order of probability."""
    confidence: float
    """The highest probability, or chance level for an image that is unlike the training set."""


class Predictor(Protocol):
    """A picklable reference to a classifier, so that extraction and prediction share one decode."""

    @property
    def classifier_id(self) -> int: ...

    @property
    def is_outdated(self) -> bool: ...

    @property
    def input_size(self) -> int:
        """The longer side, in pixels, at which to decode the page. Read in the pool process."""

    def predict_labels(self, page: Page, features: Mapping[DescriptorConfig, Any]) -> Prediction:
        """Classify `page`. `features` holds what has already been extracted from it."""


@dataclass(frozen=True, slots=True)
class ExtractionRequest:
    """What a pool process must compute for an image to be stored."""

    configs: tuple[DescriptorConfig, ...]
    predictor: Predictor | None = None
    include_preview: bool = True

    @property
    def classifier_id(self) -> int | None:
        return self.predictor.classifier_id if self.predictor else None


@dataclass(frozen=True, slots=True)
class ExtractionResult:
    request: ExtractionRequest
    media_type: str
    file_size: int
    width: int
    height: int
    page_count: int
    warnings: list[str]
    descriptors: list[SerializedDescriptor]
    preview: bytes | None
    prediction: Prediction | None


@dataclass(frozen=True, slots=True)
class CollectionSettings:
    """The parameters of each registered extractor in one collection."""

    params: Mapping[str, Any] = frozendict()
    """By extractor name. None disables an extractor, and an omitted name gets its default."""
    configs: tuple[DescriptorConfig, ...] = field(init=False, compare=False, repr=False)
    """The enabled extractors, in registry order."""

    def __post_init__(self) -> None:
        for name in self.params:
            get_extractor(name)  # Raises KeyError for an unknown name.
        params, configs = {}, []
        for extractor in list_extractors():
            extractor_params = self.params.get(extractor.name, extractor.default_params)
            params[extractor.name] = extractor_params
            if extractor_params is not None:
                configs.append(DescriptorConfig(extractor, extractor_params))
        object.__setattr__(self, "params", frozendict(params))
        object.__setattr__(self, "configs", tuple(configs))

    @property
    def keypoint_config(self) -> DescriptorConfig:
        return next(config for config in self.configs if config.index_kind is IndexKind.KEYPOINT)

    @property
    def vector_configs(self) -> tuple[DescriptorConfig, ...]:
        return tuple(
            config for config in self.configs if config.index_kind is not IndexKind.KEYPOINT
        )

    @property
    def signature(self) -> str:
        """The descriptor ids of `configs`, separated by spaces."""
        return " ".join(config.descriptor_id for config in self.configs)

    def get_config(self, name: str) -> DescriptorConfig | None:
        """Return None if the extractor `name` is disabled."""
        return next((config for config in self.configs if config.name == name), None)

    def replace_params(self, changes: Mapping[str, Any]) -> Self:
        return type(self)({**self.params, **changes})

    def to_json(self) -> str:
        """Serialize for the catalog. Equal settings produce equal strings."""
        values: dict[str, Any] = dict.fromkeys(self.params)
        for config in self.configs:
            adapter = _get_params_adapter(config.extractor.params_type)
            values[config.name] = adapter.dump_python(config.params, mode="json")
        return json.dumps(values, separators=(",", ":"), ensure_ascii=False)

    @staticmethod
    def from_json(text: str) -> CollectionSettings:
        """Parse the output of `to_json`, ignoring extractors that are not registered."""
        return _parse_settings(text, tuple(extractor.name for extractor in list_extractors()))


@cache
def _get_params_adapter(params_type: Any) -> TypeAdapter[Any]:
    return TypeAdapter(params_type | None)


# Every request parses its collection's settings. `extractor_names` is in the cache key because
# the registry can change at run time.
@lru_cache(maxsize=256)
def _parse_settings(text: str, extractor_names: tuple[str, ...]) -> CollectionSettings:
    values = json.loads(text)
    params = {}
    for name in extractor_names:
        if name in values:
            adapter = _get_params_adapter(get_extractor(name).params_type)
            params[name] = adapter.validate_python(values[name])
    return CollectionSettings(params)
