"""A blob store in an S3-compatible bucket. Credentials are read from the `AWS_*` variables."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import S3Store

from indexer.errors import ConflictError, InvalidRequestError, UnavailableError
from indexer.storage.atomic_files import create_partial_file

_MAX_CONCURRENT_PUTS = 8
_MAX_CONCURRENT_PARTS = 2
_READ_TIMEOUT_SECONDS = 10
# The read timeout also runs while a file, or a 5 MB part of a larger one, is being sent.
_PUT_READ_TIMEOUT_SECONDS = 30
_ERROR_CODE_PATTERN = re.compile(r"<Code>([\w.]+)</Code>")
# Errors of GetObject that concern one object: it is archived, or a policy or its key forbids it.
_OBJECT_ERROR_PATTERN = re.compile(
    r"InvalidObjectState|AccessDenied|InvalidRequest|KMS\.(Disabled|NotFound|KMSInvalidState)Exception"
)


class S3BlobStore:
    def __init__(self, url: str, scratch_directory: Path) -> None:
        self.location = url
        self._scratch_directory = scratch_directory
        self._client = _create_client(url, _READ_TIMEOUT_SECONDS)
        self._put_client = _create_client(url, _PUT_READ_TIMEOUT_SECONDS)

    def put_blobs(self, contents: Mapping[str, bytes | Path]) -> None:
        put_blob = partial(self._put_client.put, max_concurrency=_MAX_CONCURRENT_PARTS)
        with _translate_errors(), ThreadPoolExecutor(_MAX_CONCURRENT_PUTS) as executor:
            list(executor.map(put_blob, contents.keys(), contents.values()))

    @contextmanager
    def fetch_blob(self, name: str) -> Iterator[Path]:
        with create_partial_file(self._scratch_directory) as path:
            with _translate_errors(is_read=True), path.open("wb") as output:
                output.writelines(self._client.get(name).stream())
            yield path

    def delete_blobs(self, names: Sequence[str]) -> None:
        with _translate_errors():
            self._client.delete(list(names))

    def list_blobs(self) -> Iterator[str]:
        with _translate_errors():
            names = (entry["path"] for batch in self._client.list() for entry in batch)
            yield from (name for name in names if name.count("/") == 2)


def _create_client(url: str, read_timeout_seconds: int) -> S3Store:
    for variable, value in os.environ.items():
        # obstore does not validate the endpoint, and panics on the first request.
        if variable.startswith("AWS_ENDPOINT") and not re.fullmatch(r"https?://\S+", value):
            detail = f"{variable} must be unset, or start with https:// or http://."
            raise InvalidRequestError("bad_setting", detail)
    try:
        return S3Store.from_url(
            url,
            client_options={
                "allow_http": True,
                "read_timeout": timedelta(seconds=read_timeout_seconds),
                "timeout": timedelta(hours=1),
            },
            # Fail fast: a request gets a prompt error, and jobs have their own retry loop.
            retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=5)},
        )
    except BaseError, ValueError:
        detail = (
            "PICTRACE_FILES_URL must have the form s3://BUCKET/PREFIX. Check it and the `AWS_*` "
            "variables."
        )
        raise InvalidRequestError("bad_setting", detail) from None


@contextmanager
def _translate_errors(*, is_read: bool = False) -> Iterator[None]:
    try:
        yield
    except (BaseError, FileNotFoundError) as error:
        match = _ERROR_CODE_PATTERN.search(str(error))
        error_code = match[1] if match else None
        # A 404 for the bucket, or from a proxy, must not be reported as a missing blob.
        if is_read and error_code == "NoSuchKey":
            raise
        if is_read and error_code and _OBJECT_ERROR_PATTERN.fullmatch(error_code):
            detail = (
                f"The object store returned {error_code} for this file. Restore it from its "
                "archive storage class or allow access to it, then retry."
            )
            raise ConflictError("original_unavailable", detail) from error
        if error_code:
            detail = (
                f"The object store returned {error_code}. If this persists, check that the bucket "
                "in PICTRACE_FILES_URL exists and that the `AWS_*` credentials can access it."
            )
        else:
            detail = "The object store is unavailable: " + str(error).partition("\n")[0]
        raise UnavailableError("files_unavailable", detail) from error
