"""A process pool for the evaluation protocols."""

import pytest

from indexer.runtime.process_pool import ProcessPool


@pytest.fixture(scope="module")
def pool():
    with ProcessPool(1) as pool:
        yield pool
