import os
import sys
import threading
import time

import psutil
import pytest

from indexer.errors import ShuttingDownError, UnavailableError
from indexer.runtime.process_pool import ProcessLostError, ProcessPool
from tests.support.server import wait_until


@pytest.mark.parametrize(
    ("call", "timeout", "expected_code"),
    [((os._exit, 1), None, "decoder_crashed"), ((time.sleep, 600), 0.5, "decoder_timed_out")],
)
def test_crash_or_timeout_fails_one_call_and_replaces_process(call, timeout, expected_code):
    with ProcessPool(1) as pool:
        first_pid = pool.run_function(os.getpid)
        with pytest.raises(ProcessLostError) as raised:
            pool.run_function(*call, timeout=timeout)

        assert raised.value.code == expected_code
        assert pool.run_function(os.getpid) != first_pid
        wait_until(lambda: not psutil.pid_exists(first_pid))


def test_killed_fork_server_is_restarted_and_its_children_keep_running():
    with ProcessPool(1) as old_pool, ProcessPool(1) as new_pool:
        child_pid = old_pool.run_function(os.getpid)
        fork_server = psutil.Process(old_pool.run_function(os.getppid))
        fork_server.kill()
        wait_until(lambda: fork_server.status() == psutil.STATUS_ZOMBIE)

        assert new_pool.run_function(os.getppid) != fork_server.pid
        assert old_pool.run_function(os.getpid) == child_pid


def test_map_concurrently_yields_results_and_errors_in_input_order():
    inputs = "0123456789" * 4 + "x"
    with ProcessPool(2) as pool:
        results = list(pool.map_concurrently(lambda text: pool.run_function(int, text), inputs))

    assert results[:-1] == list(range(10)) * 4
    assert isinstance(results[-1], ValueError)


def test_initializer_crash_raises_unavailable_error():
    with (
        ProcessPool(1, initializer=sys.exit) as pool,
        pytest.raises(UnavailableError, match="could not be started"),
    ):
        pool.run_function(os.getpid)


def test_close_interrupts_running_call_with_shutting_down_error():
    pool = ProcessPool(1)
    pool.run_function(os.getpid)
    threading.Timer(0.1, pool.close).start()

    with pytest.raises(ShuttingDownError):
        pool.run_function(time.sleep, 600)
