"""Default columns, means over classes, multiclass scores, and the scale of weights."""

import numpy as np
import pytest
from sklearn import metrics as sk

from sparkimb import Evaluation, ImbalanceEvaluator, SparkimbError, best_threshold, evaluate
from sparkimb.metrics.ranking import build_curve_rows, get_ranked_classes

pytestmark = [pytest.mark.portable, pytest.mark.filterwarnings("ignore:::sklearn")]


@pytest.fixture(scope="module")
def tuned_df(spark):
    """Predictions thresholded at 0.25, from scores that are all below 0.5."""
    rows = [(1, 0.4, 1), (0, 0.35, 1), (1, 0.3, 1), (0, 0.2, 0), (1, 0.1, 0)]
    return spark.createDataFrame(rows, "label int, probability double, prediction int").coalesce(1)


@pytest.mark.parametrize(
    ("params", "expected_recall"),
    [
        ({"score_col": "probability"}, 2 / 3),
        ({"threshold": 0.38}, 1 / 3),
        ({"score_col": "probability", "threshold": 0.5}, 0),
    ],
)
def test_predictions_are_used_unless_threshold_is_set(tuned_df, params, expected_recall):
    evaluator = ImbalanceEvaluator(metric="sensitivity", **params)
    assert evaluator.evaluate(tuned_df) == pytest.approx(expected_recall)


def test_a_threshold_that_cannot_apply_is_an_error(tuned_df):
    with pytest.raises(SparkimbError, match="mutually exclusive"):
        evaluate(tuned_df, prediction_col="prediction", threshold=0.3)
    with pytest.raises(SparkimbError, match="threshold needs scores"):
        evaluate(tuned_df.drop("probability"), threshold=0.3)


def test_ranking_does_not_read_an_unrelated_prediction_column(tuned_df):
    df = tuned_df.selectExpr("label", "probability", "'text' AS prediction")
    assert best_threshold(df, metric="sensitivity", stable_input=True).threshold == 0.1
    evaluator = ImbalanceEvaluator(metric="roc_auc", score_col="probability", stable_input=True)
    assert evaluator.evaluate(df) == pytest.approx(3 / 6)


def test_a_class_that_is_never_predicted_counts_as_zero_in_means(spark):
    labels, predictions = [0, 0, 0, 1, 1, 2, 2, 3], [0, 0, 1, 1, 1, 0, 1, 0]
    rows = [(*pair, "all") for pair in zip(labels, predictions, strict=True)]
    df = spark.createDataFrame(rows, "label int, prediction int, region string").coalesce(1)
    macro_mean, weighted_mean = (
        sk.precision_score(labels, predictions, average=average, zero_division=0)
        for average in ("macro", "weighted")
    )
    mccs = [sk.matthews_corrcoef(np.equal(labels, c), np.equal(predictions, c)) for c in range(4)]

    scores = evaluate(df)

    assert [scores["precision"], scores.f_beta(0)] == pytest.approx([macro_mean, macro_mean])
    assert scores.averages["precision"].tolist() == pytest.approx([macro_mean, weighted_mean])
    assert scores.averages["mcc"]["macro"] == pytest.approx(np.mean(mccs))
    assert scores.intervals["precision"][1] <= 2 / 4  # Two of four classes are ever predicted.
    assert np.isnan(scores.per_class["precision"][3])
    assert evaluate(df, group_by="region").first().precision == pytest.approx(macro_mean)


def make_multiclass_dataframe(spark, class_count):
    """One row for each class, with scores from an integer formula."""
    scores = f"transform(sequence(0, {class_count - 1}), c -> (id * 7 + c * c) % 101 / 101D)"
    return spark.range(0, class_count, 1, 1).selectExpr("id AS label", f"{scores} AS probability")


def test_a_thousand_classes_are_scored(spark):
    labels = np.arange(1000)
    matrix = (labels[:, None] * 7 + labels**2) % 101 / 101
    # The average precision of a class with one row is the precision at that row's score.
    expected = np.mean(1 / (matrix >= matrix.diagonal()).sum(axis=0))
    scores = evaluate(make_multiclass_dataframe(spark, 1000))
    assert scores["average_precision"] == pytest.approx(expected)


def test_the_plan_does_not_grow_with_the_classes(spark, capsys):
    expression_counts = []
    for class_count in (3, 60):
        df, evaluation = make_multiclass_dataframe(spark, class_count), Evaluation()
        with evaluation._read_predictions(
            df, evaluation._resolve_source(df), checkpoint=False
        ) as predictions:
            build_curve_rows(
                predictions, get_ranked_classes(predictions, each_class=True)
            ).explain()
        expression_counts.append(capsys.readouterr().out.count("("))
    assert expression_counts[0] == expression_counts[1] > 0


WEIGHTED_ROWS = [
    (1, 0.9, 1.0),
    (0, 0.8, 2.0),
    (1, 0.7, 3.0),
    (1, 0.6, 1.0),
    (0, 0.4, 5.0),
    (1, 0.3, 2.0),
    (0, 0.2, 4.0),
    (0, 0.1, 1.0),
]


@pytest.fixture(scope="module")
def weighted_df(spark):
    schema = "label int, probability double, w double"
    return spark.createDataFrame(WEIGHTED_ROWS, schema).coalesce(1)


@pytest.fixture(scope="module")
def unscaled_scores(weighted_df):
    scores = evaluate(weighted_df, weight_col="w", stable_input=True)
    labels, probabilities, weights = np.array(WEIGHTED_ROWS).T
    expected = sk.matthews_corrcoef(labels, probabilities >= 0.5, sample_weight=weights)
    assert scores["mcc"] == pytest.approx(expected)
    return scores


@pytest.mark.parametrize(("scale", "max_bytes"), [(1e80, 1 << 20), (1e290, 1), (1e-290, 1 << 20)])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_results_do_not_depend_on_the_scale_of_weights(
    weighted_df, unscaled_scores, scale, max_bytes
):
    df = weighted_df.withColumn("w", weighted_df.w * scale)
    scores = evaluate(df, weight_col="w", stable_input=True, max_broadcast_bytes=max_bytes)
    assert dict(scores) == pytest.approx(dict(unscaled_scores))
    assert scores.confusion / scale == pytest.approx(unscaled_scores.confusion)
    assert scores.intervals.keys() == unscaled_scores.intervals.keys()
    for key, interval in unscaled_scores.intervals.items():
        assert scores.intervals[key] == pytest.approx(interval), key
    best, expected = (result.best_threshold(metric="mcc") for result in (scores, unscaled_scores))
    assert (best.threshold, best.value) == pytest.approx((expected.threshold, expected.value))
    assert f"{7 * scale:.4g}" in str(scores)


def test_each_group_may_have_its_own_scale_of_weights(weighted_df, unscaled_scores):
    df = weighted_df.selectExpr("*", "explode(array(1e-250D, 1e250D)) AS scale")
    groups = evaluate(df.withColumn("w", df.w * df.scale), weight_col="w", group_by="scale")
    actual = [{key: row[key] for key in unscaled_scores} for row in groups.collect()]
    assert actual == [pytest.approx(dict(unscaled_scores))] * 2


def test_a_total_weight_that_overflows_is_an_error(weighted_df):
    df = weighted_df.withColumn("w", weighted_df.w * 3e307)
    with pytest.raises(SparkimbError, match="'w' sums to inf"):
        evaluate(df, weight_col="w", stable_input=True)
