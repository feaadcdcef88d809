import pickle

import pytest

from descriptors import cmed, keypoints
from descriptors.embeddings import ModelIdentity
from indexer.models import CollectionSettings

RELEASED_DEFAULT_JSON = (
    '{"cmed":{"structure_types":9,"structure_source":"microstructure","depth":1,"side":256,'
    '"centred_hues":true,"root":true,"coherence":0.75,"edges":true},'
    '"invariants":{"kind":"steered","side":512,"points":500,"max_points":6000},"semantic":null}'
)


def test_default_settings_match_released_json():
    assert CollectionSettings().to_json() == RELEASED_DEFAULT_JSON
    assert CollectionSettings.from_json(RELEASED_DEFAULT_JSON) == CollectionSettings()


@pytest.mark.parametrize(
    "changes",
    [
        *({"cmed": params} for params in cmed.PRESETS.values()),
        *({"invariants": params} for params in keypoints.PRESETS.values()),
        {"semantic": ModelIdentity("owner/model", "0123abc", 384)},
    ],
)
def test_settings_survive_json_and_pickle_round_trips(changes):
    settings = CollectionSettings().replace_params(changes)

    assert changes.items() <= settings.params.items()
    from_json = CollectionSettings.from_json(settings.to_json())
    for restored in (from_json, pickle.loads(pickle.dumps(settings))):
        assert {restored} == {settings}
        assert restored.signature == settings.signature


def test_unknown_extractor_name_is_rejected():
    with pytest.raises(KeyError, match="mistyped"):
        CollectionSettings({"mistyped": None})
