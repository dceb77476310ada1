"""Categorical values in synthetic rows and in distances."""

from collections import Counter

import numpy as np
import pytest
from pyspark.ml.feature import MinMaxScaler, OneHotEncoder, StringIndexer, VectorAssembler
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql import types as T

from sparkimb import SMOTE, BorderlineSMOTE, RandomOverSampler, SMOTETomek, kneighbors
from tests import brute_force as brute
from tests.sampling.support import PROVENANCE_PARAMS, run_sampler

DUMMIES = ["a", "b", "c"]
CITIES = [
    *[("France", city) for city in ("Paris", "Lyon", "Nice")],
    *[("Norway", "Oslo")] * 2,
    ("Sweden", "Lund"),
]


def make_dummy_dataframe(spark, data_type):
    """Return 6 minority and 30 majority rows, which cycle through three dummy columns."""
    dummies = [f"cast(id % 3 = {i} AS {data_type}) AS {name}" for i, name in enumerate(DUMMIES)]
    return spark.range(36).selectExpr("id", "sin(id) AS x", *dummies, "int(id < 6) AS label")


def make_city_dataframe(spark):
    rows = [(i, *CITIES[i % 6], int(i < 6)) for i in range(24)]
    return spark.createDataFrame(rows, "id long, country string, city string, label int")


@pytest.mark.portable
@pytest.mark.parametrize("data_type", ["boolean", "double"])
def test_exactly_one_dummy_column_is_set(spark, data_type):
    df = make_dummy_dataframe(spark, data_type)

    outcome = run_sampler(SMOTE, df, feature_cols=["x", *DUMMIES], **PROVENANCE_PARAMS)

    assert [sorted(row[name] for name in DUMMIES) for row in outcome.synthetic_rows] == [
        [0, 0, 1]
    ] * 24


@pytest.mark.parametrize("params", [{}, {"max_broadcast_bytes": 1}])
def test_scaled_one_hot_features_have_valid_codes(spark, params):
    assembler = VectorAssembler(inputCols=["x", *DUMMIES], outputCol="raw")
    df = assembler.transform(make_dummy_dataframe(spark, "double"))
    scaler = MinMaxScaler(inputCol="raw", outputCol="features", min=0.1, max=0.7)
    df = scaler.fit(df).transform(df)
    valid_codes = {tuple(row.features[1:]) for row in df.collect()}

    outcome = run_sampler(SMOTE, df, **PROVENANCE_PARAMS, **params)

    assert len(valid_codes) == 3
    assert {tuple(row.features.toArray()[1:]) for row in outcome.synthetic_rows} <= valid_codes
    assert len({row.features[0] for row in outcome.synthetic_rows}) == 24


def test_wide_sparse_one_hot_group_without_metadata_has_valid_codes(spark):
    rows = [
        (i, Vectors.sparse(5_000, {0: 2.0 + i, 100 + i % 3: 1.0}), int(i < 6)) for i in range(36)
    ]

    outcome = run_sampler(
        SMOTE, spark.createDataFrame(rows, ["id", "features", "label"]), **PROVENANCE_PARAMS
    )

    assert [row.features.values[1:].tolist() for row in outcome.synthetic_rows] == [[1.0]] * 24
    assert len({row.features[0] for row in outcome.synthetic_rows}) == 24


@pytest.mark.parametrize("params", [{}, {"scale": "none"}])
def test_feature_that_is_binary_only_in_the_minority_is_interpolated(spark, params):
    df = spark.range(40).selectExpr("id", "if(id < 6, id % 2, 5D) AS x", "int(id < 6) AS label")

    outcome = run_sampler(SMOTE, df, feature_cols=["x"], **PROVENANCE_PARAMS, **params)

    assert any(0 < row.x < 1 for row in outcome.synthetic_rows)


def test_shrinkage_adds_no_noise_to_dummy_columns(spark):
    df = make_dummy_dataframe(spark, "double")

    outcome = run_sampler(
        RandomOverSampler, df, feature_cols=["x", *DUMMIES], shrinkage=1, **PROVENANCE_PARAMS
    )

    assert [sorted(row[name] for name in DUMMIES) for row in outcome.synthetic_rows] == [
        [0, 0, 1]
    ] * 24
    assert len({row.x for row in outcome.synthetic_rows}) == 24


def test_nested_categories_keep_existing_pairs(spark):
    outcome = run_sampler(
        SMOTE, make_city_dataframe(spark), feature_cols=["country", "city"], **PROVENANCE_PARAMS
    )

    # Oslo is the mode for the four other base samples. For an Oslo row, all five neighbors tie.
    assert Counter((row.country, row.city) for row in outcome.synthetic_rows) == {
        ("Norway", "Oslo"): 12
    }


