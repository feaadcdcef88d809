"""The exact indexes of global descriptors, checked against SciPy."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from descriptors.cmed import PRESETS
from descriptors.vectors import (
    FIXED_POINT_SCALE,
    deserialize_vector,
    quantize_vector,
    serialize_vector,
)
from indexer.index import ls_scan
from indexer.index.id_map import ALL_IMAGES, Scope
from indexer.index.vectors import CosineIndex, LsIndex, compute_ls_distance
from indexer.models import PageDescriptor, PageRef

ORACLES = {
    "ls": lambda query, stored: cdist([query + 0.5], stored + 0.5, "canberra")[0],
    "l1": lambda query, stored: cdist([query], stored, "cityblock")[0],
    "l2": lambda query, stored: cdist([query], stored, "euclidean")[0],
}

each_index_type = pytest.mark.parametrize("index_type", [LsIndex, CosineIndex])


def generate_vectors(count, dimensions=24, seed=0):
    values = np.random.default_rng(seed).random((count, dimensions), np.float32) ** 3
    return np.array([deserialize_vector(serialize_vector(row)) for row in values])


def create_entries(vectors, first_id=0):
    return [
        PageDescriptor(PageRef(image_id, 1), serialize_vector(vector))
        for image_id, vector in enumerate(vectors, first_id)
    ]


def build_index(index_type, vectors):
    index = index_type(vectors.shape[1])
    index.apply_changes([], create_entries(vectors))
    return index


def get_image_ids(neighbors):
    return [neighbor.ref.image_id for neighbor in neighbors]


@pytest.mark.parametrize("distance", ORACLES)
@pytest.mark.parametrize("dimensions", [3, 15, 16, 17, 115, 217])
@pytest.mark.parametrize("spread", [1, 0.003], ids=["distant", "below the code resolution"])
@pytest.mark.slow
def test_ls_index_search_is_exact(spread, dimensions, distance):
    center = generate_vectors(1, dimensions, 1) * (1 - spread)
    vectors = quantize_vector(center + spread * generate_vectors(1500, dimensions))
    vectors = vectors / np.float32(FIXED_POINT_SCALE)
    index = build_index(LsIndex, vectors)
    for query in vectors[:5]:
        all_distances = ORACLES[distance](query.astype(float), vectors.astype(float))

        neighbors = index.search_nearest(query, 30, ALL_IMAGES, distance)

        expected = pytest.approx(np.sort(all_distances)[:30], rel=1e-4)
        assert [neighbor.distance for neighbor in neighbors] == expected
        assert all_distances[get_image_ids(neighbors)] == expected


def test_code_distance_is_lower_bound_of_ls():
    values = np.r_[0:40, 40:FIXED_POINT_SCALE:97, FIXED_POINT_SCALE].astype(np.int16)
    vectors = np.repeat(values[:, None], 64, axis=1)
    codes, error_bounds = ls_scan.encode_vectors(vectors)

    lower_bounds = cdist(codes, codes, "cityblock") - error_bounds[:, None] - error_bounds

    shifted = vectors / FIXED_POINT_SCALE + 0.5
    assert np.all(lower_bounds / 510 <= cdist(shifted, shifted, "canberra"))


def test_compute_ls_distance_equals_search_distance():
    vectors = generate_vectors(2)
    neighbors = build_index(LsIndex, vectors).search_nearest(vectors[0], 2)
    assert neighbors[1].distance == compute_ls_distance(*vectors)
    assert compute_ls_distance(np.float32([0, 1]), np.float32([1, 1])) == 0.5


def test_cosine_index_search_is_exact():
    vectors = np.random.default_rng(0).standard_normal((500, 384), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    expected = 1 - vectors @ vectors[7]

    neighbors = build_index(CosineIndex, vectors).search_nearest(vectors[7], 10)

    assert get_image_ids(neighbors) == np.argsort(expected)[:10].tolist()
    distances = [neighbor.distance for neighbor in neighbors]
    assert distances == pytest.approx(np.sort(expected)[:10], abs=1e-4)


def test_cosine_index_rejects_other_distances():
    vectors = generate_vectors(2)
    with pytest.raises(ValueError, match="'l1'"):
        build_index(CosineIndex, vectors).search_nearest(vectors[0], 1, distance="l1")


@each_index_type
def test_ties_are_ordered_by_image_and_page_not_insertion(index_type):
    vector = generate_vectors(1)[0]
    refs = [PageRef(image_id, page) for image_id in range(200) for page in (1, 2)]
    order = np.random.default_rng(0).permutation(400)
    index = index_type(len(vector))
    index.apply_changes([], [PageDescriptor(refs[n], serialize_vector(vector)) for n in order])

    for count in 1, 20, 399, 1000:
        assert [neighbor.ref for neighbor in index.search_nearest(vector, count)] == refs[:count]


@each_index_type
def test_scope_and_deletions_apply_before_limit(index_type):
    vectors = generate_vectors(1000)
    index, query = build_index(index_type, vectors), vectors[0]
    farthest = get_image_ids(index.search_nearest(query, 1000))[-6:]

    index.apply_changes([farthest[0], 5000], [])

    scope = Scope(included_ids=np.array(farthest), excluded_ids=(farthest[2],))
    assert get_image_ids(index.search_nearest(query, 3, scope)) == [farthest[n] for n in (1, 3, 4)]
    assert len(index.search_nearest(query, 50, scope)) == 4
    assert index.search_nearest(query, 3, Scope(included_ids=np.empty(0, np.int64))) == []


@each_index_type
def test_replaced_image_is_found_by_new_vector_only(index_type):
    old, other, new = generate_vectors(3)
    index = build_index(index_type, np.array([old, other]))

    index.apply_changes([0], create_entries([new]))

    assert index.search_nearest(new, 1) == [((0, 1), 0)]
    assert [neighbor.distance > 0 for neighbor in index.search_nearest(old, 5)] == [True, True]


@each_index_type
def test_index_restored_from_read_only_arrays_accepts_inserts(index_type):
    vectors = generate_vectors(41)
    index, restored = build_index(index_type, vectors[:40]), index_type(24)
    index.apply_changes([3], [])
    arrays = {name: array.copy() for name, array in index.to_arrays().items()}
    for array in arrays.values():
        array.flags.writeable = False

    restored.restore_arrays(arrays)

    assert restored.search_nearest(vectors[3], 50) == index.search_nearest(vectors[3], 50)
    restored.apply_changes([], create_entries(vectors[40:], 40))
    assert get_image_ids(restored.search_nearest(vectors[40], 1)) == [40]


@each_index_type
def test_mostly_deleted_index_needs_rebuild(index_type):
    vectors = generate_vectors(400)
    index = build_index(index_type, vectors)
    assert not index.needs_rebuild

    index.apply_changes(range(300), [])

    assert index.needs_rebuild
    assert index.create_replacement(lambda count: []).search_nearest(vectors[0], 5) == []


@each_index_type
def test_concurrent_searches_see_writes_atomically(index_type):
    vectors = generate_vectors(2000)
    index = build_index(index_type, vectors[:10])

    def is_search_consistent(_):
        image_ids = get_image_ids(index.search_nearest(vectors[0], 2000))
        return len(image_ids) % 10 == 0 and sorted(image_ids) == list(range(len(image_ids)))

    with ThreadPoolExecutor(3) as executor:
        results = executor.map(is_search_consistent, range(300))
        for start in range(10, 2000, 10):
            index.apply_changes([], create_entries(vectors[start : start + 10], start))
        assert all(results)


@each_index_type
def test_wrong_dimensions_are_rejected_without_changes(index_type):
    index = build_index(index_type, generate_vectors(2))
    with pytest.raises(ValueError, match="24 values"):
        index.apply_changes([0], create_entries(generate_vectors(2, 12)))
    with pytest.raises(ValueError, match="24 values"):
        index.search_nearest(generate_vectors(1, 12)[0], 1)
    assert index.id_map.is_live.tolist() == [True, True]


def test_cmed_uses_about_one_kilobyte_in_catalog_and_snapshot():
    vectors = generate_vectors(1, PRESETS["tuned"].dimensions)
    arrays = build_index(LsIndex, vectors).to_arrays()
    snapshot_size = sum(array.nbytes for array in arrays.values())
    assert len(serialize_vector(vectors[0])) + snapshot_size < 1126
