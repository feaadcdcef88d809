import gzip
import io
import lzma
import stat
import struct
import tarfile
import zipfile
import zlib

import numpy as np
import pytest

from indexer.errors import InvalidRequestError, TooLargeError
from indexer.ingest.archives import iterate_members
from indexer.ingest.exclusions import get_exclusion_reason
from tests.support.images import encode_image, generate_image

rng = np.random.default_rng(0)
FILES = {"a.jpg": rng.bytes(3000), "été/" + "b" * 150: rng.bytes(70_000), "empty": b""}
KINDS = ["zip", "tar", "gz", "bz2", "xz"]


def create_zip(files, **fields):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            for field, value in fields.items():
                setattr(entry, field, value)
            archive.writestr(entry, content)
    return buffer.getvalue()


def create_tar(files, compression="", format=tarfile.PAX_FORMAT, **fields):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}", format=format) as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            entry.type = tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE
            for field, value in fields.items():
                setattr(entry, field, value)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def create_archive(kind, files):
    if kind == "zip":
        return create_zip(files, compress_type=zipfile.ZIP_DEFLATED)
    return create_tar(files, "" if kind == "tar" else kind)


def read_members(content, **limits):
    """Return each member's bytes, or its error code."""
    contents = {}
    for member in iterate_members("upload", io.BytesIO(content), **limits):
        try:
            with member.open() as stream:
                contents[member.path] = stream.read()
            assert member.size == len(contents[member.path])
        except InvalidRequestError as error:
            contents[member.path] = error.code
    return contents


@pytest.mark.parametrize("kind", KINDS)
def test_files_are_yielded_and_directories_are_not(kind):
    assert read_members(create_archive(kind, {"été/": b"", **FILES})) == FILES


@pytest.mark.parametrize("kind", KINDS)
def test_members_can_be_skipped_unread(kind):
    members = iterate_members("upload", io.BytesIO(create_archive(kind, FILES)))

    assert next(members).open().read(10) == FILES["a.jpg"][:10]
    assert [member.path for member in members] == list(FILES)[1:]


def test_gnu_long_names_and_concatenated_archives_are_read():
    content = create_tar(FILES, format=tarfile.GNU_FORMAT) + create_tar({"more": b"1"})
    in_two_streams = lzma.compress(content[:5000]) + lzma.compress(content[5000:])

    assert read_members(content) == read_members(in_two_streams) == FILES | {"more": b"1"}


@pytest.mark.parametrize(
    "content", [b"", b"PK", encode_image(generate_image(0)), gzip.compress(b"notes", mtime=0)]
)
def test_other_formats_are_not_archives(content):
    stream = io.BytesIO(content)

    assert iterate_members("photos.zip", stream) is None
    assert stream.tell() == 0


@pytest.mark.parametrize("kind", ["zip", "tar"])
@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("../../etc/a.jpg", "etc/a.jpg"),
        ("/./a.jpg", "a.jpg"),
        ("trip\\a.jpg", "trip/a.jpg"),
        ("cafe\u0301.jpg", "caf\u00e9.jpg"),
        ("a\x1b[2J.jpg", "a\ufffd[2J.jpg"),
    ],
)
def test_member_paths_are_sanitized(kind, name, path):
    assert read_members(create_archive(kind, {name: b"1"})) == {path: b"1"}


def test_sanitized_macos_icon_file_is_still_excluded():
    (path,) = read_members(create_zip({"trip/Icon\r": b""}))

    assert get_exclusion_reason(path)


@pytest.mark.parametrize(("system", "name"), [(3, "e\u0301.jpg".encode()), (0, b"\x82.jpg")])
def test_macos_and_windows_name_encodings_are_decoded(system, name):
    content = create_zip({"x" * len(name): b"1"}, create_system=system).replace(
        b"x" * len(name), name
    )

    assert read_members(content) == {"é.jpg": b"1"}


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (create_zip({"a": b"b"}, create_system=3, external_attr=stat.S_IFLNK << 16), "not_a_file"),
        (create_zip({"a": b"b"}, compress_type=zipfile.ZIP_BZIP2), "unsupported_compression"),
        (create_tar({"a": b""}, type=tarfile.SYMTYPE, linkname="b" * 200), "not_a_file"),
        (create_tar({"a": b""}, type=tarfile.LNKTYPE, linkname="b"), "not_a_file"),
        (create_tar({"a": b""}, type=tarfile.CHRTYPE), "not_a_file"),
        (create_tar({"a": b"b"}, pax_headers={"GNU.sparse.major": "1"}), "not_a_file"),
    ],
    ids=["zip link", "bzip2", "tar link", "hard link", "device", "sparse"],
)
def test_unreadable_member_reports_its_cause(content, code):
    assert read_members(content) == {"a": code}


