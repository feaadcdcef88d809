"""The HTTP interface of a real server."""

import json

import pytest

from tests.support.images import encode_image, generate_image, generate_jpeg


def parse_problem(response):
    assert response.headers["content-type"] == "application/problem+json"
    body = response.json()
    assert body["status"] == response.status_code
    assert body["detail"]
    return response.status_code, body["code"]


def test_an_image_is_added_read_edited_and_deleted(server, collection):
    images = f"/v1/collections/{collection}/images"
    fields = {"key": "a/b c", "labels": ["cat", "pet"], "metadata": '{"year": 1999}'}
    upload = {"files": {"file": ('é"; x.jpg', generate_jpeg(1))}, "data": fields}
    created, repeated = server.http.post(images, **upload), server.http.post(images, **upload)
    assert (created.status_code, repeated.status_code) == (201, 200)
    image = created.json()
    assert repeated.json() == image == server.http.get(f"{images}/{image['id']}").json()
    assert (image["labels"], image["metadata"], image["width"]) == (
        ["cat", "pet"],
        {"year": 1999},
        200,
    )
    assert server.http.get(images, params={"key": "a/b c"}).json()["images"] == [image]

    original = server.http.get(f"{images}/{image['id']}/file")
    assert original.content == generate_jpeg(1)
    assert original.headers["content-disposition"].startswith(
        "attachment; filename*=UTF-8''%C3%A9%"
    )
    assert image["file_size"] == len(generate_jpeg(1))

    edited = server.http.patch(f"{images}/{image['id']}", json={"remove_labels": ["pet"]})
    assert edited.json()["labels"] == ["cat"]
    assert server.http.delete(f"{images}/{image['id']}").status_code == 204
    assert parse_problem(server.http.delete(f"{images}/{image['id']}")) == (404, "no_such_image")
    assert server.search(collection, generate_jpeg(1))["hits"] == []


def test_a_preview_is_cached_until_the_image_is_replaced(server, collection):
    image = server.add_image(collection, generate_jpeg(1), key="a")
    path = f"/v1/collections/{collection}/images/{image['id']}/preview"
    first = server.http.get(path)
    assert first.headers["content-type"] == "image/jpeg"
    cached = {"If-None-Match": first.headers["etag"]}
    assert server.http.get(path, headers=cached).status_code == 304

    server.add_image(collection, generate_jpeg(2), key="a")

    repeated = server.http.get(path, headers=cached)
    assert repeated.status_code == 200 and repeated.content != first.content


def test_a_batch_may_exceed_the_default_limit_of_1000_form_parts(server, collection):
    files = {f"{n}.xmp": b"x" for n in range(1200)} | {"1.jpg": generate_jpeg(1), "bad.jpg": b"?"}
    response = server.http.post(
        f"/v1/collections/{collection}/batches",
        params={"exclude": "*.xmp"},
        files=[("files", file) for file in files.items()]
        + [("manifest", ("m.csv", b"file,key\n1.jpg,007"))],
    )
    assert response.status_code == 202

    job = server.wait_for_job(response.json())
    assert [job[n] for n in ("state", "total", "succeeded", "skipped", "failed")] == [
        "done",
        1202,
        1,
        1200,
        1,
    ]
    failed = server.request_json("GET", f"/jobs/{job['id']}/items", params={"state": "failed"})[
        "items"
    ]
    assert [(item["file"], item["code"]) for item in failed] == [("bad.jpg", "not_a_picture")]
    assert server.request_json("GET", "/jobs", params={"collection": collection})["jobs"] == [job]
    assert server.search(collection, generate_jpeg(1))["hits"][0]["image"]["key"] == "007"


def test_a_truncated_batch_is_rejected_entirely(server, collection):
    request = server.http.build_request(
        "POST",
        f"/v1/collections/{collection}/batches",
        files=[("files", ("1.jpg", generate_jpeg(1)))] * 2,
    )
    headers = {"content-type": request.headers["content-type"]}
    response = server.http.post(request.url, content=request.read()[:-500], headers=headers)

    assert parse_problem(response) == (422, "bad_request")
    assert server.request_json("GET", "/jobs", params={"collection": collection})["jobs"] == []


