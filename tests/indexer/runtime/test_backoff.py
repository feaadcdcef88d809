from indexer.runtime.periodic_tasks import Backoff


def test_delay_doubles_up_to_a_limit_and_resets_after_a_pause():
    backoff = Backoff()
    now = 1000
    for limit in (1, 2, 4, 8, 16, 30, 30):
        delay = backoff.compute_delay(now)
        assert 0.75 * limit <= delay <= limit
        now += delay

    assert backoff.compute_delay(now + 600) <= 1
