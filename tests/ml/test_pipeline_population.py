"""Samplers and class weights change neither the classes, the validation rows nor the population."""

from collections import Counter

import numpy as np
import pytest
from pyspark import ml
from pyspark.ml.classification import DecisionTreeClassifier, GBTClassifier, LogisticRegression
from pyspark.ml.feature import RFormula, SQLTransformer, StringIndexer, VectorAssembler
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import Vectors
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder
from pyspark.sql import functions as F
from sklearn.metrics import average_precision_score

from sparkimb import (
    SMOTE,
    Calibrator,
    ClassWeighter,
    ImbalanceEvaluator,
    Pipeline,
    PriorCorrection,
    RandomOverSampler,
    RandomUnderSampler,
    SparkimbError,
    ThresholdTuner,
    evaluate,
)
from tests.ml.support import RecordingClassifier, collect_probabilities


@pytest.fixture(scope="module")
def fraud_df(spark):
    """180 rows of 'ok' and 20 of 'fraud'. A quarter of each class is flagged for validation."""
    generator = np.random.default_rng(0)
    rows = [
        (i, generator.normal(1.5 * (i < 20)), "AB"[i % 2], "fraud" if i < 20 else "ok", i % 4 == 0)
        for i in range(200)
    ]
    schema = "id long, x double, country string, kind string, flag boolean"
    return spark.createDataFrame(rows, schema).coalesce(1).localCheckpoint()


@pytest.fixture
def assembler(spark):
    return VectorAssembler(inputCols=["x"], outputCol="features")


def make_indexer(**params):
    return StringIndexer(inputCol="kind", outputCol="label", **params)


@pytest.mark.portable
@pytest.mark.parametrize("handle_invalid", ["error", "keep"])
def test_a_sampler_before_the_label_indexer_does_not_renumber_the_classes(
    fraud_df, assembler, handle_invalid
):
    smote = SMOTE(label_col="kind", feature_cols=["x"])
    stages = [smote, make_indexer(handleInvalid=handle_invalid), assembler]
    model = Pipeline(stages=[*stages, LogisticRegression(maxIter=3)]).fit(fraud_df)

    assert model.stages[0].labels == ["ok", "fraud"]
    assert model.stages[-1].numClasses == 2
    rows = fraud_df.collect()
    expected = average_precision_score(
        [row.kind == "fraud" for row in rows], [row.x for row in rows]
    )
    assert evaluate(model.transform(fraud_df))["average_precision"] == pytest.approx(expected)


def test_a_formula_numbers_the_classes_as_without_a_sampler(fraud_df):
    classifier = RecordingClassifier()
    stages = [RandomUnderSampler(label_col="kind"), RFormula(formula="kind ~ x"), classifier]
    Pipeline(stages=stages).fit(fraud_df)
    counts = Counter((row.kind, row.label) for row in classifier.fits[0])
    assert counts == {("ok", 0): 20, ("fraud", 1): 20}


def test_a_null_label_does_not_become_a_class(fraud_df, assembler):
    null_label_df = fraud_df.withColumn("kind", F.expr("if(id >= 197, NULL, kind)"))
    stages = [make_indexer(handleInvalid="keep"), assembler, RecordingClassifier()]
    with pytest.raises(SparkimbError, match="null or unseen label in 3 of the training rows"):
        Pipeline(stages=stages).fit(null_label_df)


def test_a_category_that_sampling_removes_can_still_be_scored(fraud_df, assembler):
    indexer = StringIndexer(inputCol="id", outputCol="id_index")
    stages = [make_indexer(), RandomUnderSampler(), indexer, assembler, RecordingClassifier()]
    scored = Pipeline(stages=stages).fit(fraud_df).transform(fraud_df)
    assert sorted(row.id_index for row in scored.collect()) == list(range(200))


