"""Descriptor ids, and the parts of the `Extractor` protocol that generic code relies on."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import pytest

from descriptors import cmed, embeddings, keypoints
from descriptors.cmed import CmedParams
from descriptors.decoding import Page
from descriptors.embeddings import ModelIdentity
from descriptors.extractor import DescriptorConfig
from descriptors.keypoints import DifferentialParams, SteeredParams
from descriptors.registry import get_extractor, list_extractors
from tests.support.images import generate_image

MODEL = ModelIdentity("facebook/dinov2-small", "0" * 40, 384)
DEFAULT_CONFIGS = [
    DescriptorConfig(extractor, extractor.default_params)
    for extractor in list_extractors()
    if not extractor.is_optional
]


# Computed by release 0.1.0. If one changes, existing stores extract every image again.
@pytest.mark.parametrize(
    ("name", "params", "expected_id"),
    [
        ("cmed", cmed.PRESETS["tuned"], "cmed1-9984b7a77f"),
        ("cmed", cmed.PRESETS["paper"], "cmed1-796f9bcb19"),
        ("cmed", CmedParams(28, "correlation", 2, 128, False, True, 1, False), "cmed1-622fd5630c"),
        ("invariants", keypoints.PRESETS["steered"], "points1-f3d213e16e"),
        ("invariants", keypoints.PRESETS["differential"], "points1-ceb6cdfdb2"),
        ("invariants", SteeredParams(side=256, points=100, max_points=200), "points1-eaa3cc52aa"),
        (
            "invariants",
            DifferentialParams(invariants=9, scales=3, side=256, spacing=16),
            "points1-e9624e8831",
        ),
        ("semantic", MODEL, "model1-f49b8b16c6"),
    ],
)
def test_descriptor_id_matches_release(name, params, expected_id):
    assert DescriptorConfig(get_extractor(name), params).descriptor_id == expected_id


def test_renaming_a_field_keeps_descriptor_id():
    @dataclass(frozen=True)
    class RenamedIdentity:
        ID_KEYS: ClassVar[Mapping[str, str]] = frozendict(
            repository="name", commit="revision", length="dimensions"
        )
        length: int
        commit: str
        repository: str

    params = RenamedIdentity(MODEL.dimensions, MODEL.revision, MODEL.name)

    assert DescriptorConfig(embeddings.EXTRACTOR, params).descriptor_id == "model1-f49b8b16c6"


def test_added_parameter_changes_descriptor_id_only_if_not_default():
    @dataclass(frozen=True)
    class ExtendedParams(CmedParams):
        gamma: float = 1.0

    default_config = DescriptorConfig(cmed.EXTRACTOR, ExtendedParams())
    changed_config = DescriptorConfig(cmed.EXTRACTOR, ExtendedParams(gamma=2.2))

    assert default_config.descriptor_id == "cmed1-9984b7a77f"
    assert changed_config.descriptor_id != "cmed1-9984b7a77f"


@pytest.mark.parametrize("config", DEFAULT_CONFIGS, ids=lambda config: config.name)
def test_unpickled_config_is_the_same_dictionary_key(config):
    assert pickle.loads(pickle.dumps(config)) in {config}


@pytest.mark.parametrize("config", DEFAULT_CONFIGS, ids=lambda config: config.name)
def test_deserialize_accepts_only_complete_data(config):
    features = config.extract_features(Page(generate_image(0), 320, 240), is_query=False)
    data = config.serialize_features(features)

    assert config.serialize_features(config.deserialize_features(data)) == data
    for length in (0, 1, len(data) - 2):
        with pytest.raises(ValueError):
            config.deserialize_features(data[:length])


@pytest.mark.parametrize("setting", ["tuned", "paper", CmedParams(depth=2)])
def test_format_setting_inverts_resolve_setting(setting):
    params = cmed.EXTRACTOR.resolve_setting(setting)

    assert isinstance(params, CmedParams)
    assert cmed.EXTRACTOR.format_setting(params) == setting


def test_model_setting_is_formatted_as_model_name():
    assert embeddings.EXTRACTOR.format_setting(MODEL) == "facebook/dinov2-small"


def test_unknown_preset_error_lists_presets():
    with pytest.raises(ValueError, match=r"'fast'.*tuned, paper"):
        cmed.EXTRACTOR.resolve_setting("fast")
