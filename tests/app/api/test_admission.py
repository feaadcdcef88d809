from contextlib import ExitStack

import pytest

from app.api.admission import AdmissionControl
from indexer.errors import UnavailableError


def admit_until_rejected(admission, stack, key_id):
    for admitted_count in range(1000):
        try:
            stack.enter_context(admission.admit_request(key_id))
        except UnavailableError:
            return admitted_count
    pytest.fail("no request was rejected")


def test_each_key_gets_its_share_when_all_slots_are_in_use():
    admission = AdmissionControl(12)
    with ExitStack() as stack:
        counts = [admit_until_rejected(admission, stack, key_id) for key_id in (1, 2, 3, 1)]
        assert counts == [12, 6, 4, 0]
    with ExitStack() as stack:
        assert admit_until_rejected(admission, stack, 2) == 12
