"""`resample` itself rejects invalid input, with a message that says what to change."""

import re

import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

from sparkimb import SMOTE, RandomUnderSampler, SparkimbError, TomekLinks
from tests.sampling.support import make_1d_dataframe, run_sampler


def assert_raises_with_words(sampler, df, *words):
    with pytest.raises(SparkimbError) as error:
        sampler.resample(df)
    for word in words:
        assert re.search(rf"\b{word}\b", str(error.value)), str(error.value)


@pytest.fixture
def orders(spark):
    return spark.range(40).selectExpr("id", "double(id) AS amount", "int(id % 4 = 0) AS fraud")


@pytest.mark.parametrize("sampler", [SMOTE, RandomUnderSampler])
def test_empty_input_raises(orders, sampler):
    empty = orders.where("id < 0")
    assert_raises_with_words(sampler(label_col="fraud", feature_cols=["amount"]), empty, "fraud")


@pytest.mark.parametrize("label", ["id * 0.13D", "id", "array(id)"])
def test_non_class_label_column_raises(spark, label):
    df = spark.range(10_001 if label == "id" else 20).selectExpr("id", f"{label} AS price")
    assert_raises_with_words(SMOTE(label_col="price", feature_cols=["id"]), df, "price", "label")


@pytest.mark.parametrize("sampler", [SMOTE, RandomUnderSampler])
def test_null_label_error_reports_the_row_count(orders, sampler):
    df = orders.withColumn("fraud", F.expr("IF(id < 7, NULL, fraud)"))
    instance = sampler(label_col="fraud", feature_cols=["amount"])
    assert_raises_with_words(instance, df, "fraud", "7", "on_missing")


@pytest.mark.parametrize(
    ("invalid_sql", "valid_sql"),
    [
        ("NULL", "amount"),
        ("double('NaN')", "amount"),
        ("double('-Infinity')", "amount"),
        ("NULL", "string(id)"),
        ("NULL", "array(amount, 1D)"),
        ("array(amount, NULL)", "array(amount, 1D)"),
        ("array(double('NaN'), 1D)", "array(amount, 1D)"),
        ("array(amount)", "array(amount, 1D)"),
    ],
)
def test_invalid_feature_error_reports_the_row_count(orders, invalid_sql, valid_sql):
    df = orders.withColumn("amount", F.expr(f"IF(id < 7, {invalid_sql}, {valid_sql})"))
    assert_raises_with_words(
        TomekLinks(label_col="fraud", feature_cols=["id", "amount"]), df, "amount", "7"
    )


def test_non_finite_vector_error_reports_the_row_count(spark):
    vectors = [Vectors.dense(i, 1) for i in range(9)]
    vectors += [Vectors.dense(0, float("nan")), Vectors.sparse(2, {1: float("inf")}), None]
    df = spark.createDataFrame([(v, i % 2) for i, v in enumerate(vectors)], ["embedding", "label"])
    assert_raises_with_words(TomekLinks(feature_cols=["embedding"]), df, "embedding", "3")


@pytest.mark.parametrize(
    ("params", "word"),
    [
        ({"label_col": "typo"}, "typo"),
        ({"feature_cols": ["amount", "typo"]}, "typo"),
        ({"feature_cols": []}, "feature_cols"),
        ({"feature_cols": ["amount", "fraud"]}, "fraud"),
        ({"feature_cols": ["tags"]}, "tags"),
        ({"categorical_cols": ["typo"]}, "typo"),
        ({"id_col": "typo"}, "typo"),
        ({"provenance_col": "tags"}, "tags"),
    ],
)
def test_invalid_column_param_error_names_the_column(orders, params, word):
    df = orders.withColumn("tags", F.expr("map('a', id)"))
    with pytest.raises(SparkimbError, match=word):
        SMOTE(**{"label_col": "fraud", "feature_cols": ["amount"]} | params).resample(df)


def test_single_minority_row_error_suggests_random_oversampling(spark):
    df = make_1d_dataframe(spark, {"ok": range(9), "fault": [3]}, label_type="string")
    assert_raises_with_words(SMOTE(feature_cols=["x"]), df, "fault", "RandomOverSampler")


def test_dropped_missing_rows_are_reported(spark):
    df = make_1d_dataframe(spark, {0: [*range(10), None], 1: [*range(6), float("nan")], None: [1]})

    outcome = run_sampler(SMOTE, df, feature_cols=["x"], on_missing="drop")

    assert outcome.report.after == {0: 10, 1: 10}
    assert not {row.id for row in outcome.rows} & {10, 17, 18}
    assert re.search(r"\b3\b", " ".join(outcome.report.adjustments + outcome.report.notes))
