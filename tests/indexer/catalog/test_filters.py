import json

import pytest

from indexer.catalog.edits import Edit
from indexer.catalog.images import Selection
from indexer.errors import InvalidRequestError
from tests.support.engine import add_image

LONG_TEXT = "x" * 5000
IMAGES = {
    "a/1": (["cat", "pet"], {"year": 1999, "day": "2020-05-01", "size": {"cm": 10}, "on": True}),
    "a/2": (["dog", "pet"], {"year": 2005.0, "sku": "007", "marks": [1, 9], "note": LONG_TEXT}),
    "A/3": ([], {"year": "1999", "sku": 7, "big": 2**63 + 1, "note": LONG_TEXT + "y"}),
    "a%4": (["Cat"], {"year": None, "on": False, "big": 2**63}),
}


@pytest.fixture(scope="module")
def select_keys(engine):
    for key, (labels, metadata) in IMAGES.items():
        add_image(engine, "filters", 1, key=key, labels=labels, metadata=metadata)
    add_image(engine, "filters-other", 1, key="a/9", labels=["cat"], metadata={"year": 1999})

    def select_keys(filter_text):
        images = engine.images.iterate_images("filters", Selection(filter=filter_text))
        return [image.key for image in images]

    return select_keys


@pytest.mark.parametrize(
    ("filter_object", "expected_keys"),
    [
        ({"labels": "cat"}, ["a/1"]),
        ({"labels": {"in": ["cat", "dog"]}}, ["a/1", "a/2"]),
        ({"labels": {"in": []}}, []),
        ({"labels": {"exists": False}}, ["A/3"]),
        ({"labels": {"not": "cat"}}, ["a/2", "A/3", "a%4"]),
        ({"all": [{"labels": "pet"}, {"not": {"labels": "dog"}}]}, ["a/1"]),
        ({"any": [{"labels": "dog"}, {"key": "A/3"}]}, ["a/2", "A/3"]),
        ({"key": {"prefix": "a/"}}, ["a/1", "a/2"]),
        ({"key": {"prefix": "a%"}}, ["a%4"]),
        ({"metadata.year": 1999}, ["a/1", "A/3"]),
        ({"metadata.year": 2005}, ["a/2"]),
        ({"metadata.year": {"gte": 1999, "lt": 2005}}, ["a/1"]),
        ({"metadata.year": {"exists": True}, "labels": "pet"}, ["a/1", "a/2"]),
        ({"metadata.year": {"exists": False}}, ["a%4"]),
        ({"metadata.sku": "007"}, ["a/2"]),
        ({"metadata.big": 2**63 + 1}, ["A/3"]),
        ({"metadata.on": False}, ["a%4"]),
        ({"metadata.day": {"gt": "2020-01-01"}}, ["a/1"]),
        ({"metadata.size.cm": {"lte": 10}}, ["a/1"]),
        ({"metadata.size": {"exists": True}}, ["a/1"]),
        ({"metadata.marks": 9}, ["a/2"]),
        ({"metadata.marks": {"gt": 4, "lt": 5}}, []),
        ({"metadata.note": LONG_TEXT}, ["a/2"]),
        ({"not": {"confidence": {"lt": 0.5}}}, list(IMAGES)),
        ({"id": {"gt": 0}, "width": 200}, list(IMAGES)),
        ({"id": 1e30}, []),
        ({"metadata.x' OR 1=1 --": "y"}, []),
    ],
    ids=lambda value: str(value)[:50],
)
def test_filter_selects_matching_images(select_keys, filter_object, expected_keys):
    assert select_keys(json.dumps(filter_object)) == expected_keys


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{}",
        "null",
        "[]",
        "labels=cat",
        '{"label": "cat"}',
        '{"labels": ["cat"]}',
        '{"labels": {}}',
        '{"labels": null}',
        '{"labels": {"like": "c"}}',
        '{"labels": "cat", "labels": "dog"}',
        '{"all": []}',
        '{"not": {}}',
        '{"key": {"prefix": ""}}',
        '{"key": 7}',
        '{"id": "7"}',
        '{"metadata.year": {"gt": NaN}}',
        '{"metadata.year": {"gt": true}}',
        '{"metadata.year": {"exists": 1}}',
        '{"labels": "\\u0000"}',
        '{"not":' * 20 + '{"labels": "cat"}' + "}" * 20,
        "[" * 100_000,
    ],
    ids=lambda text: text[:40],
)
def test_malformed_filter_is_rejected(select_keys, text):
    with pytest.raises(InvalidRequestError):
        select_keys(text)


def test_filter_selects_for_edit_and_delete_and_reflects_edits(engine, collection):
    for key in "abc":
        add_image(engine, collection, 1, key=key, labels=["old"] if key != "c" else [])
    labeled_old = Selection(filter='{"labels": "old"}')
    labeled_new = Selection(filter='{"labels": "new"}')

    assert engine.images.edit_images(collection, labeled_old, Edit(labels=["new"])) == 2
    assert engine.images.list_images(collection, labeled_old).total == 0
    assert engine.images.delete_images(collection, labeled_new) == 2
    assert [image.key for image in engine.images.iterate_images(collection)] == ["c"]
