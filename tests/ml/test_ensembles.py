import json
import os
import subprocess
import sys

import numpy as np
import pytest
from pyspark.ml.classification import (
    DecisionTreeClassifier,
    LinearSVC,
    LogisticRegression,
    NaiveBayes,
)
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.linalg import Vectors
from pyspark.ml.regression import LinearRegression
from pyspark.ml.tuning import CrossValidator
from pyspark.sql.utils import is_remote
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import roc_auc_score

from sparkimb import (
    SMOTE,
    BalancedBaggingClassifier,
    BalancedEnsembleModel,
    BalancedRandomForestClassifier,
    EasyEnsembleClassifier,
    ImbalanceEvaluator,
    Pipeline,
    PriorCorrection,
    RandomUnderSampler,
    SparkimbError,
    TomekLinks,
    compare,
)
from sparkimb.cli.commands.compare import Compare, _build_additional_estimators
from sparkimb.ml.feature_assembler import build_nominal_metadata

FEATURE_PARAMS = {"feature_cols": ["x"]}


@pytest.fixture(scope="module")
def training_df(spark):
    """One row in five is of class 1, whose x is higher but overlaps."""
    label = "int(id % 5 = 0)"
    return spark.range(100, numPartitions=1).selectExpr(
        "id", f"id * 37 % 100 / 50 + {label} AS x", f"{label} AS label"
    )


def make_bagging(estimator=None, n_estimators=2, **params):
    estimator = estimator or DecisionTreeClassifier(maxDepth=1)
    return BalancedBaggingClassifier(
        estimator=estimator, n_estimators=n_estimators, **FEATURE_PARAMS | params
    )


def predict_probabilities(model, df):
    return np.array([row.probability for row in sorted(model.transform(df).collect())])


@pytest.fixture(scope="module")
def logistic_model(training_df):
    return make_bagging(LogisticRegression(maxIter=3)).fit(training_df)


@pytest.mark.portable
def test_a_reloaded_model_predicts_the_mean_of_distinct_members(
    logistic_model, training_df, tmp_path
):
    unlabelled = training_df.drop("label")
    logistic_model.save(tmp_path.joinpath("model").as_posix())
    scored = sorted(BalancedEnsembleModel.load(tmp_path / "model").transform(unlabelled).collect())

    coefficients = [(member.coefficients[0], member.intercept) for member in logistic_model.members]
    x = np.array([row.x for row in scored])
    mean = np.mean(
        [1 / (1 + np.exp(-slope * x - intercept)) for slope, intercept in coefficients], axis=0
    )
    assert coefficients[0] != coefficients[1] and logistic_model.training_counts == {0: 20, 1: 20}
    assert [row[:2] for row in scored] == sorted(map(tuple, unlabelled.collect()))
    assert list(scored[0].asDict())[2:] == ["rawPrediction", "probability", "prediction"]
    assert [row.probability[1] for row in scored] == pytest.approx(mean)
    assert [row.rawPrediction[0] for row in scored] == pytest.approx(2 * (1 - mean))
    assert [row.prediction for row in scored] == (mean > 0.5).tolist()


@pytest.mark.portable
def test_the_maximum_member_count_scores_and_the_plan_grows_linearly(
    logistic_model, training_df, capsys
):
    large_model = logistic_model.copy()
    large_model.members = logistic_model.members * 50

    assert predict_probabilities(large_model, training_df) == pytest.approx(
        predict_probabilities(logistic_model, training_df)
    )
    udf_counts = []
    for member_count in (2, 4, 8):
        large_model.members = logistic_model.members[:1] * member_count
        large_model.transform(training_df).where("prediction = 1").select("id").explain()
        udf_counts.append(capsys.readouterr().out.count("UDF("))
    assert 0 < udf_counts[2] - udf_counts[1] <= 2 * (udf_counts[1] - udf_counts[0])


def test_members_without_probabilities_vote(training_df):
    model = make_bagging(LinearSVC(maxIter=3)).fit(training_df)

    x = np.array([row.x for row in sorted(training_df.collect())])
    votes = [x * member.coefficients[0] + member.intercept > 0 for member in model.members]
    assert (
        predict_probabilities(model, training_df)[:, 1].tolist() == np.mean(votes, axis=0).tolist()
    )


def test_forest_is_independent_of_partitioning_and_leaves_nothing_cached(spark, training_df):
    def get_cached_rdd_ids():
        return set() if is_remote() else set(spark.sparkContext._jsc.getPersistentRDDs())

    forest = BalancedRandomForestClassifier(
        n_estimators=5, n_samples=2, max_depth=2, **FEATURE_PARAMS
    )
    cached_before, model = get_cached_rdd_ids(), forest.fit(training_df)

    assert get_cached_rdd_ids() <= cached_before
    assert [member.getNumTrees for member in model.members] == [3, 2]
    assert (
        predict_probabilities(forest.fit(training_df.repartition(3)), training_df)
        == predict_probabilities(model, training_df)
    ).all()
    assert (
        predict_probabilities(forest.fit(training_df, {forest.seed: 1}), training_df)
        != predict_probabilities(model, training_df)
    ).any()


