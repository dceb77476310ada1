"""What Pipeline infers from the columns that its stages read and write."""

import re

import pytest
from pyspark import ml
from pyspark.ml.classification import GBTClassifier, LogisticRegression
from pyspark.ml.feature import (
    Binarizer,
    Imputer,
    RFormula,
    SQLTransformer,
    StandardScaler,
    StringIndexer,
    VectorAssembler,
)
from pyspark.ml.tuning import TrainValidationSplit

from sparkimb import (
    SMOTE,
    Calibrator,
    ClassWeighter,
    ImbalanceEvaluator,
    Pipeline,
    PriorCorrection,
    RandomOverSampler,
    SamplerChain,
    SparkimbError,
    ThresholdTuner,
    TomekLinks,
)
from sparkimb.ml.lineage import ColumnLineage
from sparkimb.ml.stage_columns import get_stage_columns
from sparkimb.ml.stage_order import validate_stages
from tests.ml.support import RecordingClassifier

pytestmark = [pytest.mark.portable, pytest.mark.usefixtures("spark")]
INPUT_COLS = ["id", "x", "z", "country", "label", "w"]


class OpaqueTransformer(ml.Transformer):
    def _transform(self, df):
        return df.selectExpr("*", "2 * x AS y")


def make_assembler(*input_cols, output_col="features"):
    return VectorAssembler(inputCols=list(input_cols), outputCol=output_col)


def make_sql(expressions):
    return SQLTransformer(statement=f"SELECT *, {expressions} FROM __THIS__")


def make_smote(*feature_cols):
    return SMOTE(feature_cols=list(feature_cols))


@pytest.mark.parametrize(
    ("make_stages", "expected"),
    [
        (lambda: [make_assembler("x", "z"), make_smote("X")], "[SMOTE, VectorAssembler, Logis"),
        (
            lambda: [make_assembler("x"), RandomOverSampler(feature_cols=["x"], shrinkage=1)],
            "[RandomOverSampler, VectorAssembler, ",
        ),
        (
            lambda: [
                make_assembler("x"),
                SamplerChain(steps=["tomek", "smote"], feature_cols=["x"]),
            ],
            "[SamplerChain, VectorAssembler, ",
        ),
        (
            lambda: [make_sql("ln(x) y"), make_smote("x"), make_assembler("x", "y")],
            "[SMOTE, SQLTransformer, VectorAssembler, ",
        ),
        (
            lambda: [OpaqueTransformer(), make_smote("x"), make_assembler("x", "y")],
            "[SMOTE, OpaqueTransformer, VectorAssembler, ",
        ),
        (lambda: [RFormula(formula="label ~ ."), make_smote("x")], "[SMOTE, RFormula, "),
        (
            lambda: [
                make_assembler("x"),
                Imputer(inputCol="z", outputCol="y"),
                make_smote("x", "y"),
            ],
            "[Imputer, SMOTE, VectorAssembler, ",
        ),
        (
            lambda: [make_sql("x + 1 a, x + 2 b"), make_smote("x", "a"), make_assembler("a", "b")],
            "List 'b' in the sampler's feature_cols",
        ),
        (
            lambda: [
                make_assembler("x"),
                StandardScaler(inputCol="features", outputCol="scaled"),
                make_smote("scaled"),
            ],
            "duplicates only. Set feature_cols=['features']",
        ),
    ],
)
def test_a_classifier_may_not_read_stale_copies_of_synthetic_rows(make_stages, expected):
    with pytest.raises(SparkimbError, match=re.escape(expected)):
        validate_stages([*make_stages(), LogisticRegression()], INPUT_COLS)


@pytest.mark.parametrize(
    "make_stages",
    [
        lambda: [make_assembler("x"), RandomOverSampler(feature_cols=["x"])],
        lambda: [make_assembler("x"), TomekLinks(feature_cols=["x"])],
        lambda: [make_assembler("x"), SamplerChain(steps=["ros", "tomek"], feature_cols=["x"])],
        lambda: [make_sql("ln(z) AS y"), make_smote("x"), make_assembler("x", "y")],
        lambda: [make_sql("ln(x) AS y"), make_smote("x", "y"), make_assembler("x", "y")],
        lambda: [make_sql("ln(x) AS unused"), make_smote("x"), make_assembler("x")],
        lambda: [Imputer(inputCol="x", outputCol="x"), make_smote("x"), make_assembler("x")],
        lambda: [Binarizer(inputCol="x", outputCol="label"), make_smote("x"), make_assembler("x")],
        lambda: [
            StringIndexer(inputCols=["z", "country"], outputCols=["z_index", "country_index"]),
            make_smote("x", "z"),
            make_assembler("x", "country_index"),
        ],
    ],
)
def test_columns_that_stay_consistent_are_accepted(make_stages):
    assert validate_stages([*make_stages(), LogisticRegression()], INPUT_COLS) is None