@pytest.mark.portable
@pytest.mark.parametrize("stage", [Calibrator(), ThresholdTuner()], ids=repr)
def test_the_unknown_index_of_a_label_indexer_is_not_a_class(fraud_df, stage, tmp_path):
    score = F.expr("1 / (1 + exp(2 - x))")

    def make_scored(handle_invalid, *unknown_element):
        indexed = make_indexer(handleInvalid=handle_invalid).fit(fraud_df).transform(fraud_df)
        vector = array_to_vector(F.array(1 - score, score, *unknown_element))
        return indexed.withColumn("probability", vector).withColumn("prediction", F.lit(0.0))

    without_unknown, with_unknown = make_scored("error"), make_scored("keep", F.lit(0.0))
    model = stage.fit(with_unknown)
    model.save(tmp_path / "model")

    rows = sorted(
        type(model).load(tmp_path / "model").transform(with_unknown.drop("label")).collect()
    )
    expected = sorted(stage.fit(without_unknown).transform(without_unknown).collect())
    assert [row.prediction for row in rows] == [row.prediction for row in expected]
    assert np.array([row.probability for row in rows]) == pytest.approx(
        np.array([[*row.probability, 0] for row in expected])
    )


@pytest.mark.portable
def test_validation_rows_bypass_samplers_weights_and_the_hold_out(fraud_df, assembler):
    classifier = RecordingClassifier(slope=1, validationIndicatorCol="flag", weightCol="weight")
    stages = [
        SQLTransformer(statement="SELECT *, id % 4 = 0 AS flag FROM __THIS__"),
        make_indexer(),
        SMOTE(feature_cols=["x"], id_col="id", provenance_col="origin", sampling_strategy=0.5),
        ClassWeighter(),
        assembler,
        classifier,
        ThresholdTuner(),
    ]
    Pipeline(stages=stages).fit(fraud_df.drop("flag"))

    validation = [row for row in classifier.fits[0] if row.flag]
    assert sorted(row[:5] for row in validation) == sorted(
        map(tuple, fraud_df.where("flag").collect())
    )
    assert {(row.weight, row.origin.is_new) for row in validation} == {(1, False)}
    training = [row for row in classifier.fits[0] if not row.flag]
    assert Counter((row.kind, row.weight) for row in training) == {
        ("ok", 0.75): 108,
        ("fraud", 1.5): 54,
    }
    origins = [row.origin for row in training if row.origin.is_new]
    assert all(origin.source_id % 4 and origin.neighbor_id % 4 for origin in origins)


def test_gradient_boosting_is_fitted_as_if_only_its_training_rows_were_resampled(
    fraud_df, assembler
):
    df = assembler.transform(fraud_df.selectExpr("*", "int(kind = 'fraud') AS label"))
    classifier = GBTClassifier(maxIter=2, maxDepth=1, maxBins=512, validationIndicatorCol="flag")
    sampler = RandomOverSampler()

    model = Pipeline(stages=[sampler, classifier]).fit(df)

    expected = classifier.fit(sampler.transform(df.where("NOT flag")).union(df.where("flag")))
    assert collect_probabilities(model.transform(df)) == pytest.approx(
        collect_probabilities(expected.transform(df))
    )


@pytest.fixture(scope="module")
def weighted_df(spark):
    """10 negatives of weight 10 and 10 positives of weight 1, which no feature distinguishes."""
    rows = [(i, Vectors.dense(0), i % 2, 1.0 if i % 2 else 10.0) for i in range(20)]
    return spark.createDataFrame(rows, ["id", "features", "label", "weight"]).coalesce(1)


@pytest.mark.parametrize(
    "make_stage",
    [
        lambda df: RandomOverSampler(sampling_strategy={1: 30}),
        lambda df: ClassWeighter(multiply=True),
        lambda df: ClassWeighter(multiply=True).fit(df),
    ],
    ids=["sampler", "weighter", "fitted weighter"],
)
def test_input_weights_define_the_priors(weighted_df, make_stage):
    classifier = DecisionTreeClassifier(maxDepth=0, weightCol="weight")
    model = Pipeline(stages=[make_stage(weighted_df), classifier, PriorCorrection()]).fit(
        weighted_df
    )
    assert collect_probabilities(model.transform(weighted_df)) == pytest.approx(1 / 11)