def test_encrypted_member_fails_alone():
    content = bytearray(create_zip(FILES))
    content[content.index(b"PK\x01\x02") + 8] |= 1

    assert read_members(bytes(content)) == FILES | {"a.jpg": "encrypted_file"}


def test_member_with_bad_checksum_fails_alone():
    content = create_zip(FILES).replace(FILES["a.jpg"][:8], bytes(8))

    assert read_members(content) == FILES | {"a.jpg": "damaged_archive"}


def test_bad_gzip_checksum_is_reported():
    content = create_archive("gz", FILES)

    assert read_members(content[:-8] + bytes(4) + content[-4:])["upload"] == "damaged_archive"


@pytest.mark.parametrize("kind", KINDS)
def test_truncated_archive_is_reported(kind):
    content = create_archive(kind, FILES)

    contents = read_members(content[: len(content) // 2])

    assert contents["upload"] == "damaged_archive"
    assert contents.get("a.jpg") == (None if kind in ("zip", "bz2") else FILES["a.jpg"])


@pytest.mark.parametrize("rest", [b"", b"?" * 2048], ids=["truncated", "bad header"])
def test_tar_damage_between_members_is_reported(rest):
    content = create_tar({"a": b"1", "b": b"2"})[:1024] + rest

    assert read_members(content) == {"a": b"1", "upload": "damaged_archive"}


@pytest.mark.parametrize("kind", ["zip", "gz", "bz2", "xz"])
def test_corruption_is_always_detected(kind):
    rng = np.random.default_rng(1)
    files = {"a": b"abc" * 100, "b": rng.bytes(100)}
    content = create_archive(kind, files)
    for _ in range(200):
        corrupted = bytearray(content)
        corrupted[rng.integers(6, len(content))] = rng.integers(256)
        if iterate_members("upload", io.BytesIO(corrupted)) is not None:
            contents = list(read_members(bytes(corrupted)).values())
            assert contents == list(files.values()) or any(
                isinstance(item, str) for item in contents
            )


@pytest.mark.parametrize("kind", ["zip", "gz"])
def test_excessive_directory_entries_are_rejected(kind):
    with pytest.raises(TooLargeError, match="10 files"):
        read_members(
            create_archive(kind, {f"{number}/": b"" for number in range(200)}), max_files=10
        )


def test_oversized_member_is_rejected_before_skipping_it():
    entry = tarfile.TarInfo("Thumbs.db")
    entry.size = 1 << 50

    with pytest.raises(TooLargeError):
        list(iterate_members("upload", io.BytesIO(entry.tobuf())))


def test_oversized_extended_header_is_not_loaded():
    entry = tarfile.TarInfo("header")
    entry.size, entry.type = 1 << 30, tarfile.XHDTYPE

    with pytest.raises(InvalidRequestError, match="impossible size"):
        next(iterate_members("upload", io.BytesIO(entry.tobuf()))).open()


def test_overlapping_zip_entries_are_rejected():
    content = create_zip({"a": FILES["a.jpg"]})
    start, end = content.index(b"PK\x01\x02"), content.index(b"PK\x05\x06")
    directory = content[start:end] * 50
    end_record = struct.pack("<4s4H2IH", b"PK\x05\x06", 0, 0, 50, 50, len(directory), start, 0)

    members = iterate_members("upload", io.BytesIO(content[:start] + directory + end_record))

    assert [member.path for member in members] == ["a", "upload"]


@pytest.mark.parametrize(("checked_name", "expected"), [(b"_.jpg", "猫.jpg"), (b"old", "_.jpg")])
def test_unicode_path_field_is_used_unless_entry_was_renamed(checked_name, expected):
    data = struct.pack("<BL", 1, zlib.crc32(checked_name)) + "猫.jpg".encode()
    extra = struct.pack("<HH", 0x7075, len(data)) + data

    assert read_members(create_zip({"_.jpg": b"x"}, extra=extra, create_system=0)) == {
        expected: b"x"
    }


@pytest.mark.parametrize(
    "names",
    [
        ("[Content_Types].xml", "_rels/.rels", "word/document.xml"),
        ("mimetype", "content.xml", "META-INF/manifest.xml"),
    ],
)
def test_office_document_is_one_failure(names):
    assert read_members(create_zip(dict.fromkeys(names, b"x"))) == {"upload": "not_a_picture"}
