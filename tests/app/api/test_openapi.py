"""Requests generated from the OpenAPI document, valid and not, never get a 500."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings, strategies
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error

from tests.support.images import generate_jpeg

SEEDED = settings(
    max_examples=12,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)


@pytest.fixture
def isolated_server(create_server, tmp_path):
    # No real model is allowed, so that no generated request downloads one.
    with create_server(tmp_path / "store", semantic_models="/nowhere") as server:
        yield server


def test_no_request_is_a_server_error(isolated_server):
    document = schemathesis.openapi.from_url(f"{isolated_server.url}/openapi.json")
    operations = [operation.ok() for operation in document.get_all_operations()]
    statuses = set()

    def check_case(case, uses_existing_collection):
        # Most requests should get past "no such collection", to the code behind it.
        if uses_existing_collection and "name" in (case.path_parameters or {}):
            case.path_parameters["name"] = "default"
        response = case.call(proxies={"http": ""})
        case.validate_response(response, checks=[not_a_server_error])
        statuses.add(response.status_code)

    for operation in operations:
        isolated_server.add_image("default", generate_jpeg(1), key="k")
        cases = strategies.one_of(operation.as_strategy(mode) for mode in GenerationMode)
        SEEDED(given(cases, strategies.integers(0, 3))(check_case))()

    assert statuses >= {200, 404, 415, 422}
