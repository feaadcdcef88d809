"""An interrupted update or a damaged descriptor does not affect other images."""

import numpy as np
import pytest
from sqlalchemy import update

from indexer.catalog import schema
from indexer.index.keypoints import KeypointIndex
from tests.support.engine import add_image, search_keys
from tests.support.images import encode_image, generate_image

pytestmark = pytest.mark.slow


def search_crop(engine, seed):
    crop = encode_image(generate_image(seed, 200, 150)[10:140, 20:180])
    return search_keys(engine, "c", crop, mode="match")


def test_interrupted_update_is_neither_saved_nor_served(open_engine, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    for should_search in (False, True):
        with open_engine(tmp_path / str(should_search), processes=1) as engine:
            add_image(engine, "c", 1, key="1")
            assert search_crop(engine, 1) == ["1"]
            add_image(engine, "c", 2, key="2")
            with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
                patch.setattr(KeypointIndex, "_publish_page_table", interrupt)
                search_crop(engine, 2)
            add_image(engine, "c", 3, key="3")
            if should_search:
                assert [search_crop(engine, seed) for seed in (2, 3)] == [["2"], ["3"]]

        with open_engine(tmp_path / str(should_search), processes=1) as engine:
            assert [search_crop(engine, seed) for seed in (1, 2, 3)] == [["1"], ["2"], ["3"]]


def test_snapshot_of_a_partial_update_is_rejected(engine, collection):
    add_image(engine, collection, 1)
    stored = engine.collections.get_collection(collection)
    index = engine.indexes.get_keypoint_index(stored, stored.settings.keypoint_config)
    arrays = dict(index.to_arrays())
    arrays["sketches"] = np.tile(arrays["sketches"], (2, 1))

    with pytest.raises(ValueError, match="during an update"):
        KeypointIndex(index.params).restore_arrays(arrays)


def test_truncated_descriptor_is_skipped_and_logged(open_engine, tmp_path, caplog):
    with open_engine(tmp_path, processes=1) as engine:
        damaged = add_image(engine, "c", 1, key="1")
        add_image(engine, "c", 2, key="2")
        with engine.catalog.write() as connection:
            statement = update(schema.descriptors).filter_by(image_id=damaged.id)
            connection.execute(statement.values(data=b"\1" * 31))

        engine.indexes.sync_all_indexes()

        assert f"descriptor of image {damaged.id}, page 1, is damaged" in caplog.text
        assert search_crop(engine, 2) == ["2"]
        assert search_keys(engine, "c", damaged.id, mode="similar") == ["2"]
