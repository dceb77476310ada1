"""Every feature type, in synthetic rows and in neighbor selection."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from pyspark.ml.linalg import DenseVector, SparseVector, Vectors, VectorUDT
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkimb import SMOTE, BorderlineSMOTE, TomekLinks
from tests import brute_force as brute
from tests.sampling.support import PROVENANCE_PARAMS, TIE_FREE, run_sampler

VECTOR_METADATA = {
    "ml_attr": {
        "num_attrs": 3,
        "attrs": {
            "numeric": [{"idx": 0, "name": "amount"}],
            "nominal": [{"idx": 1, "name": "region", "num_vals": 6}],
            "binary": [{"idx": 2, "name": "flag"}],
        },
    }
}
BASE_TIMESTAMP = datetime(2024, 1, 5, 12)
# Each column's type, and its value in the rows 0 to 5.
COLUMNS = {
    "double": (T.DoubleType(), lambda i: i * 1.7),
    "float": (T.FloatType(), lambda i: i * 0.25),
    "byte": (T.ByteType(), lambda i: 127 - 51 * i),
    "int": (T.IntegerType(), lambda i: (2**31 - 1 - i) * (-1) ** i),
    "long": (T.LongType(), lambda i: 2**62 + 7 * i + 1),
    "money": (T.DecimalType(10, 2), lambda i: Decimal(i * 7 - 20) / 100),
    "precise": (T.DecimalType(38, 10), lambda i: 10**15 + Decimal(i * 7) / 10**10),
    "date": (T.DateType(), lambda i: date(1969, 12, 25) + timedelta(days=3 * i)),
    "time": (T.TimestampType(), lambda i: BASE_TIMESTAMP + timedelta(seconds=i, microseconds=i)),
    "local": (T.TimestampNTZType(), lambda i: BASE_TIMESTAMP + timedelta(hours=i)),
    "constant": (T.DoubleType(), lambda i: 0.1),
    "flag": (T.BooleanType(), lambda i: i < 3),
    "colour": (T.StringType(), lambda i: "rrrbbg"[i]),
    "shape": (T.StringType(), lambda i: "aabbcd"[i]),
    "code": (T.IntegerType(), lambda i: [10, 10, 10, 10, 70, 90][i]),
    "doubles": (T.ArrayType(T.DoubleType()), lambda i: [i / 3, -2.0 * i]),
    "ints": (T.ArrayType(T.IntegerType()), lambda i: [i, -5 * i]),
    "dense": (VectorUDT(), lambda i: Vectors.dense(i, 0, i * i)),
    "sparse": (VectorUDT(), lambda i: Vectors.sparse(50, {i % 3: 1.0 + i, 49: 2.0})),
    "assembled": (VectorUDT(), lambda i: Vectors.dense(1.5 * i, i, i % 2)),
}


@pytest.fixture(scope="module")
def mixed_types(spark):
    """Resample six minority rows, so that with k=5 each row's neighbors are the other five."""
    schema = T.StructType().add("id", "string").add("label", "integer")
    for name, (data_type, _) in COLUMNS.items():
        schema.add(name, data_type, metadata=VECTOR_METADATA if name == "assembled" else None)
    rows = [
        (f"row {i}", int(i < 6), *(value(i % 6) for _, value in COLUMNS.values()))
        for i in range(72)
    ]
    df = spark.createDataFrame(rows, schema)
    params = {
        "categorical_cols": ["code"],
        "categorical_strategy": "per_column",
        **PROVENANCE_PARAMS,
    }
    return df, run_sampler(SMOTE, df, feature_cols=list(COLUMNS), **params)


def get_interpolations(mixed_types, column):
    """Return (synthetic value, base value, neighbor value, u) for each synthetic row."""
    _, outcome = mixed_types
    values = {row.id: row[column] for row in outcome.rows}
    assert len(outcome.synthetic_rows) == 60
    return [
        (row[column], values[row.origin.source_id], values[row.origin.neighbor_id], row.origin.u)
        for row in outcome.synthetic_rows
    ]


@pytest.mark.portable
def test_every_type_and_its_metadata_is_kept(mixed_types):
    df, outcome = mixed_types
    assert outcome.data.dtypes[:-1] == df.dtypes
    assert outcome.data.schema["assembled"].metadata == VECTOR_METADATA
    assert outcome.report.copied_cols == []


@pytest.mark.parametrize(
    ("column", "unit"),
    [
        ("byte", 1),
        ("int", 1),
        ("long", 1),
        ("money", Decimal("0.01")),
        ("precise", Decimal("1e-10")),
        ("date", timedelta(days=1)),
        ("time", timedelta(microseconds=1)),
        ("local", timedelta(microseconds=1)),
    ],
)
def test_discrete_values_are_rounded_to_nearest(mixed_types, column, unit):
    for synthetic, base, neighbor, u in get_interpolations(mixed_types, column):
        step, span = Fraction((synthetic - base) / unit), Fraction((neighbor - base) / unit)
        assert abs(step - Fraction(u) * span) <= 0.5001


@pytest.mark.parametrize(
    ("column", "tolerance"),
    [
        ("double", 1e-12),
        ("float", 1e-6),
        ("constant", 0),
        ("doubles", 1e-12),
        ("ints", 0.5),
        ("dense", 1e-12),
        ("sparse", 1e-12),
    ],
)
def test_numbers_arrays_and_vectors_are_interpolated(mixed_types, column, tolerance):
    for *values, u in get_interpolations(mixed_types, column):
        synthetic, base, neighbor = (
            v.toArray() if hasattr(v, "toArray") else np.array(v) for v in values
        )
        np.testing.assert_allclose(synthetic, base + u * (neighbor - base), rtol=0, atol=tolerance)


