"""Seeded property test: what holds for every synthetic row, over all types and their extremes."""

import math
import random
from collections import Counter
from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql import types as T

from sparkimb import ADASYN, SMOTE, BorderlineSMOTE, KMeansSMOTE
from tests.sampling.support import PROVENANCE_PARAMS

MAX_TIMESTAMP = datetime(9999, 12, 31, 23, 59, 59, 999_999)
MAX_TIMESTAMP_MICROS = 253_402_300_799_999_999
SPARSE_SIZE = 500
MINORITY_COUNT, MAJORITY_COUNT = 20, 100


def draw_integer(rng, minimum, maximum):
    """Mostly at or next to a limit, where a float64 would round past it."""
    near_limits = [minimum + rng.randrange(3), *[maximum - rng.randrange(3)] * 2]
    return rng.choice([*near_limits, rng.randint(minimum, maximum)])


def draw_long(rng):
    return draw_integer(rng, -(2**63), 2**63 - 1)


def draw_decimal(rng):
    return Decimal(f"{draw_integer(rng, 1 - 10**38, 10**38 - 1)}E-10")


def draw_float(rng, missing_rate):
    if rng.random() < missing_rate:
        return rng.choice([math.nan, math.inf, -math.inf])
    return rng.uniform(-5, 5)


def draw_array(rng, missing_rate, draw_element):
    return [None if rng.random() < missing_rate else draw_element(rng) for _ in range(2)]


def draw_sparse_vector(rng, missing_rate):
    indices = rng.sample([0, 7, 8, 300, SPARSE_SIZE - 1], 3)
    return Vectors.sparse(SPARSE_SIZE, {index: draw_float(rng, missing_rate) for index in indices})


#: Each column's type, and a function of a generator and the rate of missing elements.
NUMERIC_COLUMNS = {
    "double": (T.DoubleType(), draw_float),
    "float": (T.FloatType(), draw_float),
    "byte": (T.ByteType(), lambda rng, _: draw_integer(rng, -128, 127)),
    "int": (T.IntegerType(), lambda rng, _: draw_integer(rng, -(2**31), 2**31 - 1)),
    "long": (T.LongType(), lambda rng, _: draw_long(rng)),
    "decimal": (T.DecimalType(38, 10), lambda rng, _: draw_decimal(rng)),
    "date": (T.DateType(), lambda rng, _: date.max - timedelta(draw_integer(rng, 0, 10**6))),
    "micros": (T.LongType(), lambda rng, _: draw_integer(rng, 0, MAX_TIMESTAMP_MICROS)),
    "timestamp_ntz": (
        T.TimestampNTZType(),
        lambda rng, _: MAX_TIMESTAMP - timedelta(microseconds=draw_integer(rng, 0, 10**17)),
    ),
    "longs": (T.ArrayType(T.LongType()), lambda rng, rate: draw_array(rng, rate, draw_long)),
    "decimals": (
        T.ArrayType(T.DecimalType(38, 10)),
        lambda rng, rate: draw_array(rng, rate, draw_decimal),
    ),
    "shorts": (
        T.ArrayType(T.ShortType()),
        lambda rng, rate: draw_array(rng, rate, lambda _: draw_integer(rng, -32768, 32767)),
    ),
    "floats": (
        T.ArrayType(T.FloatType()),
        lambda rng, rate: draw_array(rng, rate, lambda _: draw_float(rng, rate)),
    ),
    "dense": (VectorUDT(), lambda rng, rate: Vectors.dense(draw_float(rng, rate), rng.random())),
    "sparse": (VectorUDT(), draw_sparse_vector),
}
CATEGORICAL_COLUMNS = {
    "country": T.StringType(),
    "city": T.StringType(),
    "is_card": T.BooleanType(),
    "is_cash": T.DoubleType(),
}


def draw_combination(rng, label):
    """Each city has one country, each class its own cities, and one payment dummy is set."""
    city, is_card = 10 * label + rng.randrange(6), rng.random() < 0.5
    return [f"country {city // 2}", f"city {city}", is_card, float(not is_card)]


