"""The registered extractors."""

import pytest

from descriptors.registry import get_extractor, list_extractors


def test_released_extractors_keep_their_names_and_order():
    names = [extractor.name for extractor in list_extractors()]

    assert names[:3] == ["cmed", "invariants", "semantic"]
    assert get_extractor("cmed").export_name == "cmed"
    assert get_extractor("semantic").export_name == "embedding"


@pytest.mark.parametrize("attribute", ["name", "id_prefix", "export_name"])
def test_extractor_identifiers_are_unique(attribute):
    values = [getattr(extractor, attribute) for extractor in list_extractors()]

    assert len(set(values)) == len(values)


def test_unknown_extractor_error_lists_names():
    with pytest.raises(KeyError, match=r"'sift'.*cmed, invariants, semantic"):
        get_extractor("sift")