@pytest.mark.parametrize(
    ("make_stages", "expected"),
    [
        (
            lambda: [
                RandomOverSampler(),
                make_sql("rand() < 0.2 AS flag"),
                GBTClassifier(validationIndicatorCol="flag"),
            ],
            "[SQLTransformer, RandomOverSampler, GBTClassifier]",
        ),
        (lambda: [LogisticRegression(), TomekLinks()], "[TomekLinks, LogisticRegression]"),
        (
            lambda: [ClassWeighter(), RandomOverSampler(), LogisticRegression(weightCol="weight")],
            "[RandomOverSampler, ClassWeighter, LogisticRegression]",
        ),
        (lambda: [LogisticRegression(), PriorCorrection(), PriorCorrection()], "a second time"),
        (
            lambda: [ClassWeighter(), LogisticRegression(weightCol="w")],
            "weight_col='w' and multiply=True",
        ),
    ],
)
def test_a_stage_that_would_leak_or_have_no_effect_raises(make_stages, expected):
    with pytest.raises(SparkimbError, match=re.escape(expected)):
        validate_stages(make_stages(), [*INPUT_COLS, "features"])


def test_the_select_list_of_a_sql_transformer_is_parsed():
    statement = """SELECT t.*, id, t.z, -- x AS commented,
        CASE WHEN a = 'b, c' THEN hour(`d e`) END AS hour, cast(X AS double) `y 2`
        FROM __THIS__ t WHERE w > 0"""
    outputs = get_stage_columns(SQLTransformer(statement=statement)).outputs
    assert outputs == {"hour": ["a", "d e"], "y 2": ["x"]}
    assert get_stage_columns(make_sql("(SELECT max(x) FROM __THIS__) AS y")).is_opaque


@pytest.mark.parametrize(
    ("make_stages", "expected"),
    [
        (lambda: [make_sql("1 / z AS weight")], "weight"),
        (lambda: [make_sql("w AS weight"), ClassWeighter(multiply=True)], "weight"),
        (lambda: [make_sql("if(label = 1, 9, 1) AS weight")], None),
        (lambda: [ClassWeighter()], None),
        (lambda: [RandomOverSampler(weight_col="weight"), ClassWeighter(multiply=True)], None),
    ],
)
def test_weights_define_the_population_unless_they_come_from_the_label(make_stages, expected):
    stages = [*make_stages(), LogisticRegression(weightCol="weight")]
    lineage = ColumnLineage(stages, INPUT_COLS)
    assert lineage.get_population_weight_col(len(stages) - 1) == expected


def make_tuner(estimator):
    evaluator = ImbalanceEvaluator(metric="f1")
    return TrainValidationSplit(estimator=estimator, estimatorParamMaps=[{}], evaluator=evaluator)


def nest_in_pyspark(*stages):
    return ml.Pipeline(stages=list(stages))


def nest_in_sparkimb(*stages):
    return Pipeline(stages=list(stages))


@pytest.fixture(scope="module")
def assembled_df(spark):
    rows = spark.range(40, numPartitions=1).selectExpr("id", "id / 40 x", "int(id % 4 = 3) label")
    return make_assembler("x").transform(rows)


@pytest.mark.parametrize(
    "nest_stages",
    [
        lambda first, last: nest_in_pyspark(first, nest_in_pyspark(last)),
        lambda first, last: nest_in_pyspark(
            nest_in_sparkimb(first), nest_in_pyspark(nest_in_pyspark(last))
        ),
        lambda first, last: nest_in_pyspark(first, nest_in_sparkimb(last)),
        lambda first, last: nest_in_pyspark(first, make_tuner(nest_in_pyspark(last))),
        lambda first, last: nest_in_sparkimb(first, make_tuner(last)),
    ],
)
def test_fitting_a_holdout_stage_on_training_rows_raises_at_any_depth(assembled_df, nest_stages):
    for stage in Calibrator(), ThresholdTuner():
        with pytest.raises(SparkimbError, match="rows that trained an earlier estimator"):
            nest_stages(RecordingClassifier(slope=1), stage).fit(assembled_df)


def test_a_pyspark_pipeline_may_contain_one_that_holds_rows_out(assembled_df):
    classifier = RecordingClassifier(slope=1)
    scaler = StandardScaler(inputCol="features", outputCol="scaled")
    nest_in_pyspark(scaler, nest_in_sparkimb(classifier, ThresholdTuner())).fit(assembled_df)
    assert len(classifier.fits[0]) == 32
