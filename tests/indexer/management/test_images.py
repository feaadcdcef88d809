import io

import pytest
from PIL import ExifTags, Image

from descriptors.decoding import UnsupportedFormatError
from indexer.catalog.edits import Edit
from indexer.catalog.images import Selection
from indexer.errors import InvalidRequestError, NotFoundError, TooLargeError
from indexer.ingest.staging import StagedOriginals
from indexer.storage.blob_store import get_preview_name
from indexer.storage.uploads import Upload
from tests.support.engine import (
    add_image,
    get_images_by_key,
    list_blob_hashes,
    search_keys,
)
from tests.support.images import encode_image, generate_image, generate_jpeg


def test_upload_to_existing_key_replaces_content_and_keeps_omitted_fields(engine, collection):
    first = add_image(engine, collection, 1, key="k", labels=["cat"], metadata={"year": 1999})
    second = add_image(engine, collection, 2, "new.jpg", key="k", labels=["dog"])

    assert (second.id, second.name, second.labels) == (first.id, "new.jpg", ["dog"])
    assert second.metadata == {"year": 1999}
    assert search_keys(engine, collection, generate_jpeg(2), mode="match") == ["k"]
    assert search_keys(engine, collection, generate_jpeg(1), mode="match") == []
    assert engine.collections.get_collection(collection).image_count == 1


def test_keyless_upload_is_identified_by_content_and_name(engine, collection):
    first = add_image(engine, collection, 1, "IMG_0001.jpg")

    assert add_image(engine, collection, 1, "IMG_0001.jpg") == first
    assert add_image(engine, collection, 2, "IMG_0001.jpg").id != first.id
    assert add_image(engine, collection, 1, "other.jpg").id != first.id


def test_keyless_upload_does_not_overwrite_image_with_its_generated_key(engine, collection):
    key = add_image(engine, collection, 1).key
    replaced = add_image(engine, collection, 2, key=key)

    assert add_image(engine, collection, 1).id != replaced.id
    assert engine.images.get_image(collection, replaced.id) == replaced


def test_ids_are_never_reused(engine, collection):
    first = add_image(engine, collection, 1, key="k")
    engine.images.delete_images(collection, Selection(id=first.id))

    assert add_image(engine, collection, 1, key="k").id > first.id


def test_image_is_not_accessible_through_another_collection(engine, collection):
    image, other = add_image(engine, collection, 1), f"{collection}-other"
    add_image(engine, other, 2)

    with pytest.raises(NotFoundError):
        engine.images.get_image(other, image.id)
    assert engine.images.delete_images(other, Selection(id=image.id)) == 0


def test_edit_merges_metadata_and_adjusts_labels(engine, collection):
    image = add_image(engine, collection, 1, labels=["a", "b"], metadata={"x": 1, "y": 2, "z": 1})
    edit = Edit(add_labels=[" c "], remove_labels=["a"], metadata={"x": None, "z": True})
    engine.images.edit_images(collection, Selection(id=image.id), edit)

    edited = engine.images.get_image(collection, image.id)
    assert edited.labels == ["b", "c"]
    assert edited.metadata == {"y": 2, "z": True}
    assert edited.metadata["z"] is True


def test_empty_selection_is_rejected(engine, collection):
    add_image(engine, collection, 1)

    with pytest.raises(InvalidRequestError, match="Select images"):
        engine.images.delete_images(collection, Selection())
    with pytest.raises(InvalidRequestError, match="Select images"):
        engine.images.edit_images(collection, Selection(), Edit(labels=["x"]))


@pytest.mark.parametrize("order", ["oldest", "newest"])
def test_pagination_lists_every_image_once(engine, collection, order):
    ids = [add_image(engine, collection, 1, key=str(number)).id for number in range(7)]
    listed, cursor = [], None
    for _ in range(3):
        page = engine.images.list_images(collection, order=order, cursor=cursor, limit=3)
        listed, cursor = listed + [image.id for image in page.images], page.next_cursor

    assert (listed, cursor, page.total) == (sorted(ids, reverse=order == "newest"), None, 7)


@pytest.mark.parametrize(
    "fields",
    [
        {"key": "a\0b"},
        {"key": "é" * 1001},
        {"labels": ["x" * 201]},
        {"metadata": {"a": float("nan")}},
        {"metadata": {"a": "\ud800"}},
        {"metadata": {"a": "x" * 70_000}},
    ],
    ids=lambda fields: ascii(fields)[:30],
)
def test_unstorable_fields_are_rejected(engine, collection, fields):
    with pytest.raises(InvalidRequestError):
        add_image(engine, collection, 1, **fields)


def test_rejected_upload_creates_no_collection(engine, collection):
    with pytest.raises(UnsupportedFormatError):
        engine.uploads.add_image(collection, io.BytesIO(b"<html>"), "page.jpg")
    with pytest.raises(NotFoundError):
        engine.collections.get_collection(collection)


def test_original_is_unmodified_and_preview_has_no_exif(engine, collection):
    exif = Image.Exif()
    exif[ExifTags.Base.Artist], exif[ExifTags.Base.Orientation] = "private", 6
    original = encode_image(generate_image(1, 900, 600), exif=exif) + bytes(9 << 20)
    image = engine.uploads.add_image(collection, io.BytesIO(original), "big.jpg").image

    with engine.images.open_original(collection, image.id)[1] as file:
        assert file.read() == original
    preview = engine.images.read_preview(engine.images.get_image_row(collection, image.id))
    assert b"private" not in preview
    assert Image.open(io.BytesIO(preview)).size == (341, 512)
    engine.blob_store.delete_blobs([get_preview_name(image.sha256)])
    assert Image.open(
        io.BytesIO(engine.images.read_preview(engine.images.get_image_row(collection, image.id)))
    ).size == (341, 512)


def test_blob_is_deleted_with_its_last_reference(open_engine, tmp_path):
    with open_engine(tmp_path, max_picture_bytes=100_000) as engine:
        shared = add_image(engine, "a", 1, key="k").sha256
        add_image(engine, "b", 1)
        other = add_image(engine, "a", 2, key="k").sha256
        assert list_blob_hashes(engine) == ({shared, other}, {shared, other})

        engine.collections.delete_collection("b")
        with pytest.raises(TooLargeError, match="100,000 bytes"):
            engine.uploads.add_image(
                "a", io.BytesIO(generate_jpeg(3) + bytes(100_000)), "large.jpg"
            )
        assert list_blob_hashes(engine) == ({other}, {other})
        assert list(get_images_by_key(engine, "a")) == ["k"]


def test_blob_is_not_deleted_during_upload_of_same_content(open_engine, tmp_path):
    with open_engine(tmp_path) as engine:
        image = add_image(engine, "a", 1)
        staged = StagedOriginals(engine.catalog, engine.blob_store)
        with pytest.raises(ConnectionAbortedError), staged:
            staged.store_uploads([Upload(generate_jpeg(1), image.sha256, image.file_size)])
            engine.images.delete_images("a", Selection(id=image.id))
            assert list_blob_hashes(engine)[0] == {image.sha256}
            raise ConnectionAbortedError
        assert list_blob_hashes(engine) == (set(), set())
