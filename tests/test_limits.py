"""Input above a documented limit raises early with a clear message; input at the limit works."""

import pytest
from pyspark.sql import functions as F
from pyspark.sql.utils import is_remote

import sparkimb
from sparkimb import SparkimbError
from sparkimb.progress import LOGGER

PHASES_THROUGH_COUNTING = ["Checkpointing the input", "Counting classes"]


@pytest.fixture
def unreadable_df(spark):
    """A DataFrame whose rows raise a Spark error, not a SparkimbError, when read."""
    failing_column = F.expr("if(id < 0, id, raise_error('a row was read'))")
    return spark.range(4).select(
        failing_column.alias("id"),
        failing_column.alias("label"),
        F.array(failing_column).alias("features"),
    )


@pytest.fixture
def get_logged_phases(caplog):
    caplog.set_level("INFO", LOGGER.name)
    return lambda: [record.getMessage() for record in caplog.records if record.name == LOGGER.name]


def make_multiclass_dataframe(spark, n_classes):
    return spark.range(n_classes + 1, numPartitions=1).selectExpr(
        f"id % {n_classes} AS label", "array(double(id)) AS features", "0 AS prediction"
    )


def make_wide_dataframe(spark, n_features):
    return spark.range(6, numPartitions=1).selectExpr(
        "id", "int(id < 2) AS label", f"array_repeat(double(id), {n_features}) AS features"
    )


@pytest.mark.parametrize(
    ("sampler", "param_name"),
    [
        ("SMOTE", "k_neighbors"),
        ("ADASYN", "n_neighbors"),
        ("BorderlineSMOTE", "k_neighbors"),
        ("BorderlineSMOTE", "m_neighbors"),
    ],
)
def test_sampler_constructor_raises_for_too_many_neighbors(sampler, param_name):
    getattr(sparkimb, sampler)(**{param_name: 1_000})
    with pytest.raises(SparkimbError, match=f"{param_name}.*1,000"):
        getattr(sparkimb, sampler)(**{param_name: 1_001})


@pytest.mark.parametrize(
    ("call", "params", "message"),
    [
        ("kneighbors", {"k": 1_001}, "k.*1,000"),
        ("stratified_split", {"weights": [1] * 101}, "weights.*100"),
        ("stratified_folds", {"n_folds": 101}, "n_folds.*100"),
        ("stratified_folds", {"n_folds": 10**15}, "n_folds.*100"),
    ],
)
def test_too_many_neighbors_or_splits_raise_before_reading(unreadable_df, call, params, message):
    with pytest.raises(SparkimbError, match=message):
        getattr(sparkimb, call)(unreadable_df, **params)


@pytest.mark.parametrize("sampler", ["SMOTE", "ADASYN", "BorderlineSMOTE", "RandomOverSampler"])
@pytest.mark.parametrize("target_counts", [{1: 10**15}, {1: 10**30}, {0: 10**12, 1: 5}])
def test_target_count_above_limit_raises_before_reading(unreadable_df, sampler, target_counts):
    with pytest.raises(SparkimbError, match=r"sampling_strategy.*limit is 1,000,000,000,000"):
        getattr(sparkimb, sampler)(sampling_strategy=target_counts).transform(unreadable_df)


@pytest.mark.portable
@pytest.mark.parametrize(
    ("sampler", "params"),
    [
        ("SMOTE", {"k_neighbors": 1}),
        ("RandomOverSampler", {"shrinkage": 1.0}),
        ("RandomOverSampler", {}),
    ],
)
@pytest.mark.usefixtures("compiled_queries")
def test_maximum_target_count_returns_rows(spark, sampler, params):
    if is_remote():
        pytest.skip("a Spark Connect server runs all 10,000 tasks for head()")
    params = {"sampling_strategy": {1: 10**12}, "provenance_col": "origin", **params}
    result = getattr(sparkimb, sampler)(**params).resample(make_wide_dataframe(spark, 2))

    rows = result.data.where("origin.is_new").head(1_000)

    assert result.report.after == {0: 4, 1: 10**12}
    assert len(rows) == 1_000
    assert {(row.label, row.id) for row in rows} <= {(1, 0), (1, 1)}


@pytest.mark.parametrize("target_count", [20_003, 2_100_001])
@pytest.mark.usefixtures("compiled_queries")
def test_large_repeat_counts_are_exact(spark, target_count):
    result = sparkimb.RandomOverSampler(sampling_strategy={1: target_count}).transform(
        make_wide_dataframe(spark, 1)
    )
    counts = result.where("label = 1").groupBy("id").count().collect()
    assert sorted(row["count"] for row in counts) == [target_count // 2, target_count // 2 + 1]


def test_samples_split_across_tasks_are_each_generated_once(spark):
    sampler = sparkimb.SMOTE(k_neighbors=1, sampling_strategy={1: 100_002}, provenance_col="origin")
    synthetic_rows = sampler.transform(make_wide_dataframe(spark, 100)).where("origin.is_new")

    counts = synthetic_rows.selectExpr(
        "count(*)", "count(DISTINCT origin.u)", "count_if(id = 0)"
    ).first()

    assert tuple(counts) == (100_000, 100_000, 50_000)


def test_undersampling_above_the_class_count_keeps_every_row(spark):
    sampler = sparkimb.RandomUnderSampler(sampling_strategy={0: 10**30})
    assert sampler.transform(make_wide_dataframe(spark, 1)).count() == 6


@pytest.mark.parametrize(
    "call",
    [
        lambda df, **params: sparkimb.SMOTE(**params).transform(df),
        lambda df, **params: sparkimb.stratified_folds(df, **params),
    ],
    ids=["sampler", "split"],
)
def test_too_many_classes_raise_directly_after_counting(spark, get_logged_phases, tmp_path, call):
    with pytest.raises(SparkimbError, match="'label' has over 10,000 values"):
        call(make_multiclass_dataframe(spark, 10_001), scratch=str(tmp_path))

    assert get_logged_phases() == PHASES_THROUGH_COUNTING
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "call",
    [sparkimb.evaluate, lambda df: sparkimb.ClassWeighter().fit(df)],
    ids=["evaluate", "weights"],
)
def test_evaluate_and_class_weighter_raise_for_too_many_classes(spark, call):
    with pytest.raises(SparkimbError, match="10,000"):
        call(make_multiclass_dataframe(spark, 10_001))


def test_maximum_class_count_is_resampled(spark):
    assert (
        sparkimb.RandomUnderSampler().transform(make_multiclass_dataframe(spark, 10_000)).count()
        == 10_000
    )


@pytest.mark.parametrize(
    "call", [sparkimb.TomekLinks().transform, sparkimb.kneighbors], ids=["sampler", "kneighbors"]
)
def test_too_many_features_raise_before_transfer_to_python(spark, get_logged_phases, call):
    with pytest.raises(SparkimbError, match="20,001 dense numbers a row; the limit is 20,000"):
        call(make_wide_dataframe(spark, 20_001))

    assert get_logged_phases() == PHASES_THROUGH_COUNTING


def test_maximum_feature_count_is_resampled(spark):
    assert sparkimb.SMOTE(k_neighbors=1).transform(make_wide_dataframe(spark, 20_000)).count() == 8
