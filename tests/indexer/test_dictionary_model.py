"""Random adds, replacements, deletes, restarts and searches, against a dictionary."""

import hashlib
import random

import pytest

from indexer.catalog.images import Selection
from tests.support.engine import (
    add_image,
    get_images_by_key,
    list_blob_hashes,
    search_keys,
    submit_batch,
)
from tests.support.images import generate_jpeg

KEYS, SEEDS = "abcdefgh", range(6)


def compute_hash(seed):
    return hashlib.sha256(generate_jpeg(seed)).hexdigest()


class ModelRun:
    def __init__(self, create_engine, rng):
        self.create_engine, self.rng = create_engine, rng
        self.model, self.jobs = {}, []
        self.start_engine()
        self.engine.collections.configure_collection("c")

    def start_engine(self):
        self.engine = self.create_engine()
        self.engine.start_worker()

    def upload_image(self):
        key, seed = self.rng.choice(KEYS), self.rng.choice(SEEDS)
        add_image(self.engine, "c", seed, key=key)
        self.model[key] = seed

    def queue_batch(self):
        batch = {key: self.rng.choice(SEEDS) for key in self.rng.sample(KEYS, 3)}
        files = [(key, generate_jpeg(seed)) for key, seed in batch.items()]
        self.jobs.append(
            submit_batch(self.engine, "c", files, [{"file": k, "key": k} for k in batch])
        )
        self.model |= batch

    def delete_image(self):
        key = self.rng.choice(KEYS)
        self.engine.images.delete_images("c", Selection(key=key))
        self.model.pop(key, None)

    def restart_engine(self, corrupt_snapshot):
        cache_directory = self.engine.settings.data / "cache"
        self.engine.close()
        for snapshot in cache_directory.glob("*.npz"):
            corrupt_snapshot(snapshot)
        self.start_engine()

    def verify_state(self):
        while self.jobs:
            assert self.engine.jobs.wait_for_job(self.jobs.pop().id).failed == 0
        seed = self.rng.choice(SEEDS)
        copies = sorted(key for key in self.model if self.model[key] == seed)
        assert sorted(search_keys(self.engine, "c", generate_jpeg(seed), mode="match")) == copies
        similar_keys = search_keys(self.engine, "c", generate_jpeg(seed), mode="similar")
        assert (sorted(similar_keys[: len(copies)]), sorted(similar_keys)) == (
            copies,
            sorted(self.model),
        )
        stored = {key: image.sha256 for key, image in get_images_by_key(self.engine, "c").items()}
        assert stored == {key: compute_hash(seed) for key, seed in self.model.items()}
        assert self.engine.collections.get_collection("c").image_count == len(self.model)
        assert list_blob_hashes(self.engine) == (set(stored.values()),) * 2


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


SNAPSHOT_FAULTS = [
    lambda _: None,
    flip_bit,
    lambda path: path.write_bytes(b"PK"),
    lambda path: path.unlink(),
]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0])
def test_engine_agrees_with_dictionary_model(open_engine, tmp_path, seed):
    rng = random.Random(seed)
    run = ModelRun(lambda: open_engine(tmp_path, processes=1), rng)
    try:
        for corrupt_snapshot in SNAPSHOT_FAULTS:
            for step in rng.choices(
                [run.upload_image, run.queue_batch, run.delete_image, run.verify_state], k=40
            ):
                step()
            run.restart_engine(corrupt_snapshot)
            run.verify_state()
    finally:
        run.engine.close()
