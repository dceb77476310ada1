"""scikit-learn's metric names are accepted wherever a metric is named."""

import pytest

from sparkimb import (
    METRICS,
    Comparer,
    Evaluation,
    ImbalanceEvaluator,
    SparkimbError,
    ThresholdTuner,
    evaluate,
)
from sparkimb.metrics.catalog import METRIC_ALIASES


def test_every_alias_names_a_metric_and_shadows_none():
    assert set(METRIC_ALIASES.values()) <= METRICS.keys()
    assert not METRIC_ALIASES.keys() & METRICS.keys()


@pytest.mark.parametrize(
    ("param_class", "alias", "expected"),
    [
        (ThresholdTuner, "recall", "sensitivity"),
        (ThresholdTuner, "matthews_corrcoef", "mcc"),
        (ImbalanceEvaluator, "recall", "sensitivity"),
        (Comparer, "recall", "sensitivity"),
        (Comparer, "neg_log_loss", "log_loss"),
    ],
)
def test_a_metric_param_stores_the_key_of_an_alias(param_class, alias, expected):
    assert param_class(metric=alias).getOrDefault("metric") == expected
    stage = param_class()
    assert stage.copy({stage.metric: alias}).getOrDefault("metric") == expected


@pytest.mark.parametrize("metric", ["roc_auc_score", "recal", ["recall"]])
def test_an_invalid_threshold_metric_raises(metric):
    with pytest.raises(SparkimbError, match="metric must be"):
        ThresholdTuner(metric=metric)


def test_results_are_indexed_by_alias(spark):
    rows = [(1, 0.9), (0, 0.8), (1, 0.4), (0, 0.2)]
    df = spark.createDataFrame(rows, "label int, probability double").coalesce(1)

    scores = evaluate(df, stable_input=True)
    best = scores.best_threshold(metric="recall")

    assert scores["recall"] == Evaluation().score(df, "recall") == 0.5
    assert (best.goal, best.threshold, best["recall"]) == ("sensitivity", 0.4, 1)
    assert list(scores) == list(METRICS)
    assert "neg_log_loss" not in scores
