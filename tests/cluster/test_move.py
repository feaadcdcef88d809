"""Moving a store from a data directory to PostgreSQL and S3."""

import json
import subprocess

import pytest

from indexer.catalog.images import Selection
from indexer.engine import Engine
from indexer.errors import ConflictError, InvalidRequestError
from indexer.maintenance.store_check import check_store
from indexer.maintenance.store_copy import backup_store, move_store
from indexer.settings import Settings
from tests.support.engine import add_image, get_images_by_key, search_keys
from tests.support.images import generate_jpeg
from tests.support.server import PICTRACE, build_environment


@pytest.fixture
def source(tmp_path):
    with Engine(Settings(data=tmp_path / "source", processes=1)) as engine:
        for seed in range(3):
            metadata = {"z": 0.1, "a": seed}
            add_image(engine, "c", seed, key=f"é{seed}", labels=["x"], metadata=metadata)
        yield engine


def test_move_and_backup_preserve_images_and_id_sequence(source, create_cluster_settings, tmp_path):
    deleted_in_source = add_image(source, "c", 3, key="deleted")
    source.images.delete_images("c", Selection(id=deleted_in_source.id))
    expected_images = get_images_by_key(source, "c")
    cluster_settings = create_cluster_settings()
    variables = {f"PICTRACE_{name.upper()}": value for name, value in cluster_settings.items()}

    output = subprocess.check_output(
        [PICTRACE, "move", source.settings.data, "--data", tmp_path / "target", "--json"],
        env=build_environment(**variables),
    )

    assert json.loads(output) == {"images": 3, "findings": []}
    with Engine(Settings(data=tmp_path / "target", processes=1, **cluster_settings)) as target:
        assert get_images_by_key(target, "c") == expected_images
        keys = search_keys(target, "c", generate_jpeg(1), filter='{"metadata.a": 1}', mode="match")
        assert keys == ["é1"]
        assert check_store(target.settings).findings == []
        deleted_in_target = add_image(target, "c", 4, key="later")
        assert deleted_in_target.id > deleted_in_source.id
        target.images.delete_images("c", Selection(id=deleted_in_target.id))
        backup_store(target.settings, tmp_path / "backup")
    with Engine(Settings(data=tmp_path / "backup", processes=1)) as restored:
        assert get_images_by_key(restored, "c") == expected_images
        assert add_image(restored, "c", 5).id > deleted_in_target.id


def test_move_rolls_back_after_concurrent_write(source, create_cluster_settings, tmp_path):
    target_settings = Settings(data=tmp_path / "target", **create_cluster_settings())

    def delete_before_commit(fraction):
        if fraction == 1:
            source.images.delete_images("c", Selection(key="é0"))

    with pytest.raises(ConflictError, match="modified during the move"):
        move_store(source.settings.data, target_settings, delete_before_commit)
    with pytest.raises(ConflictError, match="has not finished"):
        Engine(target_settings)
    assert move_store(source.settings.data, target_settings).images == 2
    with pytest.raises(ConflictError, match="already contains a store"):
        move_store(source.settings.data, target_settings)
    assert check_store(target_settings).findings == []


def test_partial_cluster_settings_are_rejected(source, create_cluster_settings, tmp_path):
    data = source.settings.data
    cluster_settings = create_cluster_settings()
    with pytest.raises(InvalidRequestError, match="onto itself"):
        move_store(data, Settings(data=data, files_url=cluster_settings["files_url"]))
    move_store(data, Settings(data=data, **cluster_settings))

    for name, value in cluster_settings.items():
        with pytest.raises(ConflictError) as raised:
            Engine(Settings(data=tmp_path / name, **{name: value}))
        assert raised.value.code == "store_mismatch"
