"""`kneighbors` against float64 brute force."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pyspark.ml.linalg import Vectors
from sklearn.datasets import make_blobs
from sklearn.neighbors import NearestNeighbors

from sparkimb import SparkimbError, SparkimbWarning, kneighbors
from sparkimb.neighbors.kneighbors import NeighborSearch
from tests import brute_force as brute
from tests.sampling.support import (
    BIMODAL,
    LARGE_OFFSET,
    TIE_FREE,
    TIED,
    SyntheticDataset,
    make_dataframe,
    synthetic_datasets,
)


def collect_neighbor_arrays(result, k):
    """Return neighbor ids and distances as (n, k) arrays, ordered by query id 0, 1, ..."""
    assert result.columns == ["id", "neighbor_id", "rank", "distance"]
    columns = np.array(sorted(result.collect(), key=lambda row: (row.id, row.rank))).T
    ids, neighbors, ranks, distances = columns.reshape(4, -1, k)
    assert (ids == np.arange(len(ids))[:, None]).all()
    assert (ranks == np.arange(1, k + 1)).all()
    assert (np.diff(np.sort(neighbors), axis=1) > 0).all()
    return neighbors.astype(int), distances


def assert_nearest(result, squared, k, rtol=1e-12):
    neighbors, distances = collect_neighbor_arrays(result, k)
    expected = np.sqrt(squared)
    np.testing.assert_allclose(distances, np.sort(expected)[:, :k], rtol=rtol)
    np.testing.assert_allclose(distances, np.take_along_axis(expected, neighbors, 1), rtol=rtol)
    return neighbors


@given(dataset=synthetic_datasets, k=st.integers(1, 12))
@example(dataset=TIED, k=5)
@example(dataset=BIMODAL, k=5)
@example(dataset=SyntheticDataset(levels=1), k=3)
def test_neighbors_equal_brute_force(spark, dataset, k):
    result = kneighbors(dataset.to_dataframe_with_empty_partitions(spark), id_col="id", k=k)
    assert_nearest(result, brute.compute_squared_distances(dataset.points), k)


@pytest.mark.parametrize(
    "dataset",
    [
        SyntheticDataset(n_features=2, levels=12, offset=LARGE_OFFSET, sizes=(2500,)),
        SyntheticDataset(n_features=24, levels=3, gap=10**7, sizes=(2500,)),
    ],
)
def test_sharded_and_unsharded_searches_break_ties_identically(spark, dataset):
    df, squared = dataset.to_dataframe(spark), brute.compute_squared_distances(dataset.points)

    unsharded = kneighbors(df, id_col="id", k=7, search="exact")
    sharded = kneighbors(df.repartition(3), id_col="id", k=7, search="exact", max_broadcast_bytes=1)

    np.testing.assert_array_equal(
        assert_nearest(sharded, squared, 7), assert_nearest(unsharded, squared, 7)
    )


@pytest.mark.parametrize("max_broadcast_bytes", [1, 2**26])
def test_one_table_is_searched_against_another(spark, max_broadcast_bytes):
    # Some queries share both id and position with a searched row, and some lie far outside.
    points = np.vstack([TIED.points[:20], TIED.points[20:30] + 1000])
    queries, among = (
        make_dataframe(spark, points, np.zeros(30, int)),
        TIED.to_dataframe(spark).drop("label"),
    )

    result = kneighbors(
        queries, id_col="id", among=among, k=4, max_broadcast_bytes=max_broadcast_bytes
    )

    assert_nearest(result, brute.compute_squared_distances(points, TIED.points), 4)


@pytest.mark.parametrize("factor", [1e-30, 1e30])
def test_values_whose_squares_float32_cannot_hold(spark, factor):
    points = np.random.default_rng(0).normal(size=(80, 24)) * factor
    result = kneighbors(make_dataframe(spark, points, np.zeros(80, int)), id_col="id", k=3)
    assert_nearest(result, brute.compute_squared_distances(points), 3)


@pytest.mark.parametrize("scale", ["auto", "standard", "none"])
def test_distance_over_every_type_of_feature(spark, scale):
    rng = np.random.default_rng(1)
    scalars = rng.integers(0, [10**4, 50, 900, 300, 1], size=(60, 5))
    vector_values = rng.normal(size=(60, 6)) * [1, 5, 2, 3, 4, 1] * (rng.random((60, 6)) < 0.7)
    codes = rng.integers(0, [3, 2, 4], size=(60, 3))
    # The unit of an unscaled date or timestamp is unspecified, so they are constant in that case.
    days, seconds = rng.integers(0, 1 if scale == "none" else 500, size=(2, 60))
    rows = [
        {
            "id": i,
            "long": int(scalars[i, 0]) + LARGE_OFFSET,
            "double": float(scalars[i, 1]),
            "decimal": Decimal(int(scalars[i, 2])),
            "a.b c": int(scalars[i, 3]),
            "constant": int(scalars[i, 4]),
            "date": date(2024, 1, 1) + timedelta(days=int(days[i])),
            "time": datetime(2024, 1, 1) + timedelta(seconds=int(seconds[i])),
            "array": vector_values[i, :2].tolist(),
            "dense": Vectors.dense(vector_values[i, 2:4]),
            "sparse": Vectors.sparse(2, {j: v for j, v in enumerate(vector_values[i, 4:]) if v}),
            "string": ["", "a", "A"][codes[i, 0]],
            "boolean": bool(codes[i, 1]),
            "code": int(codes[i, 2]) * 1000,
        }
        for i in range(60)
    ]
    scalars = np.column_stack([scalars, days, seconds])
    scaled = np.hstack(
        [
            scalars if scale == "none" else brute.standardize(scalars),
            brute.standardize(vector_values) if scale == "standard" else vector_values,
        ]
    )

    result = kneighbors(
        spark.createDataFrame(rows),
        id_col="id",
        feature_cols=list(rows[0])[1:],
        categorical_cols=["code"],
        scale=scale,
        k=5,
    )

    assert_nearest(result, brute.compute_mixed_squared_distances(scaled, codes), 5, rtol=2e-5)


def test_categorical_penalty_is_one_when_numeric_features_are_constant(spark):
    rows = [(0, "a", "x", 7.0), (1, "a", "y", 7.0), (2, "b", "z", 7.0)]
    df = spark.createDataFrame(rows, ["id", "first", "second", "constant"])
    result = kneighbors(df, id_col="id", feature_cols=df.columns[1:], k=2)
    assert_nearest(result, np.array([[np.inf, 1, 2], [1, np.inf, 2], [2, 2, np.inf]]), 2)


@pytest.mark.portable
def test_ids_keep_their_type_for_any_column_name(spark):
    df = spark.createDataFrame([("a", 0, 0), ("b", 3, 4), ("c", 3, 5)], ["my.`id`", "rank", "id"])

    result = kneighbors(df, id_col="my.`id`", feature_cols=["rank", "id"], k=1, scale="none")

    assert sorted(map(tuple, result.collect())) == [
        ("a", "b", 1, 5.0),
        ("b", "c", 1, 1.0),
        ("c", "b", 1, 1.0),
    ]


def test_too_few_rows_give_every_other_row_with_a_warning(spark):
    dataset = SyntheticDataset(sizes=(4,))
    with pytest.warns(SparkimbWarning, match="3"):
        result = kneighbors(dataset.to_dataframe(spark), id_col="id", k=9)
    assert_nearest(result, brute.compute_squared_distances(dataset.points), 3)


def test_small_search_reports_exact_mode(spark):
    result = NeighborSearch(id_col="id").run(TIE_FREE.to_dataframe(spark))
    assert (result.search, result.recall) == ("exact", 1.0)


@pytest.mark.parametrize("max_broadcast_bytes", [1, 1 << 20, 64 << 20])
def test_maximum_k_equals_scikit_learn(spark, max_broadcast_bytes):
    points, labels = make_blobs(3000, n_features=12, random_state=0)
    distances, neighbors = NearestNeighbors(n_neighbors=1000).fit(points).kneighbors()

    result = kneighbors(
        make_dataframe(spark, points, labels), k=1000, max_broadcast_bytes=max_broadcast_bytes
    )

    sums = np.array(sorted(result.groupBy("id").sum("neighbor_id", "distance").collect()))
    np.testing.assert_array_equal(sums[:, 1], neighbors.sum(axis=1))
    np.testing.assert_allclose(sums[:, 2], distances.sum(axis=1))


@pytest.mark.parametrize("hash_family", ["cells", "projections"])
def test_lsh_reaches_and_reports_the_target_recall(spark, hash_family):
    points, labels = make_blobs(7000, n_features=20, centers=30, cluster_std=8, random_state=0)
    _, expected = NearestNeighbors(n_neighbors=5).fit(points).kneighbors()
    df = make_dataframe(spark, points, labels)
    params = {"id_col": "id", "k": 5, "search": "lsh", "recall": 0.98, "hash_family": hash_family}

    result = NeighborSearch(**params).run(df)
    sharded = kneighbors(df.repartition(3), max_broadcast_bytes=1, **params)

    neighbors, distances = collect_neighbor_arrays(result.data, 5)
    recall = (neighbors[:, :, None] == expected[:, None]).any(axis=2).mean()
    assert result.search == "lsh"
    assert 0.97 <= recall < 1
    assert result.recall == pytest.approx(recall, abs=0.01)
    assert (neighbors != np.arange(7000)[:, None]).all()
    np.testing.assert_allclose(
        distances, np.linalg.norm(points[neighbors] - points[:, None], axis=2)
    )
    np.testing.assert_array_equal(collect_neighbor_arrays(sharded, 5)[0], neighbors)


@pytest.mark.parametrize(
    ("params", "reference_sql", "message"),
    [
        ({"id_col": "typo"}, None, "typo"),
        ({"k": 0}, None, "k must"),
        ({"feature_cols": ["with_nulls"]}, None, "with_nulls"),
        ({}, "array(1D, 2D) AS other", "features"),
        ({}, "array(1D, 2D, 3D) AS features", "features"),
    ],
)
def test_error_names_the_invalid_input(spark, params, reference_sql, message):
    df = spark.range(9).selectExpr("id", "array(id, 1D) AS features", "nullif(id, 3) AS with_nulls")
    among = reference_sql and spark.range(9).selectExpr("id", reference_sql)
    with pytest.raises(SparkimbError, match=message):
        kneighbors(df, among=among, **{"id_col": "id"} | params)
