"""Edits give the same result in any order of arrival."""

import random

import pytest

from indexer.catalog.edits import Edit, UserFields, apply_edit

NAMES = "abcd"


def generate_edit(rng):
    def sample_names():
        return rng.sample(NAMES, rng.randrange(3))

    metadata = {name: rng.choice([None, 1.5, "x"]) for name in sample_names()}
    return Edit(
        labels=rng.choice([None, None, sample_names()]),
        add_labels=sample_names(),
        remove_labels=sample_names(),
        metadata=rng.choice([None, metadata]),
        metadata_text={name: "1.50" for name in sample_names() if metadata.get(name) == 1.5},
        replaces_metadata=rng.random() < 0.3,
    )


def apply_all(versioned_edits):
    fields = UserFields()
    for version, edit in versioned_edits:
        fields = apply_edit(fields, edit, version)
    return sorted(fields.labels), fields.metadata, fields.metadata_text


@pytest.mark.parametrize("seed", range(4))
def test_result_is_independent_of_arrival_order(seed):
    rng = random.Random(seed)
    for _ in range(100):
        edits = [(version, generate_edit(rng)) for version in range(1, 6)]
        assert apply_all(rng.sample(edits, len(edits))) == apply_all(edits)


def test_new_value_clears_typed_spelling():
    typed = Edit(metadata={"a": 1.1, "b": 2.1}, metadata_text={"a": "1.10", "b": "2.10"})
    assert apply_all([(1, typed), (2, Edit(metadata={"a": 1.1}))])[2] == {"b": "2.10"}
