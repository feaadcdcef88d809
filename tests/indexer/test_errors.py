import pickle

import pytest

from indexer.errors import DiskFullError, FileTooLargeError, NotFoundError


@pytest.mark.parametrize(
    "error", [NotFoundError("no_such_job", "No job 1."), FileTooLargeError(5), DiskFullError()]
)
def test_pickling_preserves_type_code_and_detail(error):
    restored = pickle.loads(pickle.dumps(error))

    assert (type(restored), restored.code, str(restored)) == (type(error), error.code, error.detail)
