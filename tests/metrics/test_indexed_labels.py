"""The `__unknown` index of `StringIndexer(handleInvalid="keep")` is not a class."""

import numpy as np
import pytest
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import StringIndexer, VectorAssembler
from sklearn import metrics as sk

from sparkimb import ClassWeighter, ImbalanceEvaluator, RandomUnderSampler, SparkimbError, evaluate

pytestmark = pytest.mark.portable


def make_indexed_dataframe(spark, rows, schema, values=("ok", "fraud", "__unknown")):
    metadata = {"ml_attr": {"type": "nominal", "vals": list(values)}}
    return spark.createDataFrame(rows, schema).coalesce(1).withMetadata("label", metadata)


def test_the_unknown_index_of_a_fitted_classifier_is_not_a_class(spark):
    df = spark.range(0, 60, 1, 1).selectExpr(
        "double(id) AS x", "if(id IN (20, 45, 50, 56, 58, 59), 'fraud', 'ok') AS kind"
    )
    df = (
        StringIndexer(inputCol="kind", outputCol="label", handleInvalid="keep")
        .fit(df)
        .transform(df)
    )
    df = VectorAssembler(inputCols=["x"], outputCol="features").transform(df)
    scored = LogisticRegression(maxIter=5).fit(df).transform(df)
    rows = scored.collect()
    assert len(rows[0].probability) == 3
    labels, probabilities = [row.label for row in rows], [row.probability[1] for row in rows]
    expected = sk.average_precision_score(labels, probabilities)

    scores = evaluate(scored, stable_input=True)

    assert (scores.labels, scores.positive_label) == ([0, 1], 1)
    assert scores["average_precision"] == pytest.approx(expected)
    assert scores["brier"] == pytest.approx(sk.brier_score_loss(labels, probabilities))
    assert ImbalanceEvaluator(stable_input=True).evaluate(scored) == pytest.approx(expected)


def test_threshold_applies_to_two_classes_and_an_unknown_index(spark):
    rows = [(0.0, [0.9, 0.1, 0.0]), (0.0, [0.7, 0.3, 0.0]), (1.0, [0.6, 0.4, 0.0])]
    df = make_indexed_dataframe(spark, rows, "label double, probability array<double>")
    scores = evaluate(df, threshold=0.25, stable_input=True)
    assert np.array_equal(scores.confusion, [[1, 1], [0, 1]])


def test_a_prediction_of_the_unknown_index_is_an_error(spark):
    df = make_indexed_dataframe(spark, [(0.0, 0.0), (1.0, 2.0)], "label double, prediction double")
    with pytest.raises(SparkimbError, match=r"'prediction' is 2 in 1 row.*missing label"):
        evaluate(df)


def test_a_row_with_the_unknown_index_has_no_label(spark):
    df = make_indexed_dataframe(spark, [(0.0,)] * 4 + [(1.0,)] * 2 + [(2.0,)], "label double")
    result = RandomUnderSampler(on_missing="keep", stable_input=True).resample(df)
    assert result.report.after == {0: 2, 1: 2}
    assert sorted(row.label for row in result.data.collect()) == [0, 0, 1, 1, 2]
    with pytest.raises(SparkimbError, match="in 1 of the rows"):
        ClassWeighter().fit(df)
