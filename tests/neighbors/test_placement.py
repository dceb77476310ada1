"""Where a search runs, on how many tasks, and that neither changes its result."""

import numpy as np
import pytest

from sparkimb.data.points import PointSet
from sparkimb.distributed import parallelism
from sparkimb.distributed.dataset import BatchDataset
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.neighbors import index, search
from sparkimb.neighbors.search import KnnSearch
from sparkimb.numerics.distance import ScaledEuclidean
from tests.neighbors.test_kernels import compute_squared_distances, make_batch

FEATURE_COUNT = 10
METRIC = ScaledEuclidean(np.ones(FEATURE_COUNT))
ROWS = make_batch(
    np.random.default_rng(0), np.random.default_rng(1).normal(size=(12_000, FEATURE_COUNT))
)
CLASS_COUNTS = np.bincount(ROWS["class_index"])


def get_neighbor_keys(dataset):
    """Return the neighbors' row keys, in the order of `ROWS`."""
    batch = dataset.collect_batch()
    order = np.argsort(batch["row_key"])[np.argsort(np.argsort(ROWS["row_key"]))]
    return batch.neighbors["row_key"][order]


def find_expected_keys(query, candidate_mask):
    squared = np.where(candidate_mask, compute_squared_distances(ROWS, query, METRIC), np.inf)
    return ROWS["row_key"][np.argsort(squared)[1:4]].tolist()


@pytest.mark.parametrize(
    ("nbytes", "core_seconds", "core_count", "expected"),
    [(1 << 20, 0, 200, 1), (1 << 20, 3, 200, 30), (1 << 20, 60, 200, 200), (9 << 25, 0, 4, 12)],
)
def test_task_count_follows_the_work_the_cores_and_the_size(
    monkeypatch, nbytes, core_seconds, core_count, expected
):
    monkeypatch.setattr(parallelism, "get_core_count", lambda _: core_count)
    assert parallelism.get_task_count(None, nbytes, 1 << 25, core_seconds) == expected


@pytest.mark.parametrize(("max_driver_seconds", "is_local"), [(1e9, True), (0, False)])
def test_a_long_search_of_a_small_table_leaves_the_driver_of_a_cluster(
    spark, monkeypatch, max_driver_seconds, is_local
):
    monkeypatch.setattr(index, "is_local_mode", lambda _: False)
    monkeypatch.setattr(index, "_MAX_DRIVER_SECONDS", max_driver_seconds)
    knn = KnnSearch(METRIC, 8 * FEATURE_COUNT)

    with IntermediateStorage(spark, None, 64 << 20) as storage:
        rows = BatchDataset.from_batch(storage, ROWS)
        results = knn.kneighbors(
            rows, knn.build_index(PointSet(rows, CLASS_COUNTS)), 3, exclude_self=True
        )
        keys = get_neighbor_keys(results)

    assert (results.batch is not None) == is_local
    for query in range(0, len(ROWS), 100):
        assert keys[query].tolist() == find_expected_keys(query, True)


@pytest.mark.portable
@pytest.mark.parametrize(("mode", "min_recall"), [("exact", 1), ("lsh", 0.975)])
def test_large_classes_share_one_index_at_any_size_limit(spark, monkeypatch, mode, min_recall):
    monkeypatch.setattr(search, "_MAX_SMALL_CLASS_ROWS", 0)
    indexes, build_index = [], KnnSearch.build_index

    def record_index(*args, **params):
        indexes.append(build_index(*args, **params))
        return indexes[-1]

    def run_search(max_broadcast_bytes):
        with IntermediateStorage(spark, None, max_broadcast_bytes) as storage:
            rows = BatchDataset.from_batch(storage, ROWS)
            rows = rows if max_broadcast_bytes > 1 else rows.parallelize().materialize()
            knn = KnnSearch(METRIC, 8 * FEATURE_COUNT, mode, target_recall=0.985)
            results = knn.kneighbors_within_class(PointSet(rows, CLASS_COUNTS), 3)
            return get_neighbor_keys(results), knn.recall

    monkeypatch.setattr(KnnSearch, "build_index", record_index)
    (keys, recall), (sharded_keys, sharded_recall) = run_search(64 << 20), run_search(1)

    assert len(indexes) == 2
    np.testing.assert_array_equal(sharded_keys, keys)
    assert sharded_recall == recall
    classes = ROWS["class_index"]
    is_found = [
        np.isin(find_expected_keys(query, classes == classes[query]), keys[query])
        for query in range(0, len(ROWS), 20)
    ]
    assert np.mean(is_found) >= min_recall
    assert (recall < 1) == (mode == "lsh")
    neighbor_classes = classes[np.argsort(ROWS["row_key"])][
        np.searchsorted(np.sort(ROWS["row_key"]), keys)
    ]
    assert (neighbor_classes == classes[:, None]).all()
