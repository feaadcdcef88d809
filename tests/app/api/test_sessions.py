"""Browser sessions, and requests that a proxy forwards to a server without keys."""

import pytest
from starlette.testclient import TestClient

from app.api.application import create_app
from indexer.engine import Engine
from indexer.maintenance.store_copy import backup_store
from indexer.management import access_keys
from indexer.settings import Settings


@pytest.fixture
def engine(open_engine, tmp_path):
    with open_engine(tmp_path / "store") as engine:
        yield engine


@pytest.fixture
def client(engine):
    with TestClient(create_app(engine, is_loopback=True), "http://127.0.0.1") as client:
        yield client


def sign_in(client, secret):
    client.cookies.clear()
    response = client.post("/v1/session", headers={"Authorization": f"Bearer {secret}"})
    assert secret not in response.headers["set-cookie"]
    return response.cookies["pictrace_session"]


def get_status(client, token, cookie_name="pictrace_session"):
    return client.get("/v1/collections", headers={"Cookie": f"{cookie_name}={token}"}).status_code


@pytest.mark.parametrize(
    "header", ["X-Forwarded-For", "Forwarded", "Via", "X-Forwarded-Proto", "X-Real-IP"]
)
def test_forwarded_request_needs_key(client, header):
    response = client.get("/v1/collections", headers={header: "127.0.0.1"})

    assert (response.status_code, response.json()["code"]) == (403, "forwarded_request")
    assert "pictrace keys create" in response.json()["detail"]
    assert client.get("/healthz", headers={header: "127.0.0.1"}).status_code == 200


def test_forwarded_request_with_key_is_served(engine, client):
    secret = engine.access_keys.create_key("a", "read").secret
    headers = {"Via": "1.1 proxy", "Authorization": f"Bearer {secret}"}

    assert client.get("/v1/collections", headers=headers).status_code == 200


def test_sign_out_ends_one_session_and_revocation_ends_all(engine, client):
    key, secret = engine.access_keys.create_key("a", "read")
    tokens = [sign_in(client, secret) for _ in range(2)]
    assert [get_status(client, token) for token in tokens] == [200, 200]

    assert client.delete("/v1/session").status_code == 204
    assert not client.cookies
    assert [get_status(client, token) for token in tokens] == [200, 401]

    engine.access_keys.revoke_key(key.id)
    assert get_status(client, tokens[0]) == 401


def test_token_and_key_are_not_interchangeable(engine, client):
    secret = engine.access_keys.create_key("a", "read").secret
    token = sign_in(client, secret)

    assert client.put("/v1/collections/c").status_code == 403
    assert "set-cookie" not in client.post("/v1/session").headers
    assert client.get("/v1/jobs", headers={"Authorization": f"Bearer {token}"}).status_code == 401
    assert get_status(client, secret) == get_status(client, secret, "pictrace_key") == 401


def test_session_expires_on_server(engine, client, monkeypatch):
    monkeypatch.setattr(access_keys, "SESSION_SECONDS", -1)
    key = engine.access_keys.create_key("a", "read").key

    assert get_status(client, engine.access_keys.create_session(key.id)) == 401


def test_oldest_sessions_of_key_are_deleted_at_limit(engine, client, monkeypatch):
    monkeypatch.setattr(access_keys, "MAX_SESSIONS_PER_KEY", 2)
    first, second = (engine.access_keys.create_key(name, "read").secret for name in "ab")
    tokens = [sign_in(client, secret) for secret in (first, second, second, second)]

    assert [get_status(client, token) for token in tokens] == [200, 401, 200, 200]


def test_backup_contains_keys_but_no_sessions(engine, tmp_path):
    key, secret = engine.access_keys.create_key("a", "read")
    token = engine.access_keys.create_session(key.id)

    backup_store(engine.settings, tmp_path / "backup")

    with Engine(Settings(data=tmp_path / "backup")) as restored:
        assert restored.access_keys.find_key(secret) == key
        assert restored.access_keys.find_session_key(token) is None
