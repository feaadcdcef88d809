"""Importing an exported CSV after edits to it, to the collection, or by a spreadsheet."""

import csv
import io
import json

import pytest

from indexer.catalog.images import Selection
from indexer.catalog.writer import Edit
from indexer.errors import InvalidRequestError
from indexer.export.csv_writer import write_csv
from indexer.ingest.manifests.baseline import Baseline
from tests.support.engine import add_image, get_images_by_key, get_item_outcomes, submit_batch

MANIFEST = b"key,labels,number,date,city\n008,cat|old,1987.10,2020-01-02,Oslo\n8,007,5,,Rome"
CONVERSIONS = {"008": "8", "007": "7", "1987.10": "1987.1", "2020-01-02": "1/2/2020"}


@pytest.fixture
def saved_rows(engine, collection):
    """The exported rows of the keys 008 and 8, as a spreadsheet saves them."""
    add_images(engine, collection)
    get_item_outcomes(engine, submit_batch(engine, collection, [], MANIFEST))
    output = io.StringIO(newline="")
    uuid = engine.collections.get_collection(collection).uuid
    write_csv(lambda: engine.images.iterate_images(collection), uuid, output)
    return [
        {column: CONVERSIONS.get(cell, cell) for column, cell in row.items()}
        for row in csv.DictReader(output.getvalue().splitlines())
    ]


def add_images(engine, collection):
    for seed, key in enumerate(("008", "8")):
        add_image(engine, collection, seed, key=key)


def import_rows(engine, collection, rows):
    output = io.StringIO(newline="")
    writer = csv.DictWriter(output, rows[0].keys(), delimiter=";")
    writer.writeheader()
    writer.writerows(rows)
    return get_item_outcomes(
        engine, submit_batch(engine, collection, [], output.getvalue().encode())
    )


def get_fields(engine, collection):
    return {
        key: (set(image.labels), image.metadata, image.metadata_text)
        for key, image in get_images_by_key(engine, collection).items()
    }


def test_only_edited_cells_are_applied(engine, collection, saved_rows):
    edit = Edit(add_labels=["later"], metadata={"date": "unknown"})
    engine.images.edit_images(collection, Selection(key="008"), edit)
    saved_rows[0] |= {"labels": "cat|new", "city": "Bonn"}

    import_rows(engine, collection, saved_rows)

    assert get_fields(engine, collection) == {
        "008": (
            {"cat", "new", "later"},
            {"number": 1987.1, "date": "unknown", "city": "Bonn"},
            {"number": "1987.10"},
        ),
        "8": ({"007"}, {"number": 5, "city": "Rome"}, {}),
    }


def test_whole_rows_are_applied_to_another_collection(engine, collection, saved_rows):
    other_collection = f"{collection}-2"
    add_images(engine, other_collection)

    import_rows(engine, other_collection, saved_rows)

    assert get_fields(engine, other_collection) == get_fields(engine, collection)


def test_id_and_hash_identify_row_without_baseline(engine, collection, saved_rows):
    import_rows(
        engine,
        collection,
        [row | {"baseline (read-only)": "", "labels": row["city"]} for row in saved_rows],
    )

    labels = {key: image.labels for key, image in get_images_by_key(engine, collection).items()}
    assert labels == {"008": ["Oslo"], "8": ["Rome"]}


@pytest.mark.parametrize("cells", [{}, {"baseline (read-only)": ""}])
def test_row_of_deleted_image_changes_no_other(engine, collection, saved_rows, cells):
    engine.images.delete_images(collection, Selection(key="008"))
    add_image(engine, collection, 5, key="008")
    expected = get_fields(engine, collection)

    outcomes = import_rows(engine, collection, [saved_rows[0] | cells])

    assert list(outcomes.values()) == [("failed", "no_such_image")]
    assert get_fields(engine, collection) == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [({"key": "9"}, "exported as '008'"), ({"baseline (read-only)": "b1.eJw="}, "damaged")],
)
def test_edited_key_or_baseline_is_rejected(engine, collection, saved_rows, cells, message):
    with pytest.raises(InvalidRequestError, match=f"Line 2.*{message}"):
        import_rows(engine, collection, [saved_rows[0] | cells])


@pytest.mark.parametrize(
    ("condition", "expected"),
    [("1987.10", ["008"]), ("1987.1", []), (1987.1, ["008"]), ({"gt": 1987}, ["008"])],
)
def test_reimported_number_is_filtered_by_text_and_value(
    engine, collection, saved_rows, condition, expected
):
    import_rows(engine, collection, saved_rows)
    selection = Selection(filter=json.dumps({"metadata.number": condition}))

    assert [image.key for image in engine.images.iterate_images(collection, selection)] == expected


def test_unedited_json_record_changes_nothing(engine, collection):
    image = add_image(engine, collection, 1, key="a", metadata={"kg": 5.0, "tags": [1.5]})
    baseline = Baseline.from_image(image, engine.collections.get_collection(collection).uuid)
    record = {"key": "a", "metadata": image.metadata, "baseline": baseline.encode_token()}
    engine.images.edit_images(collection, Selection(key="a"), Edit(metadata={"kg": 6, "tags": []}))

    outcomes = get_item_outcomes(engine, submit_batch(engine, collection, [], [record]))

    assert outcomes == {"a": ("skipped", "unchanged")}
    assert get_images_by_key(engine, collection)["a"].metadata == {"kg": 6, "tags": []}