def make_dataframe(spark, rng, missing_rate):
    schema = T.StructType().add("id", "long").add("label", "integer")
    for name, (data_type, _) in NUMERIC_COLUMNS.items():
        schema.add(name, data_type)
    for name, data_type in CATEGORICAL_COLUMNS.items():
        schema.add(name, data_type)
    rows = []
    for row_id in range(MINORITY_COUNT + MAJORITY_COUNT):
        label = int(row_id < MINORITY_COUNT)
        values = [draw(rng, missing_rate) for _, draw in NUMERIC_COLUMNS.values()]
        values += draw_combination(rng, label)
        rows.append((row_id, label, *(None if rng.random() < missing_rate else v for v in values)))
    return spark.createDataFrame(rows, schema)


def to_scalars(value):
    """Return the elements of an array or vector, or a single value in a list."""
    if hasattr(value, "toArray"):
        return value.toArray().tolist()
    return value if isinstance(value, list) else [value]


def is_missing(scalar):
    return scalar is None or (isinstance(scalar, float) and not math.isfinite(scalar))


def assert_interpolated(name, synthetic, base, neighbor):
    if base is None or neighbor is None:
        assert repr(to_scalars(synthetic)) == repr(to_scalars(base)), name
        return
    for value, start, end in zip(*map(to_scalars, (synthetic, base, neighbor)), strict=True):
        if is_missing(start) or is_missing(end):
            assert repr(value) == repr(start), name
        else:
            assert min(start, end) <= value <= max(start, end), name


@pytest.mark.parametrize(
    ("seed", "missing_rate", "sampler", "params"),
    [
        pytest.param(0, 0.0, SMOTE, {}, marks=pytest.mark.portable),
        pytest.param(1, 0.2, SMOTE, {}, marks=pytest.mark.portable),
        (2, 0.5, SMOTE, {"max_broadcast_bytes": 1, "scale": "standard"}),
        (3, 0.1, ADASYN, {}),
        (4, 0.1, BorderlineSMOTE, {"kind": "borderline-2"}),
        (5, 0.1, KMeansSMOTE, {"cluster_balance_threshold": 0.0, "kmeans_estimator": 2}),
    ],
)
def test_synthetic_values_are_valid_for_their_class(spark, seed, missing_rate, sampler, params):
    df = make_dataframe(spark, random.Random(seed), missing_rate)
    # A timestamp is compared as microseconds, which no time zone shifts past the year 9999.
    df = df.selectExpr(
        *(name for name in df.columns if name != "micros"), "timestamp_micros(micros) AS micros"
    )
    features = [*NUMERIC_COLUMNS, *CATEGORICAL_COLUMNS]

    instance = sampler(
        feature_cols=features, on_missing="keep", seed=seed, **PROVENANCE_PARAMS, **params
    )
    data = instance.transform(df)

    assert data.dtypes[:-1] == df.dtypes
    other_columns = (name for name in data.columns if name != "micros")
    rows = data.selectExpr(*other_columns, "unix_micros(micros) AS micros").collect()
    originals = {row.id: row for row in rows if not row.origin.is_new}
    synthetic = [row for row in rows if row.origin.is_new]
    minority = [row for row in originals.values() if row.label == 1]
    assert len(synthetic) == MAJORITY_COUNT - MINORITY_COUNT
    combinations = {tuple(row[name] for name in CATEGORICAL_COLUMNS) for row in minority}
    for row in synthetic:
        base, neighbor = originals[row.origin.source_id], originals[row.origin.neighbor_id]
        for name in NUMERIC_COLUMNS:
            assert_interpolated(name, row[name], base[name], neighbor[name])
        assert tuple(row[name] for name in CATEGORICAL_COLUMNS) in combinations
        assert [row[n] is None for n in features] == [base[n] is None for n in features]
    for name in NUMERIC_COLUMNS:
        assert {repr(row[name]) for row in synthetic} - {repr(row[name]) for row in minority}, name
    if sampler is SMOTE:  # Every minority row is a base sample exactly four times.
        null_counts = Counter(name for row in minority for name in features if row[name] is None)
        expected = Counter({name: 4 * count for name, count in null_counts.items()})
        assert Counter(n for row in synthetic for n in features if row[n] is None) == expected
