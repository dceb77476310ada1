"""The decision table of `recommend_metric`."""

import pytest

from sparkimb import SparkimbError, recommend_metric


def make_dataframe(spark, majority_count):
    return spark.range(100).selectExpr(f"if(id < {majority_count}, 'ok', 'fault') AS label")


@pytest.mark.parametrize(
    ("majority_count", "params", "metric"),
    [
        (80, {}, "g_mean"),
        (79, {}, "accuracy"),
        (95, {"matters": "positive"}, "f1"),
        (95, {"matters": "positive", "costlier": "miss"}, "f2"),
        (95, {"costlier": "false_alarm"}, "f0_5"),
        (95, {"predicting": "probabilities"}, "brier"),
        (95, {"predicting": "probabilities", "matters": "positive"}, "pr_auc"),
        (95, {"predicting": "probabilities", "matters": "both"}, "roc_auc"),
    ],
)
def test_recommendation_follows_the_decision_table(spark, majority_count, params, metric):
    assert recommend_metric(make_dataframe(spark, majority_count), **params).metric == metric


@pytest.mark.portable
def test_the_reason_quotes_the_majority_prior(spark):
    recommendation = recommend_metric(make_dataframe(spark, 93))

    assert recommendation.shares == {"fault": 0.07, "ok": 0.93}
    assert "93.0%" in str(recommendation)


@pytest.mark.parametrize(
    ("majority_count", "params", "message"),
    [
        (100, {}, "Classes found: 'ok'"),
        (90, {"matters": "speed"}, "matters must be"),
        (90, {"matters": "probabilities"}, "requires predicting"),
        (90, {"matters": "both", "costlier": "miss"}, "requires matters"),
    ],
)
def test_invalid_arguments_raise(spark, majority_count, params, message):
    with pytest.raises(SparkimbError, match=message):
        recommend_metric(make_dataframe(spark, majority_count), **params)
