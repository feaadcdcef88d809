import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from indexer.errors import ConflictError, InvalidRequestError, UnavailableError
from indexer.storage.s3 import S3BlobStore


def test_misconfiguration_is_not_reported_as_missing_blob(object_store, tmp_path, monkeypatch):
    def fetch_missing_blob(url):
        with S3BlobStore(url, tmp_path).fetch_blob("a/b/c"):
            pass

    with pytest.raises(FileNotFoundError):
        fetch_missing_blob(object_store.create_prefix())
    with pytest.raises(UnavailableError, match="NoSuchBucket"):
        fetch_missing_blob("s3://mistyped/prefix")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(UnavailableError, match="credentials"):
        fetch_missing_blob(object_store.create_prefix())
    endpoint_without_scheme = object_store.variables["AWS_ENDPOINT_URL"].removeprefix("http://")
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint_without_scheme)
    with pytest.raises(InvalidRequestError, match="AWS_ENDPOINT_URL must"):
        fetch_missing_blob(object_store.create_prefix())


@pytest.mark.parametrize(
    ("status", "code", "expected_error"),
    [
        (403, "InvalidObjectState", ConflictError),
        (400, "KMS.DisabledException", ConflictError),
        (503, "SlowDown", UnavailableError),
        (403, "InvalidAccessKeyId", UnavailableError),
    ],
)
def test_only_an_error_of_one_object_is_permanent(
    tmp_path, monkeypatch, status, code, expected_error
):
    class ErrorHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(f"<Error><Code>{code}</Code></Error>".encode())

    with HTTPServer(("127.0.0.1", 0), ErrorHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        blob_store = S3BlobStore("s3://bucket/prefix", tmp_path)
        with pytest.raises(expected_error, match=code), blob_store.fetch_blob("a/b/c"):
            pass
        server.shutdown()
