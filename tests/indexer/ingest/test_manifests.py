import json
import tracemalloc

import pytest

from indexer.errors import InvalidRequestError, TooLargeError
from indexer.ingest.manifests import ManifestRow, match_files, read_manifest

CLEAN = "file,key,labels,year,price\na.jpg,007,cat|pet,1999,19.90\nb.jpg,é,,,-3\n"
EXPECTED = [
    ("a.jpg", "007", ("cat", "pet"), {"year": 1999, "price": 19.9}),
    ("b.jpg", "é", (), {"price": -3}),
]


def parse_rows(text):
    return [(row.file, row.key, row.labels, row.metadata) for row in read_manifest(text.encode())]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "sep=;\n" + CLEAN.replace(",", ";").replace("19.90", "19,90"),
        CLEAN.replace("file,key,labels", "File,KEY,Labels"),
        CLEAN.replace("\n", ",,\n\n,,,,\n"),
        'Key\nOur 12" records; spring, 2020\n\n' + CLEAN,
        CLEAN + CLEAN,
        ",file,key,labels,year,price\n0,a.jpg,007,cat | pet|cat,1999,19.9\n1,b.jpg,é,,,-3",
        '{"File": "a.jpg", "key": "007", "labels": "cat|pet", "year": 1999, "price": 19.9}\n\n'
        '{"file": "b.jpg", "key": "é", "labels": [], "metadata": {"price": -3}}',
    ],
)
def test_equivalent_formats_give_equal_rows(text):
    assert parse_rows(text) == EXPECTED


@pytest.mark.parametrize("text", ["key\n7\n", '{"key": 7, "labels": null}'])
def test_omitted_fields_are_none(text):
    assert parse_rows(text) == [(None, "7", None, None)]


def test_rows_record_their_line_numbers():
    rows = read_manifest(b'Title\n\nkey,note\na,"two\nlines"\n\nb,x\n')

    assert [row.line for row in rows] == [4, 7]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *[
            (text, text)
            for text in ("007", "1e5", "1" * 20, "+49", "NaN", "1_000", "612 345 678", "٣")
        ],
        *[("0", 0), ("-12", -12), ("0.25", 0.25), ("1.234", 1.234), ("TRUE", True)],
        *[("\u22123", -3), ("\uff11\uff0e\uff15", 1.5), ("1.990E+01", 19.9), ("\uff10\uff17",) * 2],
    ],
)
def test_only_plain_numbers_are_parsed_as_numbers(cell, value):
    actual = parse_rows(f'key,value\na,"{cell}"')[0][3]["value"]

    assert (actual, type(actual)) == (value, type(value))


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    "column",
    [
        {"1,234": 1.234, "0,5": 0.5, "n/a": "n/a"},
        {"1,234": 1234, "-1,250.5": -1250.5, "007": "007"},
        {"1.234": 1234, "1.250,5": 1250.5, "1\u00a0250,5": 1250.5},
        {"1987.10": 1987.1, "10,20": 10.2},
        {"1,5": "1,5", "2,3,4": "2,3,4"},
    ],
)
def test_decimal_mark_is_inferred_per_column(separator, column):
    rows = [f'{number}{separator}"{cell}"' for number, cell in enumerate(column)]

    actual = parse_rows("\n".join([f"key{separator}kg", *rows]))

    assert [row[3]["kg"] for row in actual] == list(column.values())


def test_read_only_fields_are_ignored_only_in_image_records():
    fields = {"id": 1, "name": "a.jpg", "width": 30}
    image = fields | dict.fromkeys(("sha256", "height", "pages", "predicted_labels", "updated_at"))

    assert parse_rows(json.dumps({"key": "a", **fields}))[0][3] == fields
    assert parse_rows(json.dumps({"key": "a", **image, "metadata": {"x": 1}}))[0][3] == {"x": 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"file,key\n", "no rows"),
        (b"picture,tags\na.jpg,cat", "no column named file or key.*picture,tags"),
        ("key\na\né".encode("cp1252"), "Line 3.*0xe9.*CSV UTF-8"),
        ("key\na".encode("utf-16"), "Line 1.*CSV UTF-8"),
        ("key\na".encode("utf-16-le"), "Line 1.*CSV UTF-8"),
        (b"key,labels\n,cat", "Line 2.*neither"),
        (b"key,labels\na,cat,dog", "Line 2.*'dog'.*no name"),
        (b'key,labels\na,"cat\nb,dog', "Line 2.*quote"),
        (b"key,Key\na,b", "Line 1.*two columns"),
        (b"key,labels\na,cat\na,dog", "Line 3.*'a' is also on line 2"),
        (b"key;kg\na;1.234", "Line 2.*'1.234'.*1.2340.*1234"),
        (b'key,kg\na,"1,234"', "Line 2.*'1,234'"),
        (b"key,metadata\na,blue", "Line 2.*'blue'"),
        (b'[{"key": "a"}]', "JSON Lines"),
        (b'{"key": "a"}\n{"key": ', "Line 2.*not JSON"),
        (b'{"key": "a"}\n[1]', "Line 2.*not an object"),
        (b'{"key": "a", "x": NaN}', "Line 1.*not JSON"),
        (b'{"key": "\\ud800"}', "Line 1.*not JSON"),
        (b'{"key": 1.10}', "Line 1.*1.1 is not text"),
        (b'{"key": "a", "x": 1, "metadata": {"x": 2}}', "Line 1.*'x'"),
        pytest.param(b'{"key": ' + b"[" * 100_000, "Line 1.*deeply", id="nested"),
    ],
)
def test_error_names_line_and_value(content, message):
    with pytest.raises(InvalidRequestError, match=message):
        read_manifest(content)


