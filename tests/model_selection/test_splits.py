"""Splits and folds are exact, complete and deterministic, and keep groups together."""

import random
from collections import Counter, defaultdict
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F
from scipy.stats import kstest

from sparkimb import (
    RandomUnderSampler,
    SparkimbError,
    SparkimbWarning,
    StratifiedFolds,
    StratifiedSplit,
    stratified_folds,
    stratified_split,
)
from sparkimb.data import group_assignment, stratified_assignment
from sparkimb.data.splitter import allocate_split_sizes
from sparkimb.numerics.bin_packing import pack_groups


@pytest.fixture
def imbalanced_df(spark):
    return spark.range(0, 2003, 1, 3).selectExpr("id", "int(id >= 1900) AS label")


def collect_ids(df):
    return {row.id for row in df.collect()}


def count_by_fold(rows, label, folds):
    counts = Counter(row.fold for row in rows if row.label == label)
    return [counts[fold] for fold in range(folds)]


def get_folds_by_group(rows):
    folds_by_group = defaultdict(set)
    for row in rows:
        folds_by_group[row.customer].add(row.fold)
    return folds_by_group.values()


@settings(max_examples=100)
@given(
    st.lists(st.integers(1, 10**12), min_size=1, max_size=20),
    st.lists(st.integers(1, 9), min_size=2, max_size=7),
)
def test_split_sizes_round_each_quota_up_or_down(totals, weights):
    sizes = allocate_split_sizes(totals, [weight / 10 for weight in weights]).tolist()
    for total, row in zip(totals, sizes, strict=True):
        assert sum(row) == total
        for size, weight in zip(row, weights, strict=True):
            assert abs(size - Fraction(total * weight, sum(weights))) < 1
    assert np.ptp(allocate_split_sizes(totals, [1] * len(weights)).sum(axis=0)) <= 1


def test_parts_are_exact_disjoint_and_uniform(imbalanced_df):
    split = StratifiedSplit(weights=[7, 2, 1]).run(imbalanced_df)
    subsets = [collect_ids(subset) for subset in split.data]

    assert split.counts == {0: [1330, 380, 190], 1: [72, 21, 10]}
    assert [sum(i >= 1900 for i in subset) for subset in subsets] == [72, 21, 10]
    assert [len(subset) for subset in subsets] == [1402, 401, 200]
    assert set.union(*subsets) == set(range(2003))
    assert kstest([i / 1900 for i in subsets[1] if i < 1900], "uniform").pvalue > 0.001


def test_only_the_seed_changes_the_folds(imbalanced_df, monkeypatch):
    first = set(stratified_folds(imbalanced_df).collect())
    assert set(stratified_folds(imbalanced_df, seed=1).collect()) != first
    # Coarse histograms around a poor estimate reach the same cutoffs in several passes.
    monkeypatch.setattr(stratified_assignment, "_MAX_BINS_PER_PASS", 1)
    monkeypatch.setattr(stratified_assignment, "_MARGIN_STANDARD_DEVIATIONS", 1)
    assert (
        set(stratified_folds(imbalanced_df.orderBy(F.desc("id")).repartition(5)).collect()) == first
    )


def test_operations_with_the_same_seed_are_independent(imbalanced_df):
    half, _ = stratified_split(imbalanced_df, [1, 1])
    quarter = collect_ids(stratified_split(half, [1, 1])[0])
    direct = collect_ids(stratified_split(imbalanced_df, [1, 3])[0])
    sampled = collect_ids(
        RandomUnderSampler(sampling_strategy={0: 950, 1: 52}).transform(imbalanced_df)
    )

    assert len(quarter) == 501
    assert len(quarter & direct) < 320  # About half overlap by chance.
    assert 430 < len(sampled & collect_ids(half)) < 570


@pytest.mark.portable
def test_duplicate_rows_are_assigned_individually(spark):
    df = spark.range(24_100).selectExpr(
        "if(id < 24000, id % 2, id) AS x", "id >= 24090 AS label", "map('a', 1) AS extra"
    )
    folded = stratified_folds(df, n_folds=2)
    counts = {tuple(r[:3]): r[3] for r in folded.groupBy("label", "x", "fold").count().collect()}

    assert folded.drop("fold").schema == df.schema
    assert counts[False, 0, 0] + counts[False, 0, 1] == 12_000
    assert 5800 < counts[False, 0, 0] < 6200
    assert sum(n for (label, _, fold), n in counts.items() if not label and fold) == 12_045
    assert sum(counts.values()) == 24_100


def test_nondeterministic_input_is_read_once(spark):
    random_udf = F.udf(lambda: random.random(), "double").asNondeterministic()
    df = spark.range(0, 200, 1, 1).select("id", (random_udf() < 0.3).alias("label"))
    split = StratifiedSplit(weights=[1, 1]).run(df)
    subsets = [subset.collect() for subset in split.data]

    assert sorted(row.id for subset in subsets for row in subset) == list(range(200))
    assert [sum(row.label for row in subset) for subset in subsets] == split.counts[True]


