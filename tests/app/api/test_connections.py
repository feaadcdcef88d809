"""Long URLs, malformed and stalled requests, spooling, listening addresses and shutdown."""

import asyncio
import http.client
import json
import socket
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import urlencode

import httpx
import psutil
import pytest
import uvicorn
from uvicorn.server import ServerState

from app.api import http_protocol
from app.api.problems import MEDIA_TYPE
from app.api.server import _create_listener
from tests.support.engine import add_image
from tests.support.images import generate_jpeg
from tests.support.server import wait_until

FILE_PART_HEAD = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'


def open_connection(server):
    return socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), timeout=60)


def start_upload(server, route, secret="none"):
    """Return a connection on which the head of a request with a 9 MB body has been sent."""
    connection = open_connection(server)
    connection.sendall(
        f"POST /v1/collections/c/{route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000\r\n"
        f"Authorization: Bearer {secret}\r\nContent-Type: multipart/form-data; boundary=x\r\n"
        "Expect: 100-continue\r\n\r\n".encode()
    )
    assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    return connection


def read_problem(connection):
    with closing(http.client.HTTPResponse(connection)) as response:
        response.begin()
        assert response.getheader("content-type") == MEDIA_TYPE
        return response.status, json.load(response)["code"]


def test_filter_with_10000_values_fits_in_url(server, collection):
    keys = [f"photos/2020/summer holiday/IMG_{number}.jpg" for number in range(10_000)]
    server.add_image(collection, generate_jpeg(1), key=keys[-1])
    server.add_image(collection, generate_jpeg(2), key="other")
    query = urlencode({"filter": json.dumps({"key": {"in": keys}})})

    with closing(http.client.HTTPConnection(server.url.removeprefix("http://"))) as connection:
        connection.request("GET", f"/v1/collections/{collection}/images?{query}")
        page = json.load(connection.getresponse())

    assert [image["key"] for image in page["images"]] == [keys[-1]]


@pytest.mark.parametrize(
    ("head_start", "padding_bytes", "expected"),
    [
        (b"GET /v1/jobs?", 6_000_000, (414, "head_too_large")),
        (b"GET /v1/jobs HTTP/1.1\r\nHost: localhost\r\nX: ", 6_000_000, (431, "head_too_large")),
        (b"GET /v1/jobs?a b", 1, (400, "bad_request")),
    ],
)
def test_invalid_head_returns_problem(server, head_start, padding_bytes, expected):
    with open_connection(server) as connection:
        connection.sendall(head_start + b"x" * padding_bytes + b"\r\n\r\n")
        assert read_problem(connection) == expected


@pytest.mark.parametrize(
    ("head", "expected"), [(b"", b""), (b"GET / HTTP/1.1\r\nHo", b"HTTP/1.1 408")]
)
def test_incomplete_head_times_out(monkeypatch, head, expected):
    monkeypatch.setattr(http_protocol, "READ_TIMEOUT_SECONDS", 0.1)
    config = uvicorn.Config(lambda scope, receive, send: None, log_config=None, ws="none")

    async def read_response():
        client_socket, server_socket = socket.socketpair()
        client_socket.sendall(head)
        transport, _ = await asyncio.get_running_loop().connect_accepted_socket(
            lambda: http_protocol.HttpProtocol(config, ServerState(), {}), server_socket
        )
        reader, writer = await asyncio.open_connection(sock=client_socket)
        with closing(transport), closing(writer):
            return await asyncio.wait_for(reader.read(), 60)

    assert asyncio.run(read_response())[:12] == expected


def test_large_upload_spools_to_scratch_directory(server):

    def list_spool_files():
        # The spool file has no name, so `open_files` omits it.
        links = [str(path.resolve()) for path in descriptor_directory.iterdir()]
        return [link for link in links if link.endswith("(deleted)")]

    if not psutil.LINUX:
        pytest.skip("needs /proc")
    descriptor_directory = Path(f"/proc/{server.process.pid}/fd")
    with start_upload(server, "images") as connection:
        connection.sendall(FILE_PART_HEAD + bytes(3_000_000))
        assert any(f"{server.data}/scratch/" in link for link in wait_until(list_spool_files))


def test_stalled_requests_block_no_other_key_and_get_503_at_shutdown(
    create_server, open_engine, tmp_path
):
    data = tmp_path / "store"
    local_backend = {"database_url": None, "files_url": None}
    with open_engine(data, **local_backend) as engine:
        add_image(engine, "c", 1)
        first, second = (engine.access_keys.create_key(name, "write").secret for name in "ab")

    with create_server(data, database_url="", files_url="") as server, ExitStack() as stack:
        uploads = [
            stack.enter_context(start_upload(server, route, first))
            for route in ["batches"] * 60 + ["images"] * 4
        ]
        server.http.headers["Authorization"] = f"Bearer {first}"
        assert server.http.get("/v1/collections").status_code == 503
        server.http.headers["Authorization"] = f"Bearer {second}"
        assert server.search("c", generate_jpeg(1))["verdict"] == "match"

        server.process.terminate()
        assert {read_problem(upload) for upload in uploads} == {(503, "shutting_down")}
        assert server.process.wait(60) == 0
        assert "Traceback" not in server.log.read_text()


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="needs IPv6")
def test_ipv6_wildcard_accepts_ipv4():
    with _create_listener("::", 0) as listener:
        socket.create_connection(("127.0.0.1", listener.getsockname()[1])).close()
