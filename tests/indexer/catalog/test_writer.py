from contextlib import closing

import pytest

from indexer.catalog import collections, stored_descriptors, terms
from indexer.catalog.database import Catalog
from indexer.catalog.edits import Edit
from indexer.catalog.images import get_image_row
from indexer.catalog.new_images import NewImage
from indexer.catalog.writer import open_writer
from indexer.models import ExtractionRequest, ExtractionResult, SerializedDescriptor


@pytest.fixture
def catalog(create_store_settings, tmp_path):
    with closing(Catalog(tmp_path, create_store_settings().get("database_url"))) as catalog:
        yield catalog


def create_extraction(collection, data):
    return ExtractionResult(
        request=ExtractionRequest(collection.configs),
        media_type="image/jpeg",
        file_size=1,
        width=1,
        height=1,
        page_count=1,
        warnings=[],
        descriptors=[
            SerializedDescriptor(config.descriptor_id, 1, data) for config in collection.configs
        ],
        preview=None,
        prediction=None,
    )


@pytest.mark.slow
def test_image_can_be_modified_in_transaction_that_creates_it(catalog):
    """Terms and descriptors of new images are buffered, and must be written before each change."""
    with open_writer(catalog, "photos", create=True) as writer:
        old, new = (create_extraction(writer.collection, data) for data in (b"old", b"new"))

        def put_image(key, sha256="1", extraction=old):
            return writer.put_image(NewImage(sha256, key, key, Edit([key])), extraction).image_id

        edited_id = put_image("edited")
        writer.edit_images([edited_id], Edit(labels=["relabeled"]))
        replaced_id = put_image("replaced")
        put_image("replaced", "2", new)
        deleted_id = put_image("deleted")
        writer.delete_images([deleted_id])
        complete_id = put_image("complete")
        writer.add_missing_features(
            get_image_row(writer.connection, writer.collection, complete_id), new
        )
        last_id = put_image("last")

    with catalog.read() as connection:
        collection = collections.get_collection(connection, "photos")
        label_counts = terms.count_values(connection, collection.id, "labels", limit=10)
        descriptors = stored_descriptors.sample_descriptors(
            connection, collection.id, collection.configs[0].descriptor_id, count=10
        )
    assert collection.image_count == 4
    assert label_counts == {"relabeled": 1, "replaced": 1, "complete": 1, "last": 1}
    assert {ref.image_id: data for ref, data in descriptors} == {
        edited_id: b"old",
        replaced_id: b"new",
        complete_id: b"old",
        last_id: b"old",
    }
