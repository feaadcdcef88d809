"""Loads the arrays that scripts/learn_constants.py learns from generated images."""

from functools import cache
from importlib import resources

import numpy as np
from numpy.typing import NDArray


@cache
def load_constant(name: str) -> NDArray[np.float32]:
    with (resources.files(__package__) / "constants.npz").open("rb") as file:
        return np.load(file)[name].astype(np.float32)
