import io

import pytest
from fastapi.testclient import TestClient

from app.api.application import create_app
from tests.support.images import encode_image, generate_image
from tests.support.matching import resize_image

ORIGINAL = generate_image(1)


def list_groups(server, collection, **query):
    return server.request_json("GET", f"/collections/{collection}/duplicates", params=query)


def test_copies_are_found_listed_and_dismissed(server, collection):
    path = f"/collections/{collection}/duplicates"
    small = server.add_image(collection, encode_image(resize_image(ORIGINAL, 0.625)[:, ::-1]))
    best = server.add_image(collection, encode_image(ORIGINAL))
    server.add_image(collection, encode_image(generate_image(2)))
    empty_page = {"groups": [], "total": 0, "next_cursor": None, "unverified": 0}
    assert list_groups(server, collection) == empty_page

    response = server.http.post(f"/v1{path}")
    assert (response.status_code, response.json()["kind"]) == (202, "duplicates")
    job = server.wait_for_job(response.json())
    assert (job["state"], job["total"], job["succeeded"]) == ("done", 3, 3)

    (group,) = list_groups(server, collection)["groups"]
    added_fields = {"collection": collection, "shares_file": False}
    assert group["images"] == [image | added_fields for image in (best, small)]
    assert group["reclaimable_bytes"] == small["file_size"]
    assert list_groups(server, collection, level="exact")["total"] == 0
    pair = {"a": small["id"], "b": best["id"], "relation": "copy", "mirrored": True}
    assert group["pairs"] == [pair | {"probability": pytest.approx(1, abs=0.02)}]

    assert (
        server.request_json(
            "POST", f"{path}/dismiss", json={"image_ids": [best["id"], small["id"]]}
        )
        is None
    )
    assert list_groups(server, collection)["total"] == 0
    assert server.request_json("GET", f"/collections/{collection}")["images"] == 3

    (dismissal,) = server.request_json("GET", f"{path}/dismissals")["dismissals"]
    assert dismissal["image_ids"] == [small["id"], best["id"]]
    server.request_json("DELETE", f"{path}/dismissals/{dismissal['id']}")
    assert list_groups(server, collection)["groups"] == [group]
    assert server.request_json("GET", f"{path}/dismissals")["dismissals"] == []


@pytest.mark.parametrize("location", ["json", "params"])
def test_against_is_taken_from_the_body_or_the_query(server, collection, location):
    other = f"{collection}-train"
    server.add_image(collection, encode_image(resize_image(ORIGINAL, 0.625)))
    server.add_image(other, encode_image(ORIGINAL))

    path = f"/collections/{collection}/duplicates"
    server.wait_for_job(server.request_json("POST", path, **{location: {"against": other}}))

    (group,) = list_groups(server, collection, against=other)["groups"]
    assert [image["collection"] for image in group["images"]] == [other, collection]
    assert list_groups(server, collection)["total"] == 0


@pytest.mark.parametrize(
    ("method", "suffix", "options", "status"),
    [
        ("POST", "", {"json": {"against": "nowhere"}}, 404),
        ("POST", "", {"json": {"against": "no/name"}}, 422),
        ("POST", "", {"json": {"agianst": "nowhere"}}, 422),
        ("POST", "", {"data": {"against": "nowhere"}}, 422),
        ("POST", "", {"json": {"against": "a"}, "params": {"against": "b"}}, 422),
        ("GET", "", {"params": {"against": "nowhere"}}, 404),
        ("GET", "", {"params": {"cursor": "-1"}}, 422),
        ("GET", "", {"params": {"cursor": "9" * 30}}, 422),
        ("GET", "", {"params": {"limit": 0}}, 422),
        ("GET", "", {"params": {"level": "similar"}}, 422),
        ("GET", "/dismissals", {"params": {"cursor": "x"}}, 422),
        ("DELETE", "/dismissals", {"params": {"image_id": [1, 10**30]}}, 404),
        ("DELETE", "/dismissals", {"params": {"id": "1"}}, 422),
        ("DELETE", "/dismissals/absent", {}, 404),
        ("POST", "/dismiss", {"json": {"image_ids": [1, 1]}}, 422),
        ("POST", "/dismiss", {"json": {"image_ids": [-1, 10**30]}}, 404),
    ],
)
def test_invalid_requests_are_rejected(server, collection, method, suffix, options, status):
    server.request_json("PUT", f"/collections/{collection}", json={})
    path = f"/v1/collections/{collection}/duplicates{suffix}"
    assert server.http.request(method, path, **options).status_code == status


def test_a_scoped_key_reveals_nothing_about_another_collection(open_engine, tmp_path):
    with open_engine(tmp_path, processes=1) as engine:
        allowed_id, other_id = (
            engine.uploads.add_image(name, io.BytesIO(encode_image(ORIGINAL)), "a.jpg").image.id
            for name in ("allowed", "other")
        )
        secret = engine.access_keys.create_key("shop", "write", "allowed").secret
        app = create_app(engine, is_loopback=False)
        client = TestClient(app, headers={"Authorization": f"Bearer {secret}"})
        path = "/v1/collections/allowed/duplicates"

        for against, statuses in {"allowed": [200, 202], "other": [403], "absent": [403]}.items():
            fields = {"against": against}
            replies = (
                client.get(path, params=fields),
                client.post(path, params=fields),
                client.post(path, json=fields),
            )
            assert sorted({reply.status_code for reply in replies}) == statuses
        for hidden_id in (other_id, other_id + 1):
            reply = client.post(f"{path}/dismiss", json={"image_ids": [allowed_id, hidden_id]})
            assert (
                reply.json()["detail"] == f"There is no image {hidden_id} in collection 'allowed'."
            )
        engine.duplicates.dismiss_images("allowed", [allowed_id, other_id])
        assert client.get(f"{path}/dismissals").json()["dismissals"] == []
        assert client.delete(f"{path}/dismissals").status_code == 204
        assert len(engine.duplicates.list_dismissals("allowed").dismissals) == 1
