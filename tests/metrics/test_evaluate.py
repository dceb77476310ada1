"""Small cases with known results, labels of every type, and invalid input."""

import json
from math import inf, isnan, nan

import pytest
from pyspark.ml.linalg import Vectors

from sparkimb import METRICS, Evaluation, SparkimbError, SparkimbWarning, best_threshold, evaluate

SCORED_ROWS = [(1, 0.9), (0, 0.8), (0, 0.7), (1, 0.6), (0, 0.5)]


@pytest.fixture
def make_dataframe(spark):
    def make(rows, schema="label int, probability double"):
        return spark.createDataFrame(rows, schema).coalesce(1)

    return make


def approx(expected):
    return pytest.approx(expected, abs=1e-6, nan_ok=True)


@pytest.mark.portable
def test_confusion_scores(make_dataframe):
    rows = [(1, 1)] * 2 + [(1, 0)] * 2 + [(0, 1)] + [(0, 0)] * 15
    scores = evaluate(make_dataframe(rows, "label int, prediction int"))
    actual = [scores[key] for key in ("f1", "f2", "g_mean", "inverse_f0_5")]
    assert actual == approx([0.571429, 0.526316, 0.684653, 0.925926])
    assert scores.f_beta(3) == approx(20 / 39)
    assert scores.confusion.tolist() == [[15, 1], [2, 2]]
    assert scores.per_class.f0_5[0] == approx(18.75 / 21)
    assert not scores.has_curves


def test_multiclass_g_mean(make_dataframe):
    rows = [*zip("aaaabbcccc", "aaaabacaab", strict=True)]
    assert evaluate(make_dataframe(rows, "label string, prediction string"))["g_mean"] == approx(
        0.5
    )


@pytest.mark.portable
def test_ranking_scores(make_dataframe):
    scores = evaluate(make_dataframe(SCORED_ROWS))
    assert [scores["average_precision"], scores["pr_auc"]] == approx([0.75, 0.708333])
    assert scores.confusion.tolist() == [[0, 3], [0, 2]]  # 0.5 itself is positive
    assert list(scores) == list(METRICS)
    assert scores.averages.loc["macro", ["roc_auc", "pr_auc"]].tolist() == approx([2 / 3, nan])


@pytest.mark.parametrize(("label", "defined_metric"), [(0, "specificity"), (1, "sensitivity")])
def test_a_single_class_gives_only_the_defined_metrics(make_dataframe, label, defined_metric):
    scores = evaluate(make_dataframe([(label, 0.2), (label, 0.6)]))
    assert [scores[key] for key in (defined_metric, "g_mean", "roc_auc")] == approx([0.5, nan, nan])
    assert f"no row has the label {1 - label}" in scores.notes[0]
    assert json.loads(json.dumps(scores.to_dict(), allow_nan=False))["scores"]["roc_auc"] is None


def test_precision_is_undefined_without_positive_predictions(make_dataframe):
    scores = evaluate(make_dataframe(SCORED_ROWS), threshold=0.95)
    assert [scores[key] for key in ("f1", "g_mean", "precision")] == approx([0, 0, nan])
    assert scores.notes == ["mcc, precision are undefined: no row is predicted as 1."]


def test_integer_weights_equal_repeated_rows(make_dataframe):
    rows = [
        (*row, count)
        for row, count in zip([*SCORED_ROWS, (7, 5.0)], [2, 0, 3, 1, 4, 0], strict=True)
    ]
    df = make_dataframe(rows, "label int, probability double, n int")
    weighted = evaluate(df, weight_col="n", threshold=0.65)
    repeated = evaluate(
        make_dataframe([row[:2] for row in rows for _ in range(row[2])]), threshold=0.65
    )
    assert dict(weighted) == approx(dict(repeated))
    assert weighted.labels == [0, 1]
    for key, interval in repeated.intervals.items():
        assert weighted.intervals[key] == approx(interval)


def test_scores_outside_the_unit_range_only_rank(make_dataframe):
    scores = evaluate(make_dataframe([(label, 10 * score - 7) for label, score in SCORED_ROWS]))
    assert scores["average_precision"] == approx(0.75)
    assert all(isnan(scores[key]) for key in ("brier", "brier_skill", "log_loss"))
    assert "outside [0, 1]" in scores.notes[0]
    assert scores.reliability().empty


@pytest.mark.parametrize(
    ("schema", "labels", "predictions"),
    [
        ("label int, prediction double", (0, 1), (0.0, 1.0)),
        ("label boolean, prediction double", (False, True), (0.0, 1.0)),
        ("label string, prediction string", ("0", "1"), ("0.0", "1.0")),
        ("label string, prediction double", ("false", "true"), (0.0, 1.0)),
        ("label long, prediction string", (0, 1), ("False", "True")),
    ],
)
def test_predictions_match_labels_by_value(make_dataframe, schema, labels, predictions):
    rows = [
        (labels[true], predictions[predicted])
        for true, predicted in [(0, 0), (0, 0), (0, 1), (1, 1)]
    ]
    scores = evaluate(make_dataframe(rows, schema))
    assert scores.confusion.tolist() == [[2, 1], [0, 1]]
    assert scores.positive_label == labels[1]


