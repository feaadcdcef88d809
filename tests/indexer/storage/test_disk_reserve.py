import io
import shutil
from contextlib import suppress

import pytest

from indexer.catalog.images import Selection
from indexer.engine import Engine
from indexer.errors import DiskFullError
from indexer.maintenance.store_copy import backup_store
from indexer.settings import Settings
from tests.support.engine import add_image, get_images_by_key
from tests.support.images import encode_image, generate_image


def fill_disk(mount_point):
    with suppress(OSError), (mount_point / "filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    assert shutil.disk_usage(mount_point).free == 0


def add_images(engine):
    """Store two small images, and one of 3 MB."""
    for seed, key in enumerate("ab"):
        add_image(engine, "c", seed, key=key)
    content = encode_image(generate_image(9, 1000, 1000), "BMP")
    engine.uploads.add_image("c", io.BytesIO(content), "large.bmp", key="large")


@pytest.mark.parametrize("is_reopened", [False, True])
@pytest.mark.slow
def test_deleting_on_full_disk_makes_room_for_uploads(small_disk, is_reopened):
    settings = Settings(data=small_disk / "store")
    engine = Engine(settings)
    add_images(engine)
    if is_reopened:
        engine.close()
    fill_disk(small_disk)

    with Engine(settings) if is_reopened else engine as engine:
        assert engine.images.delete_images("c", Selection(key="a")) == 1
        with pytest.raises(DiskFullError):  # The released reserve is not for uploads.
            add_image(engine, "c", 3)
        assert engine.images.delete_images("c", Selection(key="large")) == 1
        engine.collect_garbage()

        add_image(engine, "c", 3, key="new")
        assert set(get_images_by_key(engine, "c")) == {"b", "new"}


@pytest.mark.slow
def test_backup_sign_in_and_collection_deletion_succeed_on_full_disk(small_disk, tmp_path):
    with Engine(Settings(data=small_disk / "store")) as engine:
        add_images(engine)
        key = engine.access_keys.create_key("a", "write").key
        fill_disk(small_disk)

        assert engine.access_keys.find_session_key(engine.access_keys.create_session(key.id)) == key
        assert not backup_store(engine.settings, tmp_path / "backup").findings
        engine.collections.delete_collection("c")
        engine.collect_garbage()

        assert list(engine.blob_store.list_blobs()) == []