def test_oversized_manifest_is_rejected():
    with pytest.raises(TooLargeError):
        read_manifest(b"key\n" + b"a\n" * 1_000_000)


def match_names(files, paths):
    return match_files(
        [ManifestRow(2 + n, file, "k", None, None) for n, file in enumerate(files)], paths
    )


@pytest.mark.parametrize(
    ("files", "paths", "expected"),
    [
        (["b.jpg", None, "gone.jpg", "a.jpg"], ["a.jpg", "b.jpg", "c.jpg"], [3, 0, None]),
        ([".\\x\\cafe\u0301.jpg"], ["x/caf\u00e9.jpg"], [0]),
        (["a.jpg"], ["x/a.jpg", "a.jpg"], [None, 0]),
        (["a.jpg", "x/a.jpg"], ["top/x/a.jpg", "top/a.jpg", "__MACOSX/a.jpg"], [1, 0, None]),
        (["a.jpg"], ["x/y/a.jpg", "z/b.jpg"], [0, None]),
        (["A.JPG", "b.jpg"], ["a.jpg", "B.jpg", "b.jpg"], [0, None, 1]),
        (["C:\\photos\\a.jpg"], ["a.jpg"], [0]),
        (["old/a.jpg", "a.jpg"], ["a.jpg"], [1]),
        (["cats/1.jpg"], ["dogs/1.jpg"], [None]),
    ],
)
def test_rows_match_files(files, paths, expected):
    assert match_names(files, paths) == expected


@pytest.mark.parametrize(
    ("files", "paths", "message"),
    [
        (["a.jpg"], ["x/a.jpg", "y/a.jpg"], "Line 2.*x/a.jpg.*y/a.jpg"),
        (["a.jpg"], ["a.jpg", "a.jpg"], "Line 2.*rename"),
        (["a.jpg", "x/a.jpg"], ["x/a.jpg"], "Line 3.*line 2"),
        (["cats/1.jpg", "dogs/1.jpg"], ["1.jpg"], "Line 3.*line 2"),
    ],
)
def test_ambiguous_match_is_rejected(files, paths, message):
    with pytest.raises(InvalidRequestError, match=message):
        match_names(files, paths)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("key,n\na,1987.1\nb,1987.10\nc,1987.100\nd,TRUE", [None, "1987.10", "1987.100", None]),
        ('key,n\na,"10,20"\nb,"1.250,5"\nc,7\nd,007', ["10,20", "1.250,5", None, None]),
        ('key,metadata\na,"{""n"": 1.10}"\nb,"{""n"": ""1.10""}"', ["1.10", None]),
        ('{"key": "a", "n": 1.10}\n{"key": "b", "Metadata": {"n": 1e3}}', ["1.10", "1e3"]),
    ],
)
def test_typed_spelling_is_kept_if_number_prints_differently(content, expected):
    assert [row.metadata_text.get("n") for row in read_manifest(content.encode())] == expected


def test_rows_that_differ_only_in_spelling_are_not_repeats():
    with pytest.raises(InvalidRequestError, match="also on line 2"):
        read_manifest(b"key,n\na,1987.1\na,1987.10")


def test_rows_are_not_held_in_memory():
    row_count = 3000
    content = b"key,labels,year\n" + b"".join(b"%d,cat,1999\n" % n for n in range(row_count))
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_manifest(content)) == row_count
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert peak_bytes < 250 * row_count