def test_vectors_stay_sparse_or_dense(mixed_types):
    assert {type(synthetic) for synthetic, *_ in get_interpolations(mixed_types, "dense")} == {
        DenseVector
    }
    for synthetic, base, neighbor, _ in get_interpolations(mixed_types, "sparse"):
        assert isinstance(synthetic, SparseVector)
        assert synthetic.indices.tolist() == sorted({*base.indices, *neighbor.indices})


@pytest.mark.parametrize(
    ("column", "expected_by_base"),
    [
        ("flag", {True: False, False: True}),
        ("colour", {"r": "r", "b": "r", "g": "r"}),
        ("shape", {"a": "b", "b": "a", "c": "c", "d": "d"}),
        ("code", {10: 10, 70: 10, 90: 10}),
    ],
)
def test_per_column_categories_take_the_mode_or_the_base_value_on_a_tie(
    mixed_types, column, expected_by_base
):
    assert {
        (base, synthetic) for synthetic, base, *_ in get_interpolations(mixed_types, column)
    } == set(expected_by_base.items())


def test_per_column_nominal_and_binary_features_come_from_the_base_sample(mixed_types):
    for synthetic, base, neighbor, u in get_interpolations(mixed_types, "assembled"):
        assert synthetic[0] == pytest.approx(base[0] + u * (neighbor[0] - base[0]))
        assert (synthetic[1], synthetic[2]) == (base[1], base[2])


def test_the_unit_of_a_column_does_not_change_the_rows_chosen(spark):
    cents = TIE_FREE.to_dataframe(spark).selectExpr(
        "id", "label", "features[0] AS amount", "features[1] / 1000 AS age"
    )
    dollars = cents.withColumn("amount", F.col("amount") / 100)
    distances = brute.compute_squared_distances(brute.standardize(TIE_FREE.points[:, :2]))
    tomek_kept = brute.compute_tomek_keep_mask(distances, TIE_FREE.labels, [0, 1])
    other_class_counts, _ = brute.count_other_class_neighbors(distances, TIE_FREE.labels, 10)
    in_danger = np.flatnonzero(
        (TIE_FREE.labels > 0) & (other_class_counts >= 5) & (other_class_counts < 10)
    )

    for df in (cents, dollars):
        cleaned = run_sampler(TomekLinks, df, feature_cols=["amount", "age"])
        oversampled = run_sampler(
            BorderlineSMOTE, df, feature_cols=["amount", "age"], **PROVENANCE_PARAMS
        )
        np.testing.assert_array_equal(cleaned.get_kept_mask(len(tomek_kept)), tomek_kept)
        assert sorted(oversampled.base_sample_counts) == in_danger.tolist()


def test_categories_alone_can_be_the_features(spark):
    rows = [("a", "x", 0), ("a", "x", 1), ("b", "y", 0), ("b", "y", 0), ("b", "z", 1)]
    df = spark.createDataFrame(rows, "first string, second string, label int")
    outcome = run_sampler(TomekLinks, df, feature_cols=["first", "second"])
    assert sorted(map(tuple, outcome.rows)) == rows[1:]


def test_a_string_feature_may_have_ten_thousand_values(spark):
    # Each shop has two adjacent rows, which are mutual nearest neighbors.
    df = spark.range(20_000).selectExpr(
        "id", "concat('shop ', id DIV 2) AS shop", "int(id % 20 = 0) AS label"
    )
    df = df.withColumn("x", F.expr("id DIV 2 % 97 + id % 2 / 10"))

    kept_mask = run_sampler(TomekLinks, df, feature_cols=["shop", "x"]).get_kept_mask(20_000)

    assert np.flatnonzero(~kept_mask).tolist() == list(range(1, 20_000, 20))


@pytest.mark.parametrize("scale", ["auto", "standard"])
def test_sparse_vectors_may_have_ten_million_features(spark, scale):
    rng = np.random.default_rng(0)
    feature_indices = np.sort(rng.choice(10_000_000, 30, replace=False))
    points = rng.uniform(1, 9, (400, 30)) * (rng.random((400, 30)) < 0.2)
    labels = (np.arange(400) < 150).astype(int)
    rows = [
        (
            i,
            Vectors.sparse(10_000_000, feature_indices[point > 0], point[point > 0]),
            int(labels[i]),
        )
        for i, point in enumerate(points)
    ]
    df = spark.createDataFrame(rows, ["id", "features", "label"])
    distances = brute.compute_squared_distances(
        points if scale == "auto" else brute.standardize(points)
    )
    neighbors = brute.get_neighbor_mask(brute.mask_other_classes(distances, labels), 5)

    outcome = run_sampler(SMOTE, df, scale=scale, **PROVENANCE_PARAMS)

    assert len(outcome.synthetic_rows) == 100
    for row in outcome.synthetic_rows:
        _, base, neighbor, u = row.origin
        expected = points[base] + u * (points[neighbor] - points[base])
        assert neighbors[base, neighbor]
        assert row.features.size == 10_000_000
        assert row.features.indices.tolist() == feature_indices[expected > 0].tolist()
        np.testing.assert_allclose(row.features.values, expected[expected > 0])


def test_an_array_column_that_is_mostly_null_stays_dense(spark):
    df = spark.range(400).selectExpr(
        "if(id < 40, transform(sequence(1, 100), i -> sin(i * id)), null) AS features",
        "int(id % 4 = 0) AS label",
    )

    oversampled = SMOTE(on_missing="keep").transform(df)

    # Each of the 100 minority rows, of which 10 have an array, is a base sample twice.
    assert oversampled.where("size(features) = 100").count() == 40 + 20
    assert oversampled.where("features IS NULL").count() == 360 + 180