def test_a_search_reply_has_the_documented_shape(server, collection):
    source = server.add_image(collection, encode_image(generate_image(1, 400, 300)), key="source")
    other = server.add_image(collection, generate_jpeg(2))
    reply = server.search(collection, encode_image(generate_image(1, 400, 300)[50:250, 100:300]))

    match, similar = reply["hits"]
    assert (reply["verdict"], reply["pending"]) == ("match", 0)
    assert (match["image"], match["page"], match["kind"]) == (source, 1, "match")
    assert match["match"]["polygon"][0] == pytest.approx([100, 50], abs=2)
    assert match["match"].keys() == {
        *("relation", "probability", "inliers", "mirrored", "homography", "polygon"),
        *("query_overlap", "image_overlap", "query_polygon", "inverted"),
        *("differences", "changed_fraction"),
    }
    assert (similar["kind"], similar["match"], similar["distance"] > 0) == ("similar", None, True)
    by_id = server.search(collection, image_id=source["id"], mode="similar", distance="l2")
    assert [hit["image"] for hit in by_id["hits"]] == [other]


@pytest.mark.parametrize(
    "ranking", ["votes", "semilocal", "bayes", "bayes_unmatched", "bayes_semilocal"]
)
@pytest.mark.parametrize("invariants", ["steered", "differential"])
def test_the_papers_rankings_return_the_source_first(server, ranking, invariants):
    server.request_json("PUT", f"/collections/{invariants}", json={"invariants": invariants})
    for seed in range(5):
        server.add_image(invariants, generate_jpeg(seed), key=str(seed))
    crop = encode_image(generate_image(3, 200, 150)[10:140, 20:180])
    first = server.search(invariants, crop, mode="match", ranking=ranking, alpha=0.5)["hits"][0]

    assert (first["image"]["key"], first["match"]) == ("3", None)


def test_settings_are_stored_and_omitted_ones_are_unchanged(server, collection):
    path = f"/collections/{collection}"
    assert server.request_json("PUT", path)["cmed"] == "tuned"
    custom = server.request_json("PUT", path, json={"cmed": {"depth": 2}})["cmed"]
    server.request_json("PUT", path, json={"invariants": "differential"})

    stored = server.request_json("GET", path)
    assert (stored["cmed"], custom["depth"], stored["invariants"]) == (custom, 2, "differential")
    assert stored in server.request_json("GET", "/collections")["collections"]
    server.request_json("DELETE", path)
    assert parse_problem(server.http.get(f"/v1{path}")) == (404, "no_such_collection")


@pytest.mark.parametrize(
    ("content", "status"),
    [(b"", 415), (b"<html>404</html>", 415), (generate_jpeg(1)[:2000], 422)],
    ids=["empty", "html", "truncated"],
)
@pytest.mark.parametrize("route", ["images", "search"])
def test_an_invalid_file_is_rejected_with_its_cause(server, route, content, status):
    server.request_json("PUT", "/collections/errors")
    response = server.http.post(
        f"/v1/collections/errors/{route}", files={"file": ("a.jpg", content)}
    )

    assert parse_problem(response)[0] == status


FILE = {"file": ("a.jpg", generate_jpeg(1))}