@pytest.mark.portable
def test_multiclass_labels_are_vector_indices_with_special_column_names(spark):
    rows = [("a", 0)] * 12 + [("b", 1)] * 4 + [("c", 3)] * 4
    df = spark.createDataFrame(rows, "kind string, y int").toDF("a.`b", "the label").coalesce(1)
    columns = {"feature_cols": ["a.`b"], "label_col": "the label"}

    model = make_bagging(NaiveBayes(), 1, **columns).fit(df)

    # Add-one smoothing: 4 + 1 for a class's own value, 0 + 1 for each other class.
    for row in model.transform(df).collect():
        expected = [5 / 7 if label == row[1] else 0 if label == 2 else 1 / 7 for label in range(4)]
        assert row.prediction == row[1] and list(row.probability) == pytest.approx(expected)
    assert model.transform(df.where("`the label` = 0")).first().prediction == 0
    with pytest.raises(SparkimbError, match=r"3 classes.*GBTClassifier supports only two"):
        EasyEnsembleClassifier(**columns).fit(df)


def test_other_samplers_get_a_different_subsample_for_each_member(training_df):
    tomek_model = make_bagging(LogisticRegression(maxIter=1), sampler=TomekLinks()).fit(training_df)
    smote_model = make_bagging(n_estimators=1, sampler=SMOTE(), max_samples=0.5).fit(training_df)

    assert tomek_model.members[0].coefficients != tomek_model.members[1].coefficients
    assert tomek_model.training_counts[1] == 13  # 63% of 20, rounded up.
    assert smote_model.training_counts == {0: 40, 1: 40}


def test_prior_correction_reverses_the_ensembles_resampling(training_df):
    assembler = VectorAssembler(inputCols=["x"], outputCol="features")
    constant_classifier = BalancedBaggingClassifier(
        estimator=DecisionTreeClassifier(maxDepth=0), n_estimators=1
    )

    model = Pipeline(stages=[assembler, constant_classifier, PriorCorrection()]).fit(training_df)

    assert predict_probabilities(model, training_df)[:, 1] == pytest.approx(0.2)
    wrong_length_df = training_df.sparkSession.createDataFrame(
        [(Vectors.dense(1, 2),)], ["features"]
    )
    with pytest.raises(Exception, match="'features' must have length 1"):
        model.stages[1].transform(wrong_length_df).collect()


def test_compare_corrects_an_ensembles_probabilities(training_df):
    constant_classifier = DecisionTreeClassifier(maxDepth=0)
    others = _build_additional_estimators(
        Compare(others=["Balanced-Bagging"])._resolve_others(), constant_classifier
    )
    others["balanced_bagging"].setParams(n_estimators=1)
    others["raw"] = make_bagging(constant_classifier, 1)
    df = training_df.withColumnRenamed("label", "y")

    result = compare(
        df,
        constant_classifier,
        label_col="y",
        **FEATURE_PARAMS,
        samplers=[],
        metric="brier",
        n_folds=2,
        others=others,
    )

    for name in others:
        assert (result[name].brier, result[name].mean) == pytest.approx((0.25, 0.2 * 0.8))


LOAD_AND_SCORE_SCRIPT = """
import json
from pyspark.ml.tuning import CrossValidatorModel
from pyspark.sql import SparkSession

spark = (
    SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.driver.extraJavaOptions", "-XX:TieredStopAtLevel=1").getOrCreate()
)
tuned = CrossValidatorModel.load("tuned")
best = tuned.getEstimator().copy(tuned.getEstimatorParamMaps()[1])
scored = sorted(tuned.transform(spark.read.parquet("rows")).collect())
result = [row.probability[1] for row in scored], best.get_value(best.estimator).getMaxDepth()
with open("result.json", "w") as file:
    json.dump(result, file)
"""


def test_a_nested_param_grid_is_tuned_and_loads_in_another_process(training_df, tmp_path):
    tree, sampler = DecisionTreeClassifier(), RandomUnderSampler()
    ensemble = make_bagging(tree, sampler=sampler)
    common_params = {ensemble.n_estimators: 1, sampler.sampling_strategy: 0.5}
    tuned = CrossValidator(
        estimator=ensemble,
        estimatorParamMaps=[common_params | {tree.maxDepth: depth} for depth in (0, 1)],
        evaluator=ImbalanceEvaluator(metric="roc_auc"),
        numFolds=2,
        foldCol="fold",
    ).fit(training_df.selectExpr("*", "int(id % 2) fold"))
    tuned.save(str(tmp_path / "tuned"))
    training_df.write.parquet(str(tmp_path / "rows"))

    # A local Connect server sets environment variables that make a subprocess its client.
    classic_env = {
        name: value
        for name, value in os.environ.items()
        if "CONNECT" not in name and "REMOTE" not in name
    }
    subprocess.run(
        [sys.executable, "-c", LOAD_AND_SCORE_SCRIPT], cwd=tmp_path, env=classic_env, check=True
    )

    assert tuned.avgMetrics[0] == 0.5 < tuned.avgMetrics[1]
    assert [member.depth for member in tuned.bestModel.members] == [1]
    assert tuned.bestModel.training_counts == {0: 40, 1: 20}
    result = json.loads((tmp_path / "result.json").read_text())
    assert result == [pytest.approx(predict_probabilities(tuned, training_df)[:, 1]), 1]