def test_input_weights_count_in_calibration_and_threshold_tuning(weighted_df):
    def fit_pipeline(**params):
        stages = [
            ClassWeighter(multiply=True),
            RecordingClassifier(weightCol="weight"),
            Calibrator(method="isotonic", **params),
            ThresholdTuner(miss_cost=2, **params),
        ]
        row = Pipeline(stages=stages).fit(weighted_df).transform(weighted_df.drop("weight")).first()
        return row.probability[1], row.prediction

    assert fit_pipeline() == pytest.approx((1 / 11, 0))
    assert fit_pipeline(weight_col=None) == pytest.approx((1 / 2, 1))


@pytest.mark.portable
@pytest.mark.parametrize(
    ("params", "stage_class"),
    [({"threshold": 0.2}, PriorCorrection), ({"thresholds": [0.8, 0.2]}, Calibrator)],
)
def test_the_classifiers_threshold_and_columns_are_used(fraud_df, assembler, params, stage_class):
    classifier = LogisticRegression(maxIter=3, probabilityCol="p", predictionCol="alert", **params)
    stages = [make_indexer(), RandomUnderSampler(), assembler, classifier, stage_class()]

    rows = Pipeline(stages=stages).fit(fraud_df).transform(fraud_df).collect()

    assert np.mean([row.p[1] for row in rows]) == pytest.approx(0.1, abs=0.05)
    assert any(0.2 < row.p[1] < 0.5 for row in rows)
    assert [row.alert for row in rows] == [row.p[1] > 0.2 for row in rows]


def test_thresholds_follow_the_rule_of_mllib(spark):
    priors = {"original_shares": {0: 1, 1: 1}, "training_shares": {0: 1, 1: 1}}
    schema = "probability array<double>, prediction double"
    df = spark.createDataFrame([([0.6, 0.4, 0.0], 0.0), ([0.8, 0.1, 0.1], 0.0)], schema)
    scored = PriorCorrection(thresholds=[0.7, 0.3, 0], **priors).fit(df).transform(df)
    assert [row.prediction for row in scored.collect()] == [1, 2]
    scalar_df = df.selectExpr("probability[1] AS probability", "prediction")
    scored = PriorCorrection(thresholds=[0.7, 0.3], **priors).fit(scalar_df).transform(scalar_df)
    assert [row.prediction for row in scored.collect()] == [1, 0]


@pytest.mark.portable
def test_a_tuned_and_reloaded_pipeline_scores_rows_with_null_labels(fraud_df, tmp_path):
    sampler = RandomUnderSampler(label_col="kind", id_col="id")
    stages = [
        sampler,
        StringIndexer(inputCols=["kind", "country"], outputCols=["label", "country_index"]),
        VectorAssembler(inputCols=["x", "country_index"], outputCol="features"),
        LogisticRegression(maxIter=2, threshold=0.2),
        PriorCorrection(),
    ]
    tuned = CrossValidator(
        estimator=Pipeline(stages=stages),
        estimatorParamMaps=ParamGridBuilder().addGrid(sampler.sampling_strategy, [1.0]).build(),
        evaluator=ImbalanceEvaluator(),
        numFolds=2,
        foldCol="fold",
    ).fit(fraud_df.selectExpr("*", "int(id div 2 % 2) AS fold"))
    tuned.bestModel.save(str(tmp_path / "model"))

    null_label_df = fraud_df.withColumn("kind", F.expr("if(id % 3 = 0, NULL, kind)"))
    scored = ml.PipelineModel.load(str(tmp_path / "model")).transform(null_label_df)

    assert 0.2 < tuned.avgMetrics[0] < 0.8  # With the classes exchanged, it is above 0.9.
    expected = collect_probabilities(tuned.transform(fraud_df))
    assert collect_probabilities(scored) == pytest.approx(expected)
    assert [row.prediction for row in sorted(scored.collect())] == list(expected > 0.2)
