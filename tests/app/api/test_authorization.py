"""Keys, roles, cookies and the checks of a server without keys."""

import socket
import stat

import httpx
import pytest

from indexer.engine import Engine
from indexer.settings import Settings
from tests.support.images import generate_jpeg
from tests.support.server import wait_until

FILE = {"file": ("a.jpg", generate_jpeg(1))}


def build_bearer_header(secret):
    return {"Authorization": f"Bearer {secret}"}


def get_status_before_body(server, path, length):
    host, port = server.url.removeprefix("http://").split(":")
    with socket.create_connection((host, port), timeout=30) as connection:
        connection.sendall(
            f"POST {path} HTTP/1.1\r\nHost: {host}\r\nContent-Length: {length}\r\n"
            "Content-Type: multipart/form-data; boundary=x\r\n\r\n".encode()
        )
        return int(connection.recv(100).split()[1])


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_without_keys_a_foreign_host_or_origin_is_rejected(server, headers, status):
    assert server.http.get("/v1/collections", headers=headers).status_code == status


@pytest.mark.parametrize(
    ("route", "length"), [("images", 2 * 10**9), ("batches", 21 * 10**9), ("classifier", 10**7)]
)
def test_a_body_over_its_limit_is_rejected_before_it_is_read(server, route, length):
    assert get_status_before_body(server, f"/v1/collections/c/{route}", length) == 413


class ProtectedServer:
    """A server on every interface, and an engine on the same store that creates keys."""

    def __init__(self, server, engine):
        self.server, self.http, self.access_keys = server, server.http, engine.access_keys
        self.first_secret = (server.data / "first-key.txt").read_text().strip()
        self.first_header = build_bearer_header(self.first_secret)

    def create_header(self, role, collection=None):
        return build_bearer_header(self.access_keys.create_key("test", role, collection).secret)


@pytest.fixture(scope="module")
def protected(create_server, tmp_path_factory):
    data = tmp_path_factory.mktemp("protected") / "store"
    with (
        create_server(data, "--host", "0.0.0.0") as server,
        Engine(build_settings(server)) as engine,
    ):
        protected = ProtectedServer(server, engine)
        for name in ("allowed", "other"):
            server.request_json(
                "POST",
                f"/collections/{name}/images",
                files=FILE,
                headers=protected.first_header,
            )
        yield protected


def build_settings(server):
    settings = {
        name.removeprefix("PICTRACE_").lower(): value
        for name, value in server.environment.items()
        if name.startswith("PICTRACE_")
    }
    return Settings(data=server.data, **settings)


def test_the_first_key_of_a_public_server_is_only_in_a_private_file(protected):
    data = protected.server.data
    assert stat.S_IMODE((data / "first-key.txt").stat().st_mode) == 0o600
    other_files = [protected.server.log, *data.glob("catalog.sqlite*")]
    assert not any(protected.first_secret.encode() in path.read_bytes() for path in other_files)


def test_every_route_requires_a_key_except_the_health_checks(protected):
    paths = protected.http.get("/openapi.json").json()["paths"]
    for path in paths.keys() - {"/healthz", "/readyz"}:
        for method in paths[path]:
            url = path.format(name="allowed", id=1, dismissal_id=1)
            for headers in ({}, build_bearer_header("wrong"), build_bearer_header("")):
                headers = {name: value.strip() for name, value in headers.items()}
                assert protected.http.request(method, url, headers=headers).status_code == 401, url
    assert protected.http.get("/readyz").status_code == 200
    assert get_status_before_body(protected.server, "/v1/collections/allowed/images", 10**6) == 401


@pytest.mark.parametrize(
    ("role", "statuses"),
    [("search", [200, 403, 403]), ("read", [200, 200, 403]), ("write", [200] * 3)],
)
def test_each_role_allows_only_its_routes(protected, role, statuses):
    headers, path = protected.create_header(role), "/v1/collections/allowed"
    responses = [
        protected.http.post(f"{path}/search", files=FILE, headers=headers),
        protected.http.get(f"{path}/images", headers=headers),
        protected.http.post(f"{path}/images", files=FILE, headers=headers),
    ]
    assert [response.status_code for response in responses] == statuses


def test_a_scoped_key_reveals_nothing_about_another_collection(protected):
    files = [("files", FILE["file"])]
    job = protected.server.request_json(
        "POST",
        "/collections/other/batches",
        files=files,
        headers=protected.first_header,
    )
    other_image = protected.server.request_json(
        "GET", "/collections/other/images", headers=protected.first_header
    )["images"][0]
    with httpx.Client(
        base_url=protected.server.url,
        headers=protected.create_header("write", "allowed"),
        trust_env=False,
    ) as http:
        assert [c["name"] for c in http.get("/v1/collections").json()["collections"]] == ["allowed"]
        assert http.get("/v1/jobs").json()["jobs"] == []
        for path in (
            "/v1/collections/other",
            "/v1/collections/absent",
            "/v1/jobs?collection=other",
            "/metrics",
        ):
            assert http.get(path).status_code == 403
        for path in (
            f"/v1/jobs/{job['id']}/items",
            f"/v1/collections/allowed/images/{other_image['id']}/file",
        ):
            assert http.get(path).status_code == 404
        assert http.post(f"/v1/jobs/{job['id']}/cancel").status_code == 404
        assert (
            http.post(
                "/v1/collections/allowed/search", data={"image_id": other_image["id"]}
            ).status_code
            == 404
        )


def test_the_cookie_is_http_only_and_rejected_from_other_origins(protected):
    with httpx.Client(base_url=protected.server.url, trust_env=False) as browser:
        cookie = (
            browser.post("/v1/session", headers=protected.create_header("write"))
            .headers["set-cookie"]
            .lower()
        )
        assert "httponly" in cookie
        assert "samesite=strict" in cookie
        assert browser.get("/v1/collections").status_code == 200
        assert (
            browser.put("/v1/collections/x", headers={"Origin": "http://127.0.0.1:1"}).status_code
            == 403
        )
        browser.delete("/v1/session")
        assert browser.get("/v1/collections").status_code == 401


def test_a_first_key_locks_a_loopback_server_and_revoking_it_does_not_unlock(
    create_server, tmp_path
):
    with create_server(tmp_path / "store") as server, Engine(build_settings(server)) as engine:
        assert server.http.get("/v1/collections").status_code == 200
        key, secret = engine.access_keys.create_key("only", "read")
        wait_until(lambda: server.http.get("/v1/collections").status_code == 401)
        assert (
            server.http.get("/v1/collections", headers=build_bearer_header(secret)).status_code
            == 200
        )

        engine.access_keys.revoke_key(key.id)
        assert engine.access_keys.has_any_key()
        assert (
            server.http.get("/v1/collections", headers=build_bearer_header(secret)).status_code
            == 401
        )
