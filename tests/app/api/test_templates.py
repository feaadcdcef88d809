"""What two images share with a registered template is no evidence of a match."""

import subprocess

import numpy as np
import pytest

from tests.support.images import encode_image
from tests.support.matching import resize_image
from tests.support.server import PICTRACE
from tests.support.templates import (
    generate_branded_image,
    generate_form,
    generate_frame,
    generate_logo,
)


def add_template(server, collection, rgb):
    files = {"file": ("template.png", encode_image(rgb, "PNG"))}
    return server.request_json("POST", f"/collections/{collection}/templates", files=files)


def search_keys(server, collection, rgb):
    query = encode_image(resize_image(rgb, 0.8), quality=75)
    return [hit["image"]["key"] for hit in server.search(collection, query, mode="match")["hits"]]


@pytest.mark.parametrize(
    ("template", "generate_image"),
    [
        (generate_frame(), generate_frame),
        (generate_logo(), generate_branded_image),
        (generate_form(), generate_form),
    ],
    ids=["frame", "logo", "form"],
)
def test_only_other_content_matches(server, collection, template, generate_image):
    for seed in (1, 2):
        server.add_image(collection, encode_image(generate_image(seed)), key=str(seed))
    assert search_keys(server, collection, generate_image(1)) == ["1", "2"]

    registered = add_template(server, collection, template)

    assert search_keys(server, collection, generate_image(1)) == ["1"]
    assert search_keys(server, collection, generate_image(3)) == []
    server.request_json("DELETE", f"/collections/{collection}/templates/{registered['id']}")
    assert search_keys(server, collection, generate_image(1)) == ["1", "2"]


def test_blank_form_still_matches_its_own_copy(server, collection):
    for key, form in (("blank", generate_form()), ("filled", generate_form(1))):
        server.add_image(collection, encode_image(form), key=key)
    add_template(server, collection, generate_form())

    assert search_keys(server, collection, generate_form()) == ["blank"]


def test_template_separates_variants(server, collection):
    path = f"/collections/{collection}/duplicates"

    def find_groups():
        server.wait_for_job(server.request_json("POST", path))
        groups = server.request_json("GET", path, params={"level": "variants"})["groups"]
        return [sorted(image["key"] for image in group["images"]) for group in groups]

    for key, seed, quality in (("a", 1, 90), ("a-copy", 1, 70), ("b", 2, 90)):
        server.add_image(collection, encode_image(generate_frame(seed), quality=quality), key=key)
    assert find_groups() == [["a", "a-copy", "b"]]

    add_template(server, collection, generate_frame())

    assert server.request_json("GET", path)["total"] == 0
    assert find_groups() == [["a", "a-copy"]]


def test_templates_are_listed_validated_and_deleted(server, collection):
    path = f"/collections/{collection}/templates"
    template = add_template(server, collection, generate_logo())
    assert add_template(server, collection, generate_logo()) == template
    assert server.request_json("GET", path) == {"templates": [template]}
    assert server.http.get(f"/v1{path}/{template['id']}/preview").content.startswith(b"\x89PNG")
    command = [PICTRACE, "templates", "--data", server.data, "--collection", collection]
    assert "template.png" in subprocess.check_output(command, env=server.environment, text=True)

    plain = {"file": encode_image(np.zeros((99, 99, 3), np.uint8))}
    assert server.http.post(f"/v1{path}", files=plain).json()["code"] == "too_little_detail"
    assert server.http.delete(f"/v1{path}", params={"id": 999}).status_code == 422
    assert server.http.delete(f"/v1{path}/{10**30}").json()["code"] == "no_such_template"
    assert server.request_json("DELETE", path) == {"deleted": 1}
