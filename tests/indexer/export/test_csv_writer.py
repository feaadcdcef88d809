"""CSV export: round trip through the manifest parser, and formula escaping."""

import csv
import io
import json
import re
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from indexer.export.csv_writer import MAX_METADATA_COLUMNS, write_csv
from indexer.ingest.manifests import read_manifest

SPECIAL_TOKENS = [
    *"=+-@\"'|,;[]{} \t\r\n\\",
    *("007", "1", "1.5", ",500", "true"),
    *("key", "File", "labels", "a", "metadata", "id (read-only)"),
]


def create_image(key, labels=(), metadata=None, name="a.jpg", metadata_text=None):
    return SimpleNamespace(
        id=1,
        key=key,
        name=name,
        sha256="ab" * 32,
        width=4,
        height=3,
        pages=1,
        labels=labels,
        predicted_labels=labels,
        metadata=metadata or {},
        metadata_text=metadata_text or {},
        updated_at=datetime(2020, 1, 2, tzinfo=UTC),
    )


texts = st.one_of(
    st.lists(st.sampled_from(SPECIAL_TOKENS), max_size=4).map("".join), st.text(max_size=5)
)
scalars = st.one_of(
    texts, st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False, allow_infinity=False)
)
metadata_values = st.one_of(scalars, st.lists(scalars, max_size=2), st.dictionaries(texts, scalars))
image_lists = st.lists(
    st.builds(
        create_image,
        texts.filter(bool),
        st.lists(texts.filter(bool), max_size=3, unique=True),
        st.dictionaries(texts, metadata_values, max_size=4),
        texts,
    ),
    min_size=1,
    max_size=4,
    unique_by=lambda image: image.key,
)


def export_csv(images):
    output = io.StringIO(newline="")
    write_csv(lambda: iter(images), "uuid", output)
    return output.getvalue()


def serialize_editable_fields(records):
    """Serialize as JSON, which distinguishes 1, 1.0 and true."""
    return [
        json.dumps([record.key, record.labels, record.metadata], sort_keys=True)
        for record in records
    ]


def assert_round_trip(text, images):
    rows = read_manifest(text.encode())
    assert serialize_editable_fields(rows) == serialize_editable_fields(images)


@pytest.mark.slow
@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(image_lists)
def test_export_round_trips_and_contains_no_formula(images):
    text = export_csv(images)

    assert_round_trip(text, images)
    assert_round_trip(re.sub(r"b1\.[\w=-]+(?=\r\n)", "", text), images)
    for delimiter in ",;":
        for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter):
            for cell in row:
                assert not re.match(r"\s*[=+@-]", cell) or re.fullmatch(r"-[\d.]+", cell)


def test_ordinary_values_are_plain_cells():
    image = create_image("007", ["cat", "pet"], {"name": "Tom, the cat", "kg": -4.5})

    header, row = export_csv([image]).splitlines()

    assert header.startswith("key,labels,kg,name,metadata,id (read-only),")
    assert row.startswith('007,cat|pet,-4.5,"Tom, the cat",,1,a.jpg,')


def test_metadata_beyond_column_limit_uses_json_column():
    images = [
        create_image(str(index), metadata={f"field {index}": index})
        for index in range(2 * MAX_METADATA_COLUMNS)
    ]

    text = export_csv(images)

    assert text.splitlines()[0].count("field") == MAX_METADATA_COLUMNS
    assert_round_trip(text, images)


def test_numbers_are_exported_as_typed():
    metadata_text = {"a": "1987.10", "b": "10,20", "c": "1,234", "d": "1e3"}
    metadata = {"a": 1987.1, "b": 10.2, "c": 1234, "d": 1000.0}
    image = create_image("k", metadata=metadata, metadata_text=metadata_text)

    text = export_csv([image])

    assert text.splitlines()[1].startswith('k,,1987.10,"10,20","1,234",1e3,,')
    assert [(row.metadata, row.metadata_text) for row in read_manifest(text.encode())] == [
        (metadata, metadata_text)
    ]


def test_column_with_decimal_comma_round_trips_without_baseline():
    images = [
        create_image("a", metadata={"kg": 0.5}, metadata_text={"kg": "0,5"}),
        create_image("b", metadata={"kg": 1.234}),
    ]

    assert_round_trip(re.sub(r"b1\.\S+", "", export_csv(images)), images)
