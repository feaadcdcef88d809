import time

import pytest

from indexer.runtime.process_pool import ProcessLostError, ProcessPool
from indexer.runtime.stages import COMPUTE_TIMEOUT_SECONDS, Stage


def test_call_uses_pool_timeout_unless_overridden():
    with ProcessPool(1, timeout=0.1) as pool:
        stage = Stage(pool, lambda _: None)

        stage.run_function(time.sleep, 0.3, timeout=COMPUTE_TIMEOUT_SECONDS)
        with pytest.raises(ProcessLostError, match=r"timed out after 0\.1 s"):
            list(stage.map_function(time.sleep, [(600,)]))


def test_split_stages_report_progress_in_proportion_to_weights():
    fractions = []
    with ProcessPool(1) as pool:
        first, second = Stage(pool, fractions.append).split_progress(1, 3)

        assert first.run_function(abs, -1) == 1
        assert list(second.map_function(abs, [(-2,), (-3,), (-4,)])) == [2, 3, 4]

    assert fractions == [0.25, 0.5, 0.75, 1.0]