@pytest.mark.parametrize("group_col", [None, "a.b `c`"])
def test_rows_and_schema_are_preserved_and_scratch_is_released(spark, tmp_path, group_col):
    rows = [(i, "it's" if i % 2 else "no", Vectors.sparse(3, {1: i}), [None, 1]) for i in range(8)]
    df = spark.createDataFrame(rows * 2)
    df = df.toDF("a.b `c`", "the class", "split_index", "sort_key")
    split = StratifiedFolds(
        n_folds=2, fold_col="f.g", label_col="the class", group_col=group_col, scratch=tmp_path
    ).run(df)

    assert split.data.schema[:-1] == df.schema
    assert split.data.dtypes[-1] == ("f.g", "int")
    assert Counter(str(r[:-1]) for r in split.data.collect()) == Counter(
        str(r[:]) for r in df.collect()
    )
    assert split.counts == {"it's": [4, 4], "no": [4, 4]}
    split.release()
    assert not list(tmp_path.iterdir())


def test_ten_thousand_classes(spark):
    df = spark.range(30_000).selectExpr("id", "id % 10000 AS label")
    folded = stratified_folds(df, n_folds=2)
    sizes = folded.groupBy("label", "fold").count().groupBy("fold", "count").agg(F.count("*"))
    assert sorted(map(tuple, sizes.collect())) == [(f, n, 5000) for f in (0, 1) for n in (1, 2)]


def test_mixed_class_groups_stay_together_and_folds_are_balanced(spark, monkeypatch):
    monkeypatch.setattr(group_assignment, "_BUCKET_COUNT", 128)
    df = spark.range(6000).selectExpr(
        "id", "if(id < 900, -1, hash(id) % 700) AS customer", "int(id % 40 = 0) AS label"
    )
    split = StratifiedFolds(group_col="customer").run(df)
    rows = split.data.collect()

    assert sorted(row.id for row in rows) == list(range(6000))
    assert all(len(folds) == 1 for folds in get_folds_by_group(rows))
    assert split.counts == {label: count_by_fold(rows, label, 5) for label in (0, 1)}
    assert split.counts[1] == pytest.approx([30] * 5, abs=1)
    assert split.counts[0] == pytest.approx([1170] * 5, rel=0.03)
    assert set(stratified_folds(df.repartition(5), group_col="customer").collect()) == set(rows)


@pytest.mark.parametrize(
    ("groups", "weights", "expected_sizes"),
    [
        ([[900, 0], *[[10, 1]] * 10], [1, 1, 1], None),
        ([[50, 0], [30, 0], [20, 0], [0, 8], [0, 2]], [8, 2], [[80, 20], [8, 2]]),
        ([[3, 3], [3, 3], [2, 2], [2, 2], [2, 2]], [1, 1], [[6, 6], [6, 6]]),
        ([[1, 50], [1, 1], [98, 1]], [98, 1, 1], None),
    ],
)
def test_skewed_groups_put_every_class_in_every_split(groups, weights, expected_sizes):
    counts = np.array(groups)
    group_bucket, label = counts.nonzero()
    target_sizes = allocate_split_sizes(counts.sum(axis=0).tolist(), weights)
    split_indices, sizes = pack_groups(
        group_bucket, label, counts[group_bucket, label], target_sizes, np.random.default_rng(0)
    )

    assert sizes.T.tolist() == [
        counts[split_indices == i].sum(0).tolist() for i in range(len(weights))
    ]
    assert sizes.all()
    assert expected_sizes is None or sizes.tolist() == expected_sizes


def test_a_class_too_small_for_every_fold_warns(spark):
    df = spark.range(22).selectExpr("id", "if(id < 2, 'rare', 'usual') AS label")
    with pytest.warns(SparkimbWarning, match="no row of class 'rare'"):
        rows = stratified_folds(df).collect()
    assert sorted(count_by_fold(rows, "rare", 5)) == [0, 0, 0, 1, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_folds": 1}, "n_folds must be"),
        ({"n_folds": 7}, "too few rows: 1 of the 7 folds"),
        ({"fold_col": "ID"}, "already has a column"),
        ({"label_col": "gap"}, "'gap' is null or NaN in 1 of"),
        ({"group_col": "gap"}, "'gap' is null or NaN in 1 of"),
        ({"group_col": "label"}, "both label_col and group_col"),
        ({"group_col": "one"}, "too few groups of 'one'"),
    ],
)
def test_invalid_fold_params_raise(spark, options, message):
    df = spark.range(6).selectExpr("id", "id % 2 AS label", "nullif(id, 0) AS gap", "1 AS one")
    with pytest.raises(SparkimbError, match=message):
        stratified_folds(df, **options)


@pytest.mark.parametrize("weights", [[1], [1, 0], [1, -1], [1, float("nan")], 0.8])
def test_invalid_weights_raise(imbalanced_df, weights):
    with pytest.raises(SparkimbError, match="weights must be"):
        stratified_split(imbalanced_df, weights)


def test_an_empty_table_raises(imbalanced_df):
    with pytest.raises(SparkimbError, match="no rows"):
        stratified_split(imbalanced_df.limit(0), [1, 1])
