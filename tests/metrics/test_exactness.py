"""Metrics, curves and thresholds against scikit-learn and brute force, for every algorithm."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F
from sklearn import metrics as sk

from sparkimb import evaluate
from sparkimb.metrics import range_sort

#: The row count and max_broadcast_bytes that collect all rows, only the positives, or none.
ALGORITHMS = {"whole": (300, 64 << 20), "positives": (9000, 700_000), "ranges": (300, 1)}
pytestmark = pytest.mark.filterwarnings("ignore:::sklearn")


def approx(expected):
    return pytest.approx(expected, abs=1e-9, rel=0, nan_ok=True)


def make_random_rows(seed, row_count, positive_rate=0.1):
    """Return random rows with fractional weights. Half of the scores are heavily tied."""
    rng = np.random.default_rng(seed)
    label = (rng.random(row_count) < positive_rate).astype(int)
    score = 1 / (1 + np.exp(1 - rng.normal(1.5 * label, 1.5)))
    score = np.where(rng.random(row_count) < 0.5, score.round(1), score)
    return pd.DataFrame({"label": label, "score": score, "weight": rng.uniform(0.1, 3, row_count)})


def compute_expected_scores(y, score, weight):
    predicted, weight_args = (score >= 0.5).astype(int), {"sample_weight": weight}
    recall, specificity = (
        sk.recall_score(y, predicted, pos_label=c, **weight_args) for c in (1, 0)
    )
    precisions, recalls, _ = sk.precision_recall_curve(y, score, **weight_args)
    precisions[-1] = precisions[-2]
    brier, rate = sk.brier_score_loss(y, score, **weight_args), np.average(y, weights=weight)
    return {
        "accuracy": sk.accuracy_score(y, predicted, **weight_args),
        "balanced_accuracy": sk.balanced_accuracy_score(y, predicted, **weight_args),
        "g_mean": np.sqrt(recall * specificity),
        "mcc": sk.matthews_corrcoef(y, predicted, **weight_args),
        "kappa": sk.cohen_kappa_score(y, predicted, **weight_args),
        "sensitivity": recall,
        "specificity": specificity,
        "precision": sk.precision_score(y, predicted, **weight_args),
        "npv": sk.precision_score(y, predicted, pos_label=0, **weight_args),
        "iba": (1 + 0.1 * (recall - specificity)) * recall * specificity,
        "f1": sk.f1_score(y, predicted, **weight_args),
        "f2": sk.fbeta_score(y, predicted, beta=2, **weight_args),
        "f0_5": sk.fbeta_score(y, predicted, beta=0.5, **weight_args),
        "inverse_f0_5": sk.fbeta_score(y, predicted, beta=2, pos_label=0, **weight_args),
        "average_precision": sk.average_precision_score(y, score, **weight_args),
        "pr_auc": sk.auc(recalls, precisions),
        "roc_auc": sk.roc_auc_score(y, score, **weight_args),
        "brier": brier,
        "brier_skill": 1 - brier / (rate * (1 - rate)),
        "log_loss": sk.log_loss(y, score, **weight_args),
    }


def compute_counts(rows, thresholds):
    above = rows.score.to_numpy() >= np.asarray(thresholds)[:, None]
    pos, neg = (rows.weight.to_numpy() * (rows.label == c).to_numpy() for c in (1, 0))
    return np.array([(row @ pos, ~row @ pos, row @ neg, ~row @ neg) for row in above]).T


@pytest.fixture(scope="module", params=list(product(ALGORITHMS, (True, False))), ids=str)
def rows_and_scores(request, spark):
    algorithm, weighted = request.param
    row_count, max_bytes = ALGORITHMS[algorithm]
    rows = make_random_rows(len(algorithm) + weighted, row_count)
    if not weighted:
        rows["weight"] = 1.0
    df = spark.createDataFrame(rows).repartition(5 if weighted else 1)
    weight = "weight" if weighted else None
    return rows, evaluate(df, score_col="score", weight_col=weight, max_broadcast_bytes=max_bytes)


def test_every_score_agrees_with_scikit_learn(rows_and_scores):
    rows, scores = rows_and_scores
    assert dict(scores) == approx(compute_expected_scores(rows.label, rows.score, rows.weight))


def test_curves_are_downsampled_to_exact_points(rows_and_scores):
    rows, scores = rows_and_scores
    pr, roc, table = scores.pr_curve(30), scores.roc_curve(30), scores.by_threshold(30)
    assert all(10 < len(curve) <= 30 for curve in (pr, roc, table))
    tp, fn, fp, tn = compute_counts(rows, pr.threshold)
    assert np.c_[pr.recall, pr.precision] == approx(np.c_[tp / (tp + fn), tp / (tp + fp)])
    tp, fn, fp, tn = compute_counts(rows, roc.threshold)
    assert np.c_[roc.fpr, roc.tpr] == approx(np.c_[fp / (fp + tn), tp / (tp + fn)])
    assert roc[["fpr", "tpr"]].iloc[[0, -1]].to_numpy().tolist() == [[0, 0], [1, 1]]
    assert (
        approx(compute_counts(rows, table.threshold))
        == table[["tp", "fn", "fp", "tn"]].to_numpy().T
    )


@pytest.mark.parametrize("bins", [7, 10])
def test_reliability_bins_include_their_upper_edge(rows_and_scores, bins):
    rows, scores = rows_and_scores
    grouped = rows.groupby(pd.cut(rows.score, [-1, *np.arange(1, bins + 1) / bins]).cat.codes)
    expected = [
        [*np.average(group_rows[["score", "label"]], 0, group_rows.weight), group_rows.weight.sum()]
        for _, group_rows in grouped
    ]
    assert scores.reliability(bins).to_numpy() == approx(np.array(expected))


def test_best_threshold_matches_exhaustive_search(rows_and_scores):
    rows, scores = rows_and_scores
    thresholds = np.r_[np.inf, np.unique(rows.score)[::-1]]
    tp, fn, fp, tn = compute_counts(rows, thresholds)
    objectives = [
        ({"metric": "g_mean"}, np.sqrt(tp / (tp + fn) * tn / (tn + fp))),
        ({"miss_cost": 7, "false_alarm_cost": 2}, -7 * fn - 2 * fp),
        ({"min_precision": 0.25}, np.where(3 * tp >= fp, tp / (tp + fn), 0)),
    ]
    for objective, objective_values in objectives:
        best = scores.best_threshold(**objective)
        assert best.value == approx(abs(objective_values.max()))
        assert best.threshold == thresholds[objective_values.round(10).argmax()]


def test_prefix_sums_span_many_partitions_and_chunks(spark, monkeypatch, tmp_path):
    monkeypatch.setattr(range_sort, "TASK_BYTES", 2000)
    rows = make_random_rows(3, 300, positive_rate=0.7)
    df = spark.createDataFrame(rows)
    params = {"score_col": "score", "weight_col": "weight", "max_broadcast_bytes": 1}
    scores = evaluate(df, rank_each_class=True, scratch=tmp_path, **params)
    assert dict(scores) == approx(compute_expected_scores(rows.label, rows.score, rows.weight))
    negative_class_ap = sk.average_precision_score(
        1 - rows.label, -rows.score, sample_weight=rows.weight
    )
    assert scores.per_class.average_precision[0] == approx(negative_class_ap)
    scores.release()
    assert not list(tmp_path.iterdir())


@pytest.mark.portable
def test_groups_are_scored_independently(spark, monkeypatch):
    monkeypatch.setattr(range_sort, "TASK_BYTES", 8000)
    keys = [("a", None), (None, "a"), ("a", "a"), ("huge", "x")]
    rows_by_group = {
        key: make_random_rows(n, 700 if "huge" in key else 80, 0.3) for n, key in enumerate(keys)
    }
    data = [
        (*key, *row)
        for key, group_rows in rows_by_group.items()
        for row in group_rows.itertuples(index=False)
    ]
    schema = "`a.b` string, score string, label int, p double, w double"
    df = spark.createDataFrame([*data, ("single", "x", 0, 0.2, 1.0)], schema)
    result = evaluate(df, score_col="p", weight_col="w", group_by=["a.b", "score"])
    actual = {(row[0], row[1]): row.asDict() for row in result.collect()}
    assert len(actual) == 5
    for key, group_rows in rows_by_group.items():
        expected = compute_expected_scores(group_rows.label, group_rows.score, group_rows.weight)
        expected |= {"rows": len(group_rows), "tp": compute_counts(group_rows, [0.5])[0, 0]}
        assert {name: actual[key][name] for name in expected} == approx(expected)
    assert [actual["single", "x"][key] for key in ("accuracy", "roc_auc")] == approx([1, np.nan])


@pytest.mark.parametrize("max_bytes", [64 << 20, 1])
def test_probability_vectors_score_many_classes(spark, max_bytes):
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet([4, 2, 2], 200)
    y, weight = np.array([rng.choice(3, p=p) for p in probabilities]), rng.uniform(0.5, 2, 200)
    data = zip(y.tolist(), map(Vectors.dense, probabilities), weight.tolist(), strict=True)
    df = spark.createDataFrame(list(data), ["label", "probability", "w"])
    scores = evaluate(df, weight_col="w", max_broadcast_bytes=max_bytes)
    predicted = probabilities.argmax(1)
    weight_args = {"sample_weight": weight}
    one_hot = np.eye(3)[y]
    expected = {
        "mcc": sk.matthews_corrcoef(y, predicted, **weight_args),
        "kappa": sk.cohen_kappa_score(y, predicted, **weight_args),
        "balanced_accuracy": sk.balanced_accuracy_score(y, predicted, **weight_args),
        "f1": sk.f1_score(y, predicted, average="macro", **weight_args),
        "roc_auc": sk.roc_auc_score(y, probabilities, multi_class="ovr", **weight_args),
        "log_loss": sk.log_loss(y, probabilities, **weight_args),
        "brier": np.average(((one_hot - probabilities) ** 2).sum(1), weights=weight),
    }
    assert {key: scores[key] for key in expected} == approx(expected)
    per_class_ap = sk.average_precision_score(one_hot, probabilities, average=None, **weight_args)
    assert scores.per_class.average_precision.to_numpy() == approx(per_class_ap)
    f1 = sk.f1_score(y, predicted, average="weighted", **weight_args)
    assert scores.averages.f1["weighted"] == approx(f1)
    assert scores.confusion == approx(sk.confusion_matrix(y, predicted, **weight_args))
    if max_bytes > 1:
        grouped = evaluate(df.withColumn("day", F.lit(1)), weight_col="w", group_by="day").first()
        assert {key: grouped[key] for key in expected} == approx(expected)


def test_nondeterministic_input_gives_consistent_results(spark):
    time_hash = F.xxhash64("id", F.current_timestamp())
    df = spark.range(9000, numPartitions=2).select(
        (F.pmod(time_hash, F.lit(20)) == 0).alias("label"),
        (F.pmod(time_hash, F.lit(1009)) / 1009).alias("score"),
    )
    scores = evaluate(df, score_col="score", max_broadcast_bytes=700_000)
    last = scores.by_threshold().iloc[-1]
    assert [last.fp, last.tp] == scores.confusion.sum(1).tolist()