@pytest.mark.parametrize("sampler", [SMOTE, SMOTETomek])
def test_per_column_strategy_votes_on_each_column_separately(spark, sampler):
    params = {"feature_cols": ["country", "city"], "categorical_strategy": "per_column"}

    outcome = run_sampler(sampler, make_city_dataframe(spark), **params, **PROVENANCE_PARAMS)

    assert Counter((row.country, row.city) for row in outcome.synthetic_rows) == {
        ("France", "Oslo"): 12
    }


def test_neighbors_of_another_class_do_not_vote(spark):
    # Majority rows outnumber minority rows among the neighbors of each minority pair.
    minority = [(100.0 * pair + offset, "rare", 1) for pair in range(3) for offset in (0, 1)]
    majority = [
        (100.0 * pair + offset, "common", 0) for pair in range(3) for offset in range(2, 14)
    ]
    rows = [(i, *row) for i, row in enumerate(minority + majority)]
    df = spark.createDataFrame(rows, "id long, x double, kind string, label int")

    outcome = run_sampler(
        BorderlineSMOTE, df, feature_cols=["x", "kind"], kind="borderline-2", **PROVENANCE_PARAMS
    )

    assert Counter(row.kind for row in outcome.synthetic_rows) == {"rare": 30}


def get_distance_matrix(pairs, row_count):
    distances = np.full((row_count, row_count), np.inf)
    for row in pairs.collect():
        distances[row.id, row.neighbor_id] = row.distance**2
    return distances


@pytest.mark.portable
def test_string_indexed_feature_is_categorical_in_distances(spark):
    rows = [(0, "a", 0.0), (1, "e", 0.0), (2, "b", 1.5), (3, "c", 9.0), (4, "d", 9.0)]
    df = spark.createDataFrame(rows, "id long, letter string, x double")
    df = StringIndexer(inputCol="letter", outputCol="index").fit(df).transform(df)
    df = VectorAssembler(inputCols=["index", "x"], outputCol="features").transform(df)

    nearest = kneighbors(df, k=1).where("id = 0").collect()

    assert [row.neighbor_id for row in nearest] == [1]


@pytest.mark.parametrize("n_features", [6, 3_000])
@pytest.mark.parametrize("scale", ["auto", "standard"])
def test_nominal_and_binary_features_add_one_penalty_each(spark, n_features, scale):
    rng = np.random.default_rng(0)
    numbers = rng.normal(0, 7, (30, 4))
    nominal, binary = rng.integers(5, size=30), np.arange(30) % 2
    points = np.column_stack([nominal, binary, numbers])
    attributes = {"nominal": [{"idx": 0, "num_vals": 5}], "binary": [{"idx": 1}]}
    metadata = {"ml_attr": {"num_attrs": n_features, "attrs": attributes}}
    schema = T.StructType().add("id", "long").add("features", VectorUDT(), metadata=metadata)
    rows = [(i, Vectors.sparse(n_features, range(6), point)) for i, point in enumerate(points)]
    scaled = brute.standardize(numbers) if scale == "standard" else numbers
    padded = np.pad(scaled, ((0, 0), (0, n_features - 6)))
    expected = brute.compute_mixed_squared_distances(padded, points[:, :2])

    pairs = kneighbors(spark.createDataFrame(rows, schema), k=29, scale=scale)

    np.testing.assert_allclose(get_distance_matrix(pairs, 30), expected, rtol=1e-4)


def test_one_hot_features_take_the_most_frequent_combination(spark):
    df = spark.range(36).selectExpr(
        "id", "sin(id) AS x", "if(id < 4, 0D, id % 2 + 1D) AS code", "int(id < 6) AS label"
    )
    df = OneHotEncoder(inputCol="code", outputCol="hot", dropLast=False).fit(df).transform(df)
    df = VectorAssembler(inputCols=["x", "hot"], outputCol="features").transform(df)

    outcome = run_sampler(SMOTE, df, **PROVENANCE_PARAMS)

    assert {tuple(row.features.toArray()[1:]) for row in outcome.synthetic_rows} == {(1, 0, 0)}


def test_category_equality_follows_the_collation(spark):
    rows = [(0, "Oslo"), (1, "OSLO"), (2, "Lund")]
    df = spark.createDataFrame(rows, "id long, city string")
    df = df.selectExpr("id", "collate(city, 'UTF8_LCASE') AS city")

    distances = get_distance_matrix(kneighbors(df, feature_cols=["city"], k=2), 3)

    assert distances[0, 1:].tolist() == [0, 1]
