from collections import Counter
from typing import ClassVar

import pytest
from pyspark import ml
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import QuantileDiscretizer, SQLTransformer, StringIndexer, VectorAssembler
from pyspark.ml.param.shared import HasLabelCol, HasPredictionCol, HasWeightCol
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder
from pyspark.sql import functions as F

from sparkimb import (
    SMOTE,
    Calibrator,
    ClassWeighter,
    ImbalanceEvaluator,
    Pipeline,
    RandomOverSampler,
    RandomUnderSampler,
    SparkimbError,
    ThresholdTuner,
)
from sparkimb.ml.stages import FitOnlyStage, HoldoutStage, PriorShiftStage


class ColumnAdder(ml.Transformer):
    def __init__(self, **columns):
        super().__init__()
        self.columns = columns

    def _transform(self, df):
        added = {name: F.expr(sql) for name, sql in self.columns.items()}
        return df.withColumns(added) if added else df


class Spy(ml.Estimator):
    """Records the rows of each fit. Copies share the record."""

    def __init__(self):
        super().__init__()
        self.fits = []

    def _fit(self, df):
        self.fits.append(df.collect())
        return ColumnAdder()


class SpyClassifier(Spy, HasLabelCol, HasPredictionCol, HasWeightCol):
    def _fit(self, df):
        super()._fit(df)
        return ColumnAdder(prediction="double(x > 60)", fit_number=str(len(self.fits) - 1))


class HoldoutSpy(HoldoutStage, Spy):
    pass


class PriorShiftSpy(PriorShiftStage, Spy):
    def fit_shift(self, original_totals, training_totals):
        self.fits.append((original_totals, training_totals))
        return ColumnAdder()


class FraudWeighter(FitOnlyStage, ml.Estimator):
    def _fit(self, df):
        return ColumnAdder(weight="if(kind = 'fraud', 3, 1)")


class SpyEvaluator(ImbalanceEvaluator):
    scored: ClassVar[list] = []

    def _evaluate(self, df):
        self.scored.append(df.collect())
        return super()._evaluate(df)


@pytest.fixture(scope="module")
def labeled_df(spark):
    """80 rows of class 0, 'ok', and 20 of class 1, 'fraud'. A customer has two rows."""
    return spark.range(100, numPartitions=2).selectExpr(
        "id",
        "id div 2 AS customer",
        "double(id * 37 % 50 + if(id >= 80, 30, 0)) AS x",
        "int(id >= 80) AS label",
        "if(id >= 80, 'fraud', 'ok') AS kind",
    )


def make_smote_with_provenance(**params):
    return SMOTE(feature_cols=["x"], id_col="id", provenance_col="origin", **params)


def get_origin_ids(rows):
    """Return the ids of `rows`, and of the rows from which synthetic rows were interpolated."""
    ids = {i for row in rows for i in (row.id, row.origin.source_id, row.origin.neighbor_id)}
    return ids - {None}


def test_fit_returns_a_pyspark_model_that_scores_exactly_the_input_rows(labeled_df, tmp_path):
    labeled_df = labeled_df.drop("label")
    preprocessing = ml.Pipeline(
        stages=[
            make_smote_with_provenance(label_col="kind", sampling_strategy=0.5, scratch=tmp_path),
            StringIndexer(inputCol="kind", outputCol="label", handleInvalid="skip"),
        ]
    )
    assembler = VectorAssembler(inputCols=["x"], outputCol="features")
    spy, classifier = Spy(), LogisticRegression(maxIter=2, weightCol="weight")
    inner = Pipeline(stages=[preprocessing, FraudWeighter(), assembler])
    model = Pipeline(stages=[inner, classifier, spy]).fit(labeled_df)

    assert Counter(row.kind for row in spy.fits[0]) == {"ok": 80, "fraud": 40}
    assert [report.after for report in model.resample_reports] == [{"ok": 80, "fraud": 40}]
    assert list(tmp_path.iterdir()) == []
    assert type(model) is ml.PipelineModel
    expected_classes = [
        "StringIndexerModel",
        "VectorAssembler",
        "LogisticRegressionModel",
        "ColumnAdder",
    ]
    assert [type(stage).__name__ for stage in model.stages] == expected_classes
    null_label_df = labeled_df.withColumn("kind", F.expr("if(id < 7, NULL, kind)"))
    for input_df in (labeled_df, labeled_df.drop("kind"), null_label_df):
        scored = model.transform(input_df)
        assert sorted(row.id for row in scored.collect()) == list(range(100))
        assert not {"origin", "weight"} & set(scored.columns)
    with pytest.raises(SparkimbError, match="'label' is null or NaN in 7 rows"):
        ImbalanceEvaluator(metric="f1").evaluate(model.transform(null_label_df))


@pytest.mark.portable
def test_no_validation_row_reaches_training_in_a_cross_validator(labeled_df):
    smote, classifier, evaluator = (
        make_smote_with_provenance(),
        SpyClassifier(),
        SpyEvaluator(metric="f1"),
    )
    CrossValidator(
        estimator=Pipeline(stages=[smote, classifier]),
        estimatorParamMaps=ParamGridBuilder().addGrid(smote.sampling_strategy, [0.5, 1.0]).build(),
        evaluator=evaluator,
        numFolds=2,
        foldCol="fold",
    ).fit(labeled_df.withColumn("fold", F.expr("int(id % 2)")))

    synthetic_counts = []
    for validation in evaluator.scored:
        training = classifier.fits[validation[0].fit_number]
        assert sorted([*get_origin_ids(training), *(row.id for row in validation)]) == list(
            range(100)
        )
        synthetic_counts.append(sum(row.origin.is_new for row in training))
    assert synthetic_counts == [10, 30, 10, 30]


