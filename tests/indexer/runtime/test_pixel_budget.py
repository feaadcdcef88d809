import threading

from indexer.runtime.pixel_budget import PixelBudget
from tests.support.server import wait_until


def test_priority_request_is_served_before_earlier_background_request():
    budget = PixelBudget(100)
    served_priorities = []

    def reserve_pixels(has_priority):
        with budget.reserve_pixels(60, has_priority=has_priority):
            served_priorities.append(has_priority)

    threads = [threading.Thread(target=reserve_pixels, args=[value]) for value in (False, True)]
    with budget.reserve_pixels(60, has_priority=False):
        for thread in threads:
            thread.start()
        wait_until(lambda: budget._priority_waiter_count)
        assert served_priorities == []
    for thread in threads:
        thread.join()

    assert served_priorities == [True, False]
