"""Validation of training options."""

import math

import pytest

from indexer.classification.options import TrainingOptions


@pytest.mark.parametrize(
    "options",
    [
        {"ssm": "fast"},
        {"representation": "cnn"},
        {"slots": 0},
        {"alpha": 1.5},
        {"cost": math.nan},
        {"seed": -1},
        {"alpha": 0.5, "representation": "spm"},
    ],
)
def test_error_names_the_invalid_option(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        TrainingOptions(**options)
