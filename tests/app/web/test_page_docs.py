"""Swagger UI at /docs, with a file selected and every other field at its default."""

import json

import pytest

from tests.support.browser import click_button
from tests.support.images import encode_image, generate_image


def execute_operation(page, operation_id, *file_contents, expected_status, fields=None):
    """Submit the form, assert `expected_status`, and return the JSON body."""
    block = page.locator(f".opblock[id$='-{operation_id}']")
    block.locator(".opblock-summary-control").click()
    block.get_by_role("button", name="Try it out").click()
    if operation_id == "add_batch":  # Adds a file input that stays empty.
        block.locator("[data-property-name=files]").get_by_role("button", name="Add").click()
    for index, content in enumerate(file_contents):
        file = {"name": f"{operation_id}.jpg", "mimeType": "image/jpeg", "buffer": content}
        block.locator("input[type=file]").nth(index).set_input_files(file)
    for name, value in (fields or {}).items():
        block.get_by_placeholder(name, exact=True).fill(value)
        block.page.wait_for_timeout(500)  # Swagger UI debounces text input.
    with page.expect_response("**/v1/**") as response_info:
        click_button(block, "Execute")
    body = response_info.value.text()
    assert response_info.value.status == expected_status, body
    block.locator(".opblock-summary-control").click()
    return json.loads(body)


@pytest.fixture
def page(open_page, server):
    yield open_page(server, "/docs")
    server.http.delete("/v1/collections/default")


def test_add_and_search_succeed_with_default_form_values(page, server):
    first_rgb, second_rgb = generate_image(1), generate_image(2)

    image = execute_operation(page, "add_image", encode_image(first_rgb), expected_status=201)
    assert (image["labels"], image["metadata"]) == ([], {})
    job = execute_operation(page, "add_batch", encode_image(second_rgb), expected_status=202)
    assert (server.wait_for_job(job)["succeeded"], job["total"]) == (1, 1)

    result = execute_operation(
        page, "search", encode_image(second_rgb[20:, 30:]), expected_status=200
    )
    hits = [(hit["kind"], hit["image"]["name"]) for hit in result["hits"]]
    assert hits == [("match", "add_batch.jpg"), ("similar", "add_image.jpg")]
    assert execute_operation(page, "list_images", expected_status=200)["total"] == 2


def test_search_by_image_id_succeeds_with_empty_file_input(page, server):
    image = server.add_image("default", encode_image(generate_image(1)))

    result = execute_operation(
        page, "search", expected_status=200, fields={"image_id": str(image["id"])}
    )

    assert result["verdict"] == "no_match"


def test_requests_stay_under_path_prefix_of_proxy(open_page, server):
    page = open_page(server, "/healthz")

    def forward_request(route):
        _, prefix, path = route.request.url.partition("/prefix/")
        if prefix:
            route.fulfill(response=route.fetch(url=f"{server.url}/{path}"))
        else:
            route.fulfill(status=404)

    page.route("**/*", forward_request)
    page.goto("/prefix/docs")

    assert "collections" in execute_operation(page, "list_collections", expected_status=200)