def test_an_unseen_predicted_label_warns(make_dataframe):
    with pytest.warns(SparkimbWarning, match="predicts 0"):
        scores = evaluate(make_dataframe([(-1, 0), (1, 1)], "label int, prediction int"))
    assert scores.labels == [-1, 0, 1]


def test_positive_label_selects_the_vector_element(make_dataframe):
    rows = [(float(1 - label), Vectors.dense(score, 1 - score)) for label, score in SCORED_ROWS]
    scores = evaluate(
        make_dataframe(rows, ["label", "probability"]), positive_label=0, threshold=0.75
    )
    assert scores["average_precision"] == approx(0.75)
    assert scores.confusion.tolist() == [[1, 1], [1, 2]]


def test_column_names_and_labels_are_html_escaped(make_dataframe):
    df = make_dataframe([("<b>", 0.9), ("$x$", 0.1)], "`a.<i>` string, `label` double")
    scores = evaluate(df, label_col="a.<i>", score_col="label", positive_label="<b>")
    html = scores._repr_html_()
    assert "&lt;b&gt;" in html and "<b>" not in html and "<i>" not in html
    assert "positive class '<b>' (50.00%)" in str(scores)


def test_score_returns_one_metric(make_dataframe):
    assert Evaluation(threshold=0.85).score(make_dataframe(SCORED_ROWS), "f1") == approx(2 / 3)
    assert Evaluation().score(make_dataframe(SCORED_ROWS), "roc_auc") == approx(2 / 3)


def test_best_threshold(make_dataframe):
    best = best_threshold(make_dataframe(SCORED_ROWS), metric="f2")
    assert (best.threshold, best.value, best["fp"]) == approx((0.6, 10 / 12, 2))
    inverted_scores = evaluate(make_dataframe([(0, 0.9), (1, 0.1)]))
    assert inverted_scores.best_threshold(false_alarm_cost=5).threshold == inf
    with pytest.raises(SparkimbError, match="Lower min_precision"):
        inverted_scores.best_threshold(min_precision=0.9)
    with pytest.raises(SparkimbError, match="one goal"):
        inverted_scores.best_threshold(metric="f1", miss_cost=2)


SCORE_SCHEMA, WEIGHTED_SCHEMA = (
    "label int, probability double",
    "label int, probability double, w double",
)


@pytest.mark.parametrize(
    ("rows", "schema", "params", "message"),
    [
        (
            [(None, 0.1), (None, 0.2), (1, 0.3)],
            SCORE_SCHEMA,
            {},
            "'label' is null or NaN in 2 rows",
        ),
        ([(0, nan), (0, None), (1, inf)], SCORE_SCHEMA, {}, "'probability' is null.* in 3 rows"),
        (
            [(0, 0.1, nan), (1, 0.2, -1.0)],
            WEIGHTED_SCHEMA,
            {"weight_col": "w"},
            "1 row.*negative in 1 row",
        ),
        ([(0, None)], "label int, prediction int", {}, "'prediction' is null or NaN in 1 row"),
        ([], SCORE_SCHEMA, {}, "no rows"),
        ([(0, 0.1)], "label int, x double", {}, "Set prediction_col or score_col"),
        ([(0, "x")], "label int, probability string", {}, "is string"),
        ([(2, 0.1), (3, 0.2)], SCORE_SCHEMA, {}, "Set positive_label"),
        (SCORED_ROWS, SCORE_SCHEMA, {"positive_label": 5}, "not a class"),
        ([(0, 0.1), (1, 0.2), (2, 0.3)], SCORE_SCHEMA, {}, "one score per row"),
        ([("no", 0.0), ("yes", 1.0)], "label string, prediction double", {}, "IndexToString"),
        ([(0, 0.0), (1, 0.7)], "label int, prediction double", {}, "score_col"),
        ([("no", [0.5, 0.5])], "label string, probability array<double>", {}, "indexed label"),
        ([(0, [1.0]), (1, [0.5, 0.5])], "label int, probability array<double>", {}, "lengths 1, 2"),
        ([(0, 0.1, 1)], f"{SCORE_SCHEMA}, f1 int", {"group_by": "f1"}, "two columns named 'f1'"),
    ],
)
def test_invalid_input_raises_with_its_cause(make_dataframe, rows, schema, params, message):
    with pytest.raises(SparkimbError, match=message):
        evaluate(make_dataframe(rows, schema), stable_input=True, **params)
