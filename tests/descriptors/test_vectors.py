"""Fixed-point serialization of vectors."""

import numpy as np
import pytest

from descriptors.vectors import deserialize_vector, serialize_vector


def test_vectors_are_stored_as_little_endian_int16():
    data = serialize_vector(np.array([-1, 0, 1], np.float32))

    assert data == b"\x01\x80\x00\x00\xff\x7f"
    assert deserialize_vector(data).tolist() == [-1, 0, 1]


@pytest.mark.parametrize("value", [1.01, -2, np.nan])
def test_value_out_of_range_is_rejected(value):
    with pytest.raises(ValueError, match="-1 to 1"):
        serialize_vector(np.array([0, value], np.float32))
