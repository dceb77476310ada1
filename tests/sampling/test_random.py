"""The random samplers choose uniformly and never read features."""

from collections import Counter

import pytest
from scipy.stats import kstest

from sparkimb import RandomOverSampler, RandomUnderSampler
from tests.sampling.support import PROVENANCE_PARAMS, make_1d_dataframe, run_sampler


@pytest.fixture
def sequential_df(spark):
    return spark.range(0, 10_000, 1, 3).selectExpr("id", "int(id >= 8000) AS label")


def test_undersampling_is_uniform_and_without_replacement(sequential_df):
    kept_mask = run_sampler(RandomUnderSampler, sequential_df).get_kept_mask(10_000)

    assert kept_mask[8000:].all()
    assert kept_mask.sum() == 4000
    assert kstest(kept_mask[:8000].nonzero()[0] / 8000, "uniform").pvalue > 0.001


def test_oversampling_is_uniform(sequential_df):
    outcome = run_sampler(
        RandomOverSampler, sequential_df, sampling_strategy={1: 2900}, **PROVENANCE_PARAMS
    )

    positions = [(i - 8000) / 2000 for i in outcome.base_sample_counts.elements()]
    assert len(positions) == 900
    assert kstest(positions, "uniform").pvalue > 0.001


@pytest.mark.parametrize(("sampler", "size"), [(RandomUnderSampler, 7), (RandomOverSampler, 50)])
@pytest.mark.parametrize("max_broadcast_bytes", [1, 2**26])
def test_duplicate_rows_are_counted_individually(spark, sampler, size, max_broadcast_bytes):
    df = spark.range(57).selectExpr("'same' AS note", "id < 7 AS label")
    outcome = run_sampler(sampler, df, max_broadcast_bytes=max_broadcast_bytes)
    assert outcome.report.after == {False: size, True: size}


def test_duplicate_rows_are_sampled_independently(spark):
    df = spark.range(2500).selectExpr("id % 2 AS x", "id >= 2000 AS label")
    kept_counts = Counter(
        row.x for row in run_sampler(RandomUnderSampler, df).rows if not row.label
    )
    assert 200 < kept_counts[0] < 300


@pytest.mark.parametrize(("sampler", "size"), [(RandomUnderSampler, 1), (RandomOverSampler, 4)])
def test_missing_features_are_ignored(spark, sampler, size):
    df = make_1d_dataframe(spark, {0: [None, float("nan"), float("inf"), 1], 1: [None]})
    outcome = run_sampler(sampler, df, feature_cols=["x"])
    assert outcome.report.after == {0: size, 1: size}
