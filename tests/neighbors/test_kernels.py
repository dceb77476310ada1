"""The kernels against float64 brute force, on tables large enough to have many clusters."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from sparkimb.data.point_sample import SampleSelector
from sparkimb.data.row_keys import expand_duplicates
from sparkimb.neighbors import segment_index, segments
from sparkimb.neighbors.local_index import LocalIndex
from sparkimb.neighbors.pca_bound import fit_pca_lower_bound
from sparkimb.neighbors.queries import KnnOptions, get_unique_queries
from sparkimb.neighbors.segments import SegmentLayout
from sparkimb.neighbors.support_bound import find_leaves_beyond_radius
from sparkimb.neighbors.unsharded_search import search_exactly
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.counter_rng import splitmix64
from sparkimb.numerics.distance import ScaledEuclidean
from sparkimb.numerics.runs import factorize_hashes

ROW_COUNT = 5_000


def make_clusters(rng, n_features):
    return (
        rng.normal(size=(ROW_COUNT, n_features))
        + 6 * rng.normal(size=(12, n_features))[rng.integers(12, size=ROW_COUNT)]
    )


DISTRIBUTIONS = {
    "clusters": make_clusters,
    "lattice": lambda rng, n_features: rng.poisson(3 / n_features, (ROW_COUNT, n_features)).astype(
        float
    ),
    "huge offset": lambda rng, n_features: np.rint(4 * make_clusters(rng, n_features)) + 1.7e12,
    "heavy tails": lambda rng, n_features: rng.standard_cauchy((ROW_COUNT, n_features)) ** 3,
    "tight far cluster": lambda rng, n_features: np.where(
        rng.random((ROW_COUNT, 1)) < 0.5,
        1e3 + 1e-7 * make_clusters(rng, n_features),
        make_clusters(rng, n_features),
    ),
    "large magnitude": lambda rng, n_features: 1e100 * make_clusters(rng, n_features),
    "small magnitude": lambda rng, n_features: 1e-100 * make_clusters(rng, n_features),
    "single point": lambda rng, n_features: np.ones((ROW_COUNT, n_features)),
}


def make_batch(rng, features, category_hashes=None, sparse_features=None):
    label = (rng.random(len(features)) < 0.3).astype(np.int32)
    arrays = [features, label] + ([] if category_hashes is None else [category_hashes])
    arrays += [] if sparse_features is None else [sparse_features.toarray()]
    point_hashes = pd.util.hash_pandas_object(
        pd.DataFrame(np.column_stack(arrays)), index=False
    ).to_numpy()
    row_hashes = rng.integers(0, 2**64, (len(features), 2), dtype=np.uint64)
    extra = {
        name: column
        for name, column in (
            ("category_hashes", category_hashes),
            ("sparse_features", sparse_features),
        )
        if column is not None
    }
    point_hashes = np.column_stack([point_hashes, splitmix64(point_hashes, 1)])
    return ColumnBatch(
        row_hash=row_hashes,
        row_key=row_hashes[:, 0].copy(),
        point_hash=point_hashes,
        class_index=label,
        duplicate_count=np.ones(len(features), np.int64),
        dense_features=features,
        **extra,
    )


def compute_squared_distances(rows, query, metric):
    squared = (
        ((rows["dense_features"] - rows["dense_features"][query]) * metric.inverse_scales) ** 2
    ).sum(axis=1)
    if "category_hashes" in rows:
        squared += metric.categorical_penalty * (
            rows["category_hashes"] != rows["category_hashes"][query]
        ).sum(axis=1)
    if "sparse_features" in rows:
        dense = rows["sparse_features"].toarray()
        squared += ((dense - dense[query]) ** 2).sum(axis=1)
    return squared


def build_layout(rows, metric):
    counts, value_bytes = np.array([len(rows)]), rows.nbytes // len(rows)
    sample = SampleSelector(counts, value_bytes)(rows)
    return SegmentLayout(sample, counts, metric, value_bytes, "row_key")


def assert_neighbors_equal_brute_force(rows, metric, k, exact_ties, query_count=60):
    layout = build_layout(rows, metric)
    index = LocalIndex(rows, layout, k + 1, 2)
    (result,) = search_exactly(rows, index, layout, KnnOptions(k + 1, True))
    keys = result["neighbors"]["row_key"]
    for query in range(query_count):
        squared = compute_squared_distances(rows, query, metric)
        squared[query] = np.inf
        expected_indices = np.lexsort((rows["row_key"], squared))[:k]
        np.testing.assert_allclose(
            result["squared_distance"][query], squared[expected_indices], rtol=1e-12
        )
        if exact_ties:
            assert keys[query].tolist() == rows["row_key"][expected_indices].tolist()


def test_large_k_returns_chunks_that_share_neighbor_rows():
    rng, metric, k = np.random.default_rng(0), ScaledEuclidean(np.ones(14)), 1_000
    rows = make_batch(rng, make_clusters(rng, 14))
    layout = build_layout(rows, metric)

    chunks = list(search_exactly(rows, LocalIndex(rows, layout, k), layout, KnnOptions(k)))

    assert (
        max(chunk["squared_distance"].nbytes + chunk["neighbors"].index.nbytes for chunk in chunks)
        <= 32 << 20
    )
    result = ColumnBatch.concat(chunks)
    assert len(result["neighbors"].rows) == ROW_COUNT
    for query in range(0, ROW_COUNT, 250):
        nearest = np.sort(compute_squared_distances(rows, query, metric))[:k]
        np.testing.assert_allclose(result["squared_distance"][query], nearest, rtol=1e-12)


@pytest.mark.parametrize("n_features", [3, 14])
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_nearest_rows_equal_brute_force(distribution, n_features):
    rng = np.random.default_rng(n_features)
    rows = make_batch(rng, DISTRIBUTIONS[distribution](rng, n_features))
    assert_neighbors_equal_brute_force(
        rows,
        ScaledEuclidean(np.ones(n_features)),
        7,
        distribution != "heavy tails",
        query_count=300,
    )


@pytest.mark.parametrize(
    "distribution",
    [distribution for distribution in DISTRIBUTIONS if distribution != "single point"],
)
def test_pca_bound_search_equals_brute_force(distribution):
    rng = np.random.default_rng(1)
    features = np.repeat(DISTRIBUTIONS[distribution](rng, 8), 10, axis=1)
    features[:, ::7] = features[:, ::7] + np.median(
        np.abs(np.diff(features[:, 0]))
    ) / 8 * rng.integers(2, size=(ROW_COUNT, 12))
    metric = ScaledEuclidean(np.ones(80))
    assert fit_pca_lower_bound(features, metric)
    assert_neighbors_equal_brute_force(
        make_batch(rng, features), metric, 7, exact_ties=False, query_count=100
    )


@pytest.mark.parametrize("n_features", [0, 4])
@pytest.mark.parametrize("k", [1, 30])
def test_distance_includes_categorical_and_sparse_features(n_features, k):
    rng = np.random.default_rng(k)
    features = rng.integers(0, 9, (ROW_COUNT, n_features)).astype(float)
    sparse_features = sparse.csr_matrix(rng.poisson(0.05, (ROW_COUNT, 40)).astype(float))
    rows = make_batch(rng, features, rng.integers(0, 6, (ROW_COUNT, 2)), sparse_features)
    assert_neighbors_equal_brute_force(
        rows, ScaledEuclidean(np.full(n_features, 0.5), categorical_penalty=2.0), k, exact_ties=True
    )


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_support_bound_excludes_no_leaf_with_a_row_at_the_radius(distribution):
    rng, metric = np.random.default_rng(2), ScaledEuclidean(np.array([1.0, 0.3, 2.0]))
    features = DISTRIBUTIONS[distribution](rng, 3)
    features = features[np.argsort(features[:, 0])]
    leaves, queries = np.array_split(features[::2], 50), features[1::10]
    nearest = np.array(
        [
            (((rows[:, None] - queries) * metric.inverse_scales) ** 2).sum(2).min(0)
            for rows in leaves
        ]
    )
    # Each radius reaches exactly to one leaf. The first groups have one query, so are tight.
    squared_radii = nearest[rng.integers(50, size=len(queries)), np.arange(len(queries))]
    groups = np.minimum(np.arange(len(queries)), 100 + np.arange(len(queries)) // 20)

    is_excluded = find_leaves_beyond_radius(leaves, queries, groups, squared_radii, metric)

    assert not (is_excluded & (nearest <= squared_radii)).any()
    if distribution in ("clusters", "huge offset", "large magnitude", "small magnitude"):
        assert is_excluded.mean() > 0.1


def test_rows_of_a_split_cluster_and_of_many_leaves_equal_brute_force(monkeypatch):
    monkeypatch.setattr(segment_index, "_LEAF_ROWS", 20)
    monkeypatch.setattr(segment_index, "_LEAF_ROWS_PER_FEATURE", 1)
    monkeypatch.setattr(segments, "_MAX_SEGMENT_BYTES", 100_000)
    rng, metric = np.random.default_rng(3), ScaledEuclidean(np.ones(6))
    rows = make_batch(rng, np.rint(3 * rng.normal(size=(ROW_COUNT, 6))))

    assert len(build_layout(rows, metric)) > 2 * ROW_COUNT**0.5 / 16
    assert_neighbors_equal_brute_force(rows, metric, 7, exact_ties=True, query_count=500)


def test_a_distance_is_the_same_in_any_batch_and_either_direction():
    rng = np.random.default_rng(0)
    rows, metric = (
        make_batch(rng, rng.normal(size=(ROW_COUNT, 13))),
        ScaledEuclidean(rng.random(13)),
    )
    i, j = rng.integers(ROW_COUNT, size=(2, 9_001))
    batched = metric.paired_squared_distances(rows, i, rows, j)
    individual = [
        metric.paired_squared_distances(rows, j[[n]], rows, i[[n]])[0] for n in range(0, len(i), 7)
    ]
    assert batched[::7].tolist() == individual


def test_radius_search_returns_other_class_rows_within_the_radius():
    rng = np.random.default_rng(0)
    rows, metric = make_batch(rng, np.rint(make_clusters(rng, 3))), ScaledEuclidean(np.ones(3))
    queries = rows.take(np.arange(40)).with_columns(
        squared_radius=rng.integers(0, 3, 40).astype(float)
    )
    layout = build_layout(rows, metric)
    unique_queries, _ = get_unique_queries(layout.assign_queries(queries))
    result = LocalIndex(rows, layout, 1).find_other_class_within_radius(unique_queries)
    min_distances = np.full(ROW_COUNT, np.inf)
    for query, squared_radius in enumerate(queries["squared_radius"]):
        squared = compute_squared_distances(rows, query, metric)
        in_radius = (squared <= squared_radius) & (
            rows["class_index"] != rows["class_index"][query]
        )
        min_distances[in_radius] = np.minimum(min_distances, squared)[in_radius]
    expected = dict(
        zip(
            rows["row_key"][min_distances < np.inf],
            min_distances[min_distances < np.inf],
            strict=True,
        )
    )
    assert dict(zip(result["row_key"], result["query_squared_distance"], strict=True)) == expected


def test_rows_whose_first_64_hash_bits_collide_remain_distinct():
    row_hashes = np.array([[7, 1], [7, 2], [7, 1], [3, 1]], np.uint64)
    assert factorize_hashes(row_hashes)[1].tolist() == [1, 2, 1, 0]
    rows = ColumnBatch.concat(
        expand_duplicates(ColumnBatch(row_hash=row_hashes, duplicate_count=np.array([2, 1, 3, 1])))
    )
    assert sorted(rows["row_hash"].tolist()) == [[3, 1]] + [[7, 1]] * 5 + [[7, 2]]
    assert len(set(rows["row_key"][rows["duplicate_count"] == 5])) == 5