def test_holdout_stages_share_rows_that_are_excluded_from_training(labeled_df, tmp_path):
    indexer = StringIndexer(inputCol="kind", outputCol="target", stringOrderType="alphabetDesc")
    classifier = SpyClassifier()._set(labelCol="target")
    first, second, shift = (
        HoldoutSpy(holdout=0.3),
        HoldoutSpy(group_col="customer"),
        PriorShiftSpy(),
    )
    stages = [
        indexer,
        make_smote_with_provenance(label_col="target"),
        classifier,
        shift,
        first,
        second,
    ]
    Pipeline(stages=stages, scratch=tmp_path).fit(labeled_df.drop("label"))

    (training,), (held_out,) = classifier.fits, first.fits
    assert sorted(second.fits[0]) == sorted(held_out)
    assert Counter(row.target for row in held_out) == {0: 24, 1: 6}
    assert all(row.prediction == (row.x > 60) for row in held_out)
    assert sorted([*get_origin_ids(training), *(row.id for row in held_out)]) == list(range(100))
    assert not {row.customer for row in training} & {row.customer for row in held_out}
    assert shift.fits == [({0: 56, 1: 14}, {0: 56, 1: 56})]
    assert list(tmp_path.iterdir()) == []
    assert not second.isSet("holdout")


@pytest.mark.parametrize(
    ("make_label_stage", "expected_count"),
    [
        (lambda: SQLTransformer(statement="SELECT id, x, int(id > 89) label FROM __THIS__"), 2),
        (lambda: QuantileDiscretizer(inputCol="x", outputCol="label"), 10),
    ],
)
def test_an_earlier_stage_may_compute_the_label_of_the_held_out_rows(
    labeled_df, make_label_stage, expected_count
):
    classifier, holdout_spy = SpyClassifier(), HoldoutSpy()
    source = labeled_df.selectExpr("id", "double(id) AS x")
    model = Pipeline(stages=[make_label_stage(), classifier, holdout_spy]).fit(source)
    assert sorted(row.id for row in classifier.fits[0] + holdout_spy.fits[0]) == list(range(100))
    assert min(Counter(row.label for row in holdout_spy.fits[0]).values()) == expected_count
    assert len(model.stages) == 3


def test_prior_shift_includes_all_samplers_and_weights_by_classifier_label(labeled_df):
    shift = PriorShiftSpy()
    stages = [
        RandomUnderSampler(label_col="kind", sampling_strategy={"ok": 30}),
        RandomOverSampler(label_col="kind", sampling_strategy={"fraud": 40}),
        # Resampling has made 'fraud' the most frequent class, but it is still the label 1.
        StringIndexer(inputCol="kind", outputCol="label"),
        FraudWeighter(),
        SpyClassifier()._set(weightCol="weight"),
        shift,
    ]
    Pipeline(stages=stages).fit(labeled_df.drop("label"))
    assert shift.fits == [({0: 80, 1: 20}, {0: 30, 1: 120})]


def test_scratch_is_freed_when_a_later_stage_fails(labeled_df, tmp_path):
    stages = [RandomUnderSampler(scratch=tmp_path), SMOTE(feature_cols=["absent"])]
    with pytest.raises(SparkimbError, match="absent"):
        Pipeline(stages=stages).fit(labeled_df)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("later_stages", [[], [Spy()]])
def test_a_sampler_in_a_pyspark_pipeline_raises(labeled_df, later_stages):
    with pytest.raises(SparkimbError, match=r"sparkimb\.Pipeline"):
        ml.Pipeline(stages=[SMOTE(), *later_stages]).fit(labeled_df)


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ([SMOTE], "A stage is an instance"),
        ([SMOTE(), CrossValidator(estimator=Spy())], "would validate on resampled rows"),
        ([SMOTE(), PriorShiftSpy(), SpyClassifier()], "after a classifier"),
        ([SpyClassifier(), HoldoutSpy(), PriorShiftSpy()], "before that stage"),
        ([SpyClassifier(), ThresholdTuner(), Calibrator()], "would overwrite"),
        ([ClassWeighter(), SpyClassifier()], "Set weightCol='weight'"),
        ([HoldoutSpy(group_col="a"), HoldoutSpy(group_col="b")], "differ in group_col"),
        ([SpyClassifier(), HoldoutSpy(label_col="absent")], "no column 'absent'"),
    ],
)
def test_an_invalid_pipeline_raises_before_any_stage_is_fitted(labeled_df, stages, message):
    with pytest.raises(SparkimbError, match=message):
        Pipeline(stages=stages).fit(labeled_df)
    assert not any(stage.fits for stage in stages if isinstance(stage, Spy))


def test_the_training_summary_can_be_read_after_the_fit(spark):
    df = spark.range(40).selectExpr("double(id) AS x", "double(id < 10) AS label")
    assembler = VectorAssembler(inputCols=["x"], outputCol="features")
    stages = [RandomUnderSampler(), assembler, LogisticRegression(maxIter=1)]

    model = Pipeline(stages=stages).fit(df)

    assert model.stages[-1].summary.predictions.count() == 20
