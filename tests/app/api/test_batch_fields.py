"""The text fields of a batch, and file names in forms."""

import pytest

from tests.support.images import generate_jpeg


def list_images(server, collection):
    return server.request_json("GET", f"/collections/{collection}/images")["images"]


def test_batch_labels_are_added_and_replace_none(server, collection):
    server.add_image(collection, generate_jpeg(1), "1.jpg", labels=["old"])
    files = [("files", (f"trip/{name}/1.jpg", generate_jpeg(1))) for name in ("cats", "sale")]
    fields = {"add_labels": ["x", "y"], "label_by_folder": "true"}
    path = f"/collections/{collection}/batches"
    server.wait_for_job(server.request_json("POST", path, files=files, data=fields))

    (image,) = list_images(server, collection)
    assert sorted(image["labels"]) == ["cats", "old", "sale", "x", "y"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"label_by_folder": "maybe"}, "true or false"), ({"add_labels": "x" * 201}, "200")],
)
def test_invalid_text_field_is_rejected(server, collection, fields, cause):
    files = {"files": ("1.jpg", generate_jpeg(1))}
    response = server.http.post(f"/v1/collections/{collection}/batches", files=files, data=fields)

    assert (response.status_code, cause in response.json()["detail"]) == (422, True)


def test_quotation_mark_in_a_file_name_is_restored(server, collection):
    server.add_image(collection, generate_jpeg(1), '12" single.jpg')
    server.wait_for_job(server.submit_batch(collection, {'7" 100%.jpg': generate_jpeg(2)}))

    names = [image["name"] for image in list_images(server, collection)]
    assert names == ['12" single.jpg', '7" 100%.jpg']
