"""Search, deletion, snapshots and retraining of the keypoint index."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from descriptors.keypoints import PRESETS, DifferentialParams, Keypoints
from indexer.index.id_map import Scope
from indexer.index.keypoints import KeypointIndex
from indexer.models import PageDescriptor, PageRef
from tests.support.images import generate_image
from tests.support.matching import STEERED, create_entry

BLANK_IMAGE = np.zeros((9, 9, 3), np.uint8)


def generate_entries(count, params=STEERED):
    return [create_entry(image_id, generate_image(image_id), params) for image_id in range(count)]


@pytest.fixture(scope="module")
def entries():
    return generate_entries(12)


def build_index(entries, params=STEERED):
    index = KeypointIndex(params)
    index.apply_changes([], entries)
    return index


def search_entry(index, entry, count=4, **options):
    query = Keypoints.from_bytes(entry.data)
    return index.search_neighbors(query.vectors, count, odd_count=query.odd_count, **options)


def get_image_ids(index, neighbors):
    return set(index.id_map.image_ids[neighbors.row_ids[neighbors.row_ids >= 0]].tolist())


@pytest.mark.slow
def test_stored_keypoint_is_its_own_nearest_neighbor(entries):
    query = Keypoints.from_bytes(entries[5].data)

    neighbors = search_entry(build_index(entries), entries[5])

    is_self = (neighbors.row_ids == 5) & (neighbors.keypoint_ids == np.arange(len(query))[:, None])
    assert is_self[:, 0].mean() > 0.9
    assert not neighbors.mirrored[is_self].any()
    positions = neighbors.frames[is_self][:, :2] * query.longer_side - 0.5
    np.testing.assert_allclose(positions, query.frames[is_self.any(axis=1), :2], atol=0.01)


def test_empty_index_returns_no_neighbors(entries):
    neighbors = search_entry(KeypointIndex(STEERED), entries[0], scope=Scope(excluded_ids=(3,)))

    assert (neighbors.row_ids == -1).all()
    assert np.isinf(neighbors.distances).all()


def test_scope_and_deletions_apply_before_limit(entries):
    index = build_index(entries)
    index.apply_changes([5], [])

    def search_image_ids(entry, **options):
        return get_image_ids(index, search_entry(index, entry, **options))

    assert search_image_ids(entries[5]) == set(range(12)) - {5}
    assert search_image_ids(entries[3], count=1, scope=Scope(np.array([5, 7]))) == {7}
    assert 3 not in search_image_ids(entries[3], scope=Scope(excluded_ids=(3,)))
    assert 3 not in search_image_ids(entries[3], skipped_rows=[3])
    assert not len(index.search_by_color(Keypoints.from_bytes(entries[5].data), 10))


def test_restored_index_equals_original_after_further_changes(entries):
    original = build_index(entries[:8])
    original.apply_changes([2], [])
    arrays = {name: array.copy() for name, array in original.to_arrays().items()}
    for array in arrays.values():
        array.flags.writeable = False
    restored = KeypointIndex(STEERED)
    restored.restore_arrays(arrays)

    for index in (original, restored):
        index.apply_changes([], [create_entry(99, BLANK_IMAGE)])
        index.apply_changes([3], entries[8:])

    for entry in entries[2], entries[9]:
        results = search_entry(restored, entry), search_entry(original, entry)
        for actual, expected in zip(*results, strict=True):
            np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("invariant_count", [7, 8, 9])
def test_distances_of_short_vectors_are_accurate(invariant_count):
    params = DifferentialParams(invariants=invariant_count)
    entries = generate_entries(3, params)
    query, *pages = (Keypoints.from_bytes(entry.data) for entry in entries)
    vectors = np.vstack([page.vectors for page in pages])
    mirrored = vectors * np.repeat([1, -1], [invariant_count - query.odd_count, query.odd_count])

    neighbors = search_entry(build_index(entries[1:], params), entries[0], 1)

    indexes = neighbors.keypoint_ids[:, 0] + neighbors.row_ids[:, 0] * len(pages[0])
    nearest = np.where(neighbors.mirrored, mirrored[indexes], vectors[indexes])
    distances = np.sqrt(neighbors.distances[:, 0])
    np.testing.assert_allclose(distances, np.linalg.norm(nearest - query.vectors, axis=1), atol=0.3)
    assert (distances >= cdist(query.vectors, [*vectors, *mirrored]).min(1) - 0.3).all()


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.slow
def test_replacement_of_overfull_index_trains_more_lists(preset, monkeypatch):
    monkeypatch.setattr("indexer.index.keypoints._MIN_TRAINING_KEYPOINTS", 1000)
    monkeypatch.setattr("indexer.index.keypoints._MAX_MEAN_LIST_LENGTH", 5)
    monkeypatch.setattr("indexer.index.keypoints._TARGET_LIST_LENGTH", 3)
    entries = generate_entries(14, PRESETS[preset])
    index = build_index(entries, PRESETS[preset])
    assert index.needs_rebuild

    replacement = index.create_replacement(lambda count: entries[:count])
    assert not len(replacement.id_map)
    replacement.apply_changes([], entries)

    assert not replacement.needs_rebuild
    assert np.mean(search_entry(replacement, entries[4]).row_ids[:, 0] == 4) > 0.9


def test_mostly_deleted_index_needs_rebuild():
    data = create_entry(0, BLANK_IMAGE).data
    index = build_index([PageDescriptor(PageRef(image_id, 1), data) for image_id in range(400)])
    assert not index.needs_rebuild

    index.apply_changes(range(400), [])

    assert index.needs_rebuild
    assert not index.create_replacement(lambda count: []).needs_rebuild


@pytest.mark.slow
def test_snapshot_uses_under_30_bytes_per_keypoint(entries):
    keypoints = Keypoints.from_bytes(entries[0].data)
    rng = np.random.default_rng(0)
    variants = []
    for image_id in range(200):
        variant = copy.replace(keypoints, vectors=rng.permuted(keypoints.vectors, axis=0))
        variants.append(PageDescriptor(PageRef(image_id, 1), variant.to_bytes()))

    half_size, full_size = (
        sum(array.nbytes for array in build_index(variants[:count]).to_arrays().values())
        for count in (100, 200)
    )

    assert full_size - half_size < 30 * 100 * len(keypoints)


def test_concurrent_searches_see_only_complete_pages(entries):
    index = build_index(entries[:1])
    writes_finished = threading.Event()

    def search_until_finished():
        while True:
            is_last_search = writes_finished.is_set()
            neighbors = search_entry(index, entries[0])
            is_valid = neighbors.row_ids >= 0
            keypoint_counts = index.keypoint_counts[neighbors.row_ids[is_valid]]
            assert (neighbors.keypoint_ids[is_valid] < keypoint_counts).all()
            assert neighbors.row_ids.max() < len(index.id_map)
            if is_last_search:
                return get_image_ids(index, neighbors)

    with ThreadPoolExecutor(3) as executor:
        futures = [executor.submit(search_until_finished) for _ in range(3)]
        for entry in entries[1:] * 3:
            index.apply_changes([entry.ref.image_id], [entry])
        writes_finished.set()

    assert [future.result() for future in futures] == [set(range(12))] * 3
