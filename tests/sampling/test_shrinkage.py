"""`RandomOverSampler(shrinkage=...)` adds Gaussian noise of a known scale to each duplicate."""

from datetime import date
from decimal import Decimal

import numpy as np
import pytest
from pyspark.ml.linalg import Vectors
from scipy import stats

from sparkimb import RandomOverSampler, SparkimbError
from tests.sampling.support import (
    PROVENANCE_PARAMS,
    TIE_FREE,
    make_1d_dataframe,
    make_dataframe,
    run_sampler,
    to_multiset,
)

LABELS = np.repeat([0, 1, 2], [60, 25, 15])
POINTS = np.random.default_rng(0).normal(size=(100, 3)) * [1, 50, 0] * (1 + 3 * LABELS[:, None])


def test_noise_is_normal_and_independent_with_silvermans_bandwidth(spark):
    factors, sizes = {1: 0.5, 2: 2.0}, {1: 3000, 2: 3000}
    df = make_dataframe(spark, POINTS, LABELS)
    outcome = run_sampler(
        RandomOverSampler, df, shrinkage=factors, sampling_strategy=sizes, **PROVENANCE_PARAMS
    )

    assert outcome.report.after == {0: 60, **sizes}
    assert {(row.origin.neighbor_id, row.origin.u) for row in outcome.synthetic_rows} == {
        (None, None)
    }
    for label, factor in factors.items():
        synthetic_rows = [row for row in outcome.synthetic_rows if row.label == label]
        noise = np.array([row.features - POINTS[row.origin.source_id] for row in synthetic_rows])
        bandwidth = factor * (4 / (5 * 100)) ** (1 / 7) * POINTS[label == LABELS].std(axis=0)
        standardized = noise[:, :2] / bandwidth[:2]
        assert stats.kstest(standardized.ravel(), "norm").pvalue > 0.001
        assert standardized.std(axis=0) == pytest.approx(1, abs=0.05)
        assert abs(np.corrcoef(standardized.T)[0, 1]) < 0.07
        assert not noise[:, 2].any()
        assert len(np.unique(noise[:, 0])) == len(synthetic_rows)


@pytest.mark.portable
def test_values_stay_within_type_limits_locally_and_distributed(spark):
    rows = [
        (i, int(i < 6), 127 - i, 2**63 - 1 - 10**17 * i, Decimal("99.99") - i, "abc"[i % 3], [i])
        for i in range(60)
    ]
    schema = "id long, label int, b byte, n long, d decimal(4, 2), s string, other array<int>"
    df = spark.createDataFrame(rows, schema)
    params = {"feature_cols": ["b", "n", "d", "s"], "shrinkage": 3, **PROVENANCE_PARAMS}
    outcome = run_sampler(RandomOverSampler, df, **params)

    assert outcome.data.dtypes[:-1] == df.dtypes
    assert outcome.report.copied_cols == ["other"]
    for row in outcome.synthetic_rows:
        assert (row.s, row.other) == rows[row.origin.source_id][5:]
        assert row.b > 100 and row.n > 2**62 and row.d > 70
    for column in (2, 3, 4):
        assert {row[column] for row in outcome.synthetic_rows} - {row[column] for row in rows[:6]}
    distributed = run_sampler(RandomOverSampler, df.repartition(3), **params, max_broadcast_bytes=1)
    assert to_multiset(distributed.rows) == to_multiset(outcome.rows)


def test_dates_stay_within_the_python_date_range(spark):
    days = [date(2020, 1, 1), date.max, date(1, 1, 3)]
    df = make_1d_dataframe(spark, {0: days * 20, 1: days}, "date")

    synthetic_rows = run_sampler(
        RandomOverSampler, df, feature_cols=["x"], shrinkage=1, **PROVENANCE_PARAMS
    ).synthetic_rows

    assert {date.max, date(1, 1, 3)} < {row.x for row in synthetic_rows}


def test_zero_shrinkage_duplicates_rows_and_reads_no_features(spark):
    df = TIE_FREE.to_dataframe(spark).withColumnRenamed("features", "x")
    assert to_multiset(run_sampler(RandomOverSampler, df, shrinkage=0).rows) == to_multiset(
        run_sampler(RandomOverSampler, df).rows
    )


@pytest.mark.parametrize(
    ("values", "x_type", "params", "message"),
    [
        ([1, 2], "double", {"shrinkage": {0: 1}}, "no factor for class 1"),
        ([1, 2], "double", {"shrinkage": {7: 1}}, "shrinkage names the label 7"),
        ([1, 2], "double", {"shrinkage": {1: 1, "1": 2}}, "name the same class"),
        ([1, None], "double", {}, "missing"),
        ([1, 2], "double", {"categorical_cols": ["x"]}, "feature_cols has none"),
    ],
)
def test_input_incompatible_with_shrinkage_raises(spark, values, x_type, params, message):
    df = make_1d_dataframe(spark, {0: range(5), 1: values}, x_type)
    with pytest.raises(SparkimbError, match=message):
        RandomOverSampler(**{"feature_cols": ["x"], "shrinkage": 1} | params).resample(df)


def test_wide_sparse_vectors_raise(spark):
    rows = [(Vectors.sparse(10**6, {i: 1.0}), int(i < 2)) for i in range(6)]
    with pytest.raises(SparkimbError, match="sparse vectors in 'features'"):
        RandomOverSampler(shrinkage=1).resample(spark.createDataFrame(rows, ["features", "label"]))


@pytest.mark.parametrize("shrinkage", [-1, float("nan"), float("inf"), {1: -0.5}])
def test_invalid_factor_raises(shrinkage):
    with pytest.raises(SparkimbError, match="shrinkage must be finite and at least 0"):
        RandomOverSampler(shrinkage=shrinkage)
