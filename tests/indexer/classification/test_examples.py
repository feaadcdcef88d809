"""Validation of label sets, and the stratification of a training set."""

import pytest

from indexer.classification.examples import build_training_set, validate_label_sets
from indexer.errors import PictraceError


@pytest.mark.parametrize(
    ("label_sets", "code", "message"),
    [
        ([], "no_labels", "at least 3 images each"),
        ([()] * 9, "no_labels", "at least 3 images each"),
        ([("cat",)] * 9, "one_label", "3 with another label"),
        ([("cat",)], "one_label", "2 more as 'cat', 3 with another label"),
        ([("cat",)] * 9 + [("dog", "dog", "dog")], "too_few_examples", "2 more as 'dog'"),
        ([("cat", "pet")] * 9, "labels_never_differ", "lack one of these labels"),
        ([(str(number),) for number in range(1001)] * 3, "too_many_labels", "Merge labels"),
    ],
)
def test_validation_error_names_the_remedy(label_sets, code, message):
    with pytest.raises(PictraceError, match=message) as exception_info:
        validate_label_sets(label_sets)

    assert exception_info.value.code == code


def test_prefixes_and_folds_are_stratified():
    label_sets = [("common",)] * 100 + [("rare",)] * 5 + [("usual",)] * 20 + [("typo",), ()]

    training_set = build_training_set(label_sets, seed=0)

    assert training_set.labels == ("common", "rare", "usual")
    assert training_set.excluded_labels == {"typo": 1}
    assert sorted(training_set.rows) == list(range(125))
    assert training_set.targets[:15].sum(axis=0).tolist() == [5, 5, 5]
    assert training_set.targets[:61].sum(axis=0).tolist() == [46, 5, 10]
    for fold in range(5):
        assert training_set.targets[training_set.folds == fold].sum(axis=0).tolist() == [20, 1, 4]


def test_excluded_second_label_does_not_make_the_set_multilabel():
    label_sets = [("cat",)] * 3 + [("dog",)] * 3

    assert not build_training_set([*label_sets, ("cat", "typo")], seed=0).is_multilabel
    assert build_training_set([*label_sets, ("cat", "dog")], seed=0).is_multilabel
