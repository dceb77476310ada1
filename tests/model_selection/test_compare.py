"""`compare` against manual cross-validation, data leakage, invalid input and significance."""

import datetime
import json
import math

import numpy as np
import pytest
from pyspark.ml import Estimator, Transformer
from pyspark.ml.classification import (
    GBTClassifier,
    LinearSVC,
    LogisticRegression,
    RandomForestClassifier,
)
from pyspark.ml.feature import SQLTransformer, VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import Vectors
from pyspark.ml.param.shared import HasFeaturesCol, HasLabelCol, HasPredictionCol
from pyspark.sql import functions as F
from scipy import stats
from sklearn.metrics import brier_score_loss, recall_score

from sparkimb import (
    Pipeline,
    RandomUnderSampler,
    SparkimbError,
    compare,
    stratified_folds,
)
from sparkimb.data.columns import ColumnResolver
from sparkimb.data.feature_layout import FeatureLayout
from sparkimb.ml.feature_assembler import FeatureAssembler
from sparkimb.model_selection.comparison import CandidateResult, Comparison, FoldResult

LABEL_PARAMS = {"label_col": "the.`label`", "positive_label": "fraud"}


@pytest.fixture(scope="module")
def fraud_df(spark):
    """One row in six is fraud. `label` is a feature, and no two rows have the same `x`."""
    random = np.random.default_rng(0)
    rows = [
        (random.normal(1.5 * (i % 6 == 0)), "abc"[i % 5 % 3], "ok" if i % 6 else "fraud", i // 4)
        for i in range(120)
    ]
    frame = spark.createDataFrame(rows, "x double, label string, y string, customer int")
    return frame.toDF("x", "label", LABEL_PARAMS["label_col"], "customer").coalesce(1)


class Spy(Estimator, HasFeaturesCol, HasLabelCol, HasPredictionCol):
    """Records the first feature and the label of the rows it sees, and always predicts 0."""

    def __init__(self):
        super().__init__()
        self.recorded = []

    def _fit(self, dataset):
        self.recorded.append([self._collect_rows(dataset)])
        spy = self

        class Model(Transformer):
            def _transform(self, dataset):
                spy.recorded[-1].append(spy._collect_rows(dataset))
                return dataset.withColumn("prediction", F.lit(0.0))

        return Model()

    @staticmethod
    def _collect_rows(dataset):
        return [(row.features[0], row.label) for row in dataset.collect()]


class Detector(Estimator):
    def _fit(self, dataset):
        class Model(Transformer):
            def _transform(self, dataset):
                score = vector_to_array("features")[0]
                return dataset.withColumns({"outlier_score": score, "is_outlier": score > 1})

        return Model()


def make_fold_manually(fraud_df, fold):
    """Return the training and validation rows of one fold, with `x` as the only feature."""
    folded = stratified_folds(fraud_df, n_folds=2, label_col=LABEL_PARAMS["label_col"])
    rows = folded.toDF("x", "kind", "y", "customer", "fold").selectExpr(
        "x", "fold", "double(y = 'fraud') AS label", "if(y = 'fraud', 3, 0.6) AS weight"
    )
    rows = VectorAssembler(inputCols=["x"], outputCol="features").transform(rows)
    return rows.where(f"fold != {fold}"), rows.where(f"fold = {fold}")


def compute_g_mean(true_labels, predicted):
    return math.sqrt(recall_score(true_labels, predicted, average=None).prod())


def test_scores_match_manual_cross_validation(fraud_df):
    classifier = LogisticRegression(featuresCol="custom_features", maxIter=10)
    original_params = classifier.extractParamMap()
    assembler = VectorAssembler(inputCols=["x"], outputCol="features")
    label_copier = SQLTransformer(statement="SELECT *, `the.``label``` AS y FROM __THIS__")
    pipeline = Pipeline(
        stages=[label_copier, assembler, LogisticRegression(labelCol="y", maxIter=10)]
    )

    result = compare(
        fraud_df,
        classifier,
        feature_cols=["x"],
        samplers=[RandomUnderSampler(sampling_strategy={"ok": 20})],
        others={"detector": Detector(), "pipeline": pipeline},
        n_folds=2,
        **LABEL_PARAMS,
    )

    assert classifier.extractParamMap() == original_params
    assert list(result)[:4] == [
        "nothing",
        "class_weights",
        "tuned_threshold",
        "random_under_sampler",
    ]
    assert (result.metric, "83.3%" in result.reason) == ("g_mean", True)
    assert [entry.training_rows for entry in result.values()] == [60, 60, 60, 30, 60, 60]
    briers = []
    for fold in range(2):
        train, validation = make_fold_manually(fraud_df, fold)
        for name, weights in (("nothing", {}), ("class_weights", {"weightCol": "weight"})):
            model = LogisticRegression(maxIter=10, **weights).fit(train)
            rows = model.transform(validation).collect()
            true_labels = [row.label for row in rows]
            probabilities = np.array([row.probability[1] for row in rows])
            assert result[name].scores[fold] == pytest.approx(
                compute_g_mean(true_labels, probabilities > 0.5)
            )
        corrected = probabilities / (probabilities + 5 * (1 - probabilities))
        briers.append([brier_score_loss(true_labels, p) for p in (probabilities, corrected)])
        flagged = [row.x > 1 for row in rows]
        assert result["detector"].scores[fold] == pytest.approx(
            compute_g_mean(true_labels, flagged)
        )
    weighted = result["class_weights"]
    assert [weighted.brier, weighted.corrected_brier] == pytest.approx(np.mean(briers, 0), 1e-4)
    assert result["pipeline"].scores == pytest.approx(result["nothing"].scores)
    assert result["tuned_threshold"].mean > result["nothing"].mean
    assert math.isnan(result["detector"].brier)


@pytest.mark.portable
def test_validation_rows_do_not_leak_into_training(fraud_df):
    spy = Spy()
    customers = {row.x: row.customer for row in fraud_df.collect()}

    result = compare(
        fraud_df,
        spy,
        feature_cols=["x", "label"],
        samplers=["smote"],
        group_col="customer",
        metric="precision",
        n_folds=2,
        **LABEL_PARAMS,
    )

    assert list(result) == ["nothing", "smote"]
    assert "no weightCol" in result.notes[0] and "no probabilities" in result.notes[1]
    assert result["nothing"].scores == [0, 0] and "undefined" in result.notes[2]
    assert sorted(x for _, scored in spy.recorded[::2] for x, _ in scored) == sorted(customers)
    for (original, scored), (oversampled, scored_after_smote) in zip(
        spy.recorded[::2], spy.recorded[1::2], strict=True
    ):
        assert sorted(scored) == sorted(scored_after_smote)
        assert not {customers[x] for x, _ in original} & {customers[x] for x, _ in scored}
        assert set(original) < set(oversampled) and not set(oversampled) & set(scored)
        minority_values = [x for x, label in original if label]
        assert all(
            min(minority_values) <= x <= max(minority_values) for x, label in oversampled if label
        )


@pytest.mark.parametrize(("on_missing", "training_count"), [("keep", 11), ("drop", 10)])
def test_a_row_with_a_missing_feature_is_always_scored(spark, on_missing, training_count):
    rows = [(float(i), i % 2) for i in range(10)] + [(None, 0), (3.5, None)]
    spy, df = Spy(), spark.createDataFrame(rows, "x double, label int")
    params = {"feature_cols": ["x"], "samplers": [], "n_folds": 2, "metric": "f1"}

    result = compare(df, spy, on_missing=on_missing, **params)

    row_counts = [sum(len(rows[index]) for rows in spy.recorded) for index in (0, 1)]
    assert row_counts == [training_count, 11]
    assert "no label" in result.notes[0] and "missing feature" in result.notes[1]


@pytest.mark.portable
def test_features_are_encoded_from_the_training_rows_alone(spark):
    day, vector = datetime.date(1970, 1, 11), Vectors.sparse(2, {1: 7.0})
    rows = [
        (1.0, "a", day, [1, 2], vector, True),
        (3.0, "a", day, [1, 2], vector, True),
        (2.0, "b", day, [1, 2], vector, True),
        (100.0, "b", day, [3, 4], vector, False),
        (math.nan, "new", None, None, None, False),
    ]
    columns = ColumnResolver(spark.createDataFrame(rows, ["n", "s", "d", "a", "v", "is_training"]))
    layout = FeatureLayout.find(columns, ["n", "s", "d", "a", "v"], [])
    layout.assign_offsets([2, 2], [2, 1])

    assembler = FeatureAssembler.fit(layout, columns.frame.where("c5"))

    actual = assembler.transform(columns.frame.where("NOT c5")).collect()
    assert [row.features.toArray().tolist() for row in actual] == [
        [100, 0, 0, 1, 10, 3, 4, 0, 7],
        [2, 1, 0, 0, 10, 0, 0, 0, 0],
    ]


def test_multiclass_forest_scores_do_not_depend_on_partitioning(fraud_df):
    df = fraud_df.selectExpr("x", "string(customer % 3) AS label")
    forest = RandomForestClassifier(numTrees=2, maxDepth=2)
    params = {"feature_cols": ["x"], "samplers": [], "n_folds": 2, "metric": "log_loss"}

    result = compare(df, forest, others={"detector": Detector()}, **params)
    repartitioned_result = compare(df.repartition(3), forest, **params)

    assert list(result) == list(repartitioned_result) == ["nothing", "class_weights"]
    assert all(
        result[name].scores == pytest.approx(repartitioned_result[name].scores) for name in result
    )
    assert "no threshold changes" in result.notes[0] and "needs two classes" in result.notes[1]


@pytest.mark.parametrize(
    ("classifier", "params", "message"),
    [
        (lambda: "forest", {}, "unfitted MLlib classifier"),
        (lambda: LinearSVC(weightCol="x"), {}, "has a weightCol"),
        (Spy, {"metric": "auc"}, "metric must be one of"),
        (Spy, {"samplers": ["smot"]}, "Did you mean 'smote'"),
        (Spy, {"others": {"smote": Detector()}}, "has the name 'smote'"),
        (Spy, {"others": {"a": RandomUnderSampler()}}, "goes in samplers"),
        (Spy, {"feature_cols": ["x", "label"]}, "both feature_cols and label_col"),
        (Spy, {"feature_cols": ["nullable"]}, "missing .* 'nullable' in 1 row"),
        (Spy, {"n_folds": 7}, "fewer than 7 rows of 0, 1"),
        (Spy, {"label_col": "text_label"}, "Set positive_label"),
        (Spy, {"group_col": "text_label"}, "too few groups"),
        (Spy, {"metric": "brier"}, "no probabilities.*another metric"),
        (GBTClassifier, {"label_col": "ternary_label"}, "takes two classes"),
    ],
)
def test_invalid_input_raises(spark, classifier, params, message):
    df = spark.range(12, numPartitions=1).selectExpr(
        "id AS x",
        "id % 2 AS label",
        "id % 3 AS ternary_label",
        "nullif(id, 4) AS nullable",
        "if(id % 2 = 0, 'a', 'b') AS text_label",
    )
    with pytest.raises(SparkimbError, match=message):
        compare(df, classifier(), **{"feature_cols": ["x"], "n_folds": 2, **params})


def make_comparison(metric="f1", **scores):
    entries = {
        name: CandidateResult.from_folds(
            name, [FoldResult(score, math.nan, math.nan, 9, 1, []) for score in folds]
        )
        for name, folds in scores.items()
    }
    return Comparison(entries, metric, None, "Tree", "<i>y", {0: 9, 1: 3}, 1)


BASELINE_SCORES = np.array([0.2, 0.4, 0.6, 0.8])


def test_a_small_significant_gain_is_preferred_to_a_larger_insignificant_one():
    steady, erratic = [0.010, 0.011, 0.009, 0.010], [0.2, -0.1, 0.15, -0.05]
    base = BASELINE_SCORES

    result = make_comparison(
        nothing=base, steady=base + steady, erratic=base + erratic, bad=base - 0.1
    )

    margin = stats.t.ppf(1 - 0.025 / 3, 3) * np.std(steady, ddof=1) * math.sqrt(1 / 4 + 1 / 3)
    assert result.gain("steady") == pytest.approx((0.01, margin))
    assert result.verdict.startswith("'steady' beats doing nothing on f1, by +0.0100")
    assert result.verdict.endswith("noise of it: 'erratic'. Worse than doing nothing: 'bad'.")


def test_the_verdict_reports_that_no_candidate_improves_on_the_baseline():
    base = BASELINE_SCORES
    result = make_comparison(nothing=base, same=base, noisy=base + np.array([0.1, 0, -0.05, 0.02]))

    assert result.best == "nothing"
    assert result.verdict.startswith("Nothing beats doing nothing on f1. The lead of 'noisy'")


def test_a_lower_loss_is_a_gain():
    base = BASELINE_SCORES
    assert make_comparison("brier", nothing=base, up=base + 0.1, down=base - 0.1).best == "down"


def test_the_result_is_strict_json_and_names_are_html_escaped():
    result = make_comparison(nothing=BASELINE_SCORES, **{"<b>": BASELINE_SCORES + 0.1})

    _, entry = json.loads(json.dumps(result.to_dict(), allow_nan=False))["entries"]
    assert (entry["name"], entry["brier"], entry["judgement"]) == ("<b>", None, "better")
    assert "<b>" not in result._repr_html_() and "<i>" not in result._repr_html_()
    assert "0.6000 ± 0.2582" in str(result)