@pytest.mark.parametrize(
    ("method", "path", "options", "expected"),
    [
        ("GET", "/nowhere/else", {}, (404, "not_found")),
        ("PUT", "/images", {}, (405, "method_not_allowed")),
        ("PUT", "", {"json": {"cmed": {"dept": 2}}}, (422, "bad_request")),
        ("PUT", "", {"json": {"cmed": {"depth": 99}}}, (422, "bad_request")),
        ("PUT", "%20x", {}, (422, "bad_collection_name")),
        ("DELETE", "/images", {}, (422, "nothing_selected")),
        ("DELETE", "/images?filter=", {}, (422, "bad_filter")),
        ("DELETE", "/images?key=a&fliter=x", {}, (422, "bad_request")),
        ("GET", "/images?cursor=x", {}, (422, "bad_cursor")),
        ("GET", f"/images/{10**30}", {}, (404, "no_such_image")),
        (
            "PATCH",
            "/images?key=a",
            {"content": json.dumps({"labels": ["\ud800"]})},
            (422, "bad_request"),
        ),
        ("POST", "/images", {"files": FILE, "data": {"metadata": "[1]"}}, (422, "bad_metadata")),
        ("POST", "/search", {}, (422, "no_query")),
        ("POST", "/search", {"files": FILE, "data": {"filters": "{}"}}, (422, "bad_request")),
        ("POST", "/search", {"files": FILE, "data": {"limit": 1001}}, (422, "bad_request")),
        ("POST", "/search", {"files": FILE, "data": {"region": "1,2,3"}}, (422, "bad_region")),
        ("POST", "/search", {"files": FILE, "data": {"region": "900,0,9,9"}}, (422, "bad_region")),
        ("POST", "/batches", {"files": FILE}, (422, "bad_request")),
        ("POST", "/classify", {"files": FILE}, (409, "no_classifier")),
        ("POST", "/classifier", {}, (422, "no_labels")),
        ("POST", "/classifier", {"json": {"alfa": 1}}, (422, "bad_request")),
    ],
)
def test_every_error_is_a_problem_with_a_stable_code(server, method, path, options, expected):
    server.request_json("PUT", "/collections/errors")
    response = server.http.request(method, f"/v1/collections/errors{path}", **options)

    assert parse_problem(response) == expected


def test_operators_get_health_metrics_and_request_ids(server, collection):
    server.add_image(collection, generate_jpeg(1))
    response = server.http.put(
        f"/v1/collections/{collection}", headers={"X-Request-ID": collection}
    )

    assert response.headers["x-request-id"] == collection
    assert [server.http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
    metrics = server.http.get("/metrics").text
    assert f'pictrace_images{{collection="{collection}"}} 1.0' in metrics
    assert '/collections/{name}/images",status="201"' in metrics
    assert f"[{collection}] PUT /v1/collections/{collection} 200" in server.log.read_text()


def test_a_repeated_field_is_rejected(server, collection):
    path = f"/v1/collections/{collection}/images"
    server.add_image(collection, encode_image(generate_image(1)), labels=["a", "b"])
    filters = [("filter", '{"key": "other"}'), ("filter", '{"labels": "a"}')]
    files = [("file", encode_image(generate_image(seed))) for seed in (2, 3)]

    replies = server.http.delete(path, params=filters), server.http.post(path, files=files)

    assert all("sent 2 times" in reply.json()["detail"] for reply in replies)
    assert server.request_json("GET", f"/collections/{collection}")["images"] == 1


def test_a_label_filter_matches_any_unicode_normalization(server, collection):
    server.add_image(collection, encode_image(generate_image(1)), labels=["cafe\u0301"])

    for condition in ("cafe\u0301", "caf\u00e9", {"prefix": "cafe\u0301"}):
        query = {"filter": json.dumps({"labels": condition})}
        assert (
            server.request_json("GET", f"/collections/{collection}/images", params=query)["total"]
            == 1
        )


def test_common_curl_mistakes_have_specific_errors(server, collection):
    path = f"/v1/collections/{collection}/images"
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    files = {"a": generate_jpeg(1), "b": generate_jpeg(1)[:900]}

    assert "put @" in server.http.post(path, files={"file": (None, "cat.jpg")}).text
    assert "Content-Type" in server.http.patch(f"{path}/1", content="{}", headers=form).text
    assert "second" in server.http.post("/v1/compare", files=files).text