def test_a_missing_feature_raises_unless_on_missing_allows_it(logistic_model, training_df):
    missing_df = training_df.selectExpr("id", "if(id = 0, NULL, x) AS x", "label")

    with pytest.raises(SparkimbError, match="'x' in 1 row"):
        make_bagging().fit(missing_df)
    with pytest.raises(Exception, match="A value is missing"):
        logistic_model.transform(missing_df).collect()
    model = make_bagging(n_estimators=1, on_missing="drop").fit(missing_df)
    assert model.training_counts == {0: 19, 1: 19}
    assert predict_probabilities(model, missing_df).sum() == pytest.approx(100)


@pytest.mark.parametrize("x", ["string(x)", "date_from_unix_date(int(x))", "timestamp_seconds(x)"])
def test_a_feature_of_another_type_than_at_fit_raises(logistic_model, training_df, x):
    with pytest.raises(SparkimbError, match=r"'x' holds .* here, but numbers at fit"):
        logistic_model.transform(training_df.selectExpr(f"{x} AS x"))


def test_an_indexed_column_scores_the_same_without_its_metadata(spark, training_df):
    indexed = training_df.select(
        training_df.label.cast("double").alias("x", metadata=build_nominal_metadata(2)), "label"
    )
    model = make_bagging(n_estimators=1).fit(indexed)

    no_metadata_df = spark.createDataFrame([(0.0,), (1.0,)], "x double")
    assert predict_probabilities(model, no_metadata_df).tolist() == [[1, 0], [0, 1]]


@pytest.mark.portable
@pytest.mark.parametrize("positive_count", [30, 5])
def test_trees_accept_a_nominal_feature_with_more_values_than_bins_or_rows(spark, positive_count):
    df = spark.range(200, numPartitions=1).selectExpr(
        f"int(id < {positive_count}) AS label",
        f"double(if(id < {positive_count}, 0, 1 + id % 49)) AS code",
    )
    coded = df.withMetadata("code", build_nominal_metadata(50))
    df = VectorAssembler(inputCols=["code"], outputCol="features").transform(coded)

    model = BalancedRandomForestClassifier(n_estimators=5, n_samples=1, max_depth=1).fit(df)

    assert model.transform(df).where("label = 1 AND prediction = 1").count() == positive_count
    assert model.members[0].getMaxBins() == (50 if positive_count == 30 else 32)


@pytest.mark.parametrize(
    ("make_params", "label", "message"),
    [
        (lambda: {"estimator": LinearRegression()}, "label", "unfitted MLlib classifier"),
        (lambda: {"estimator": LinearSVC(weightCol="w")}, "label", "has a weightCol"),
        (lambda: {"estimator": LinearSVC(labelCol="y")}, "label", "on the ensemble only"),
        (lambda: {"sampler": SMOTE(feature_cols=["id"])}, "label", "on the ensemble only"),
        (lambda: {"sampler": "smote"}, "label", "sampler must be a Sampler"),
        (lambda: {"n_estimators": 101}, "label", "from 1 to 100"),
        (lambda: {"sampling_strategy": 2.0}, "label", "cannot use sampling_strategy"),
        (lambda: {"sampling_strategy": {0: 0}}, "label", "no row of 0"),
        (lambda: {"feature_cols": ["label"]}, "label", "in both"),
        (lambda: {"prediction_col": "x"}, "label", "already has a column 'x'"),
        (dict, "string(label)", "StringIndexer"),
        (dict, "label - 1", "contains -1"),
        (dict, "0", "at least two classes"),
    ],
)
def test_invalid_input_raises(training_df, make_params, label, message):
    with pytest.raises(SparkimbError, match=message):
        make_bagging(**make_params()).fit(training_df.selectExpr("id", "x", f"{label} AS label"))


def test_a_forest_ranks_breast_cancer_as_well_as_imbalanced_learns(spark):
    """The Wisconsin diagnostic table, by Wolberg, Street and Mangasarian."""
    imblearn_forest = pytest.importorskip("imblearn.ensemble").BalancedRandomForestClassifier(
        random_state=0
    )
    x, y = load_breast_cancer(return_X_y=True)
    rows = zip(range(len(y)), x.tolist(), y.tolist(), strict=True)
    df = spark.createDataFrame(rows, "id int, features array<double>, label int").coalesce(1)

    model = BalancedRandomForestClassifier(n_samples=2).fit(df.where("id % 2 = 0"))

    sparkimb_scores = predict_probabilities(model, df.where("id % 2 = 1"))[:, 1]
    imblearn_scores = imblearn_forest.fit(x[::2], y[::2]).predict_proba(x[1::2])[:, 1]
    assert roc_auc_score(y[1::2], sparkimb_scores) >= roc_auc_score(y[1::2], imblearn_scores) - 0.02
