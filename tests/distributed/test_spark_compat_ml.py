"""Each test fails if PySpark changes an MLlib internal that `spark_compat` depends on."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from pyspark import ml
from pyspark.ml.classification import (
    DecisionTreeClassifier,
    LogisticRegression,
    RandomForestClassifier,
)
from pyspark.ml.linalg import Vectors
from pyspark.ml.tuning import CrossValidator, CrossValidatorWriter
from pyspark.ml.util import MetaAlgorithmReadWrite
from pyspark.sql.utils import is_remote

from sparkimb import BalancedBaggingClassifier, Pipeline
from sparkimb.distributed.spark_compat.pipelines import list_fitting_pipelines
from sparkimb.distributed.spark_compat.trees import DebugStringParser

pytestmark = pytest.mark.portable


@pytest.fixture
def mllib_spark(spark):
    if is_remote() and spark.version.startswith("3."):
        pytest.skip("Spark Connect has MLlib from Spark 4.0")
    return spark


class PipelineRecorder(ml.Estimator):
    """Records the pipelines that are being fitted, as seen from its own thread and another."""

    def _fit(self, dataset):
        with ThreadPoolExecutor(1) as executor:
            self.seen = [list_fitting_pipelines(), executor.submit(list_fitting_pipelines).result()]
        return ml.PipelineModel([])


def make_training_rows(spark, attribute):
    rows = [(Vectors.dense([value]), float(value == 2)) for value in (0, 1, 2) * 4]
    df = spark.createDataFrame(rows, ["features", "label"]).coalesce(1)
    return df.withMetadata("features", {"ml_attr": {"attrs": attribute, "num_attrs": 1}})


def test_call_stack_shows_the_pipeline_only_while_it_is_fitted(mllib_spark):
    recorder = PipelineRecorder()
    pipeline = ml.Pipeline(stages=[recorder])

    pipeline.fit(mllib_spark.range(1))

    assert recorder.seen == [[pipeline], [pipeline]]
    assert list_fitting_pipelines() == []


def test_tuner_finds_the_estimator_nested_in_an_ensemble(mllib_spark):
    member = LogisticRegression()
    tuner = CrossValidator(estimator=BalancedBaggingClassifier(estimator=member))

    assert member in MetaAlgorithmReadWrite.getAllNestedStages(tuner.getEstimator())


def test_tuner_uses_its_python_writer_only_for_a_python_pipeline(mllib_spark):
    if is_remote():
        pytest.skip("Spark Connect has no JVM writer")

    def get_writer(estimator):
        evaluator = ml.evaluation.BinaryClassificationEvaluator()
        return CrossValidator(
            estimator=estimator, estimatorParamMaps=[{}], evaluator=evaluator
        ).write()

    stages = [LogisticRegression()]
    assert isinstance(get_writer(Pipeline(stages=stages)), CrossValidatorWriter)
    assert isinstance(get_writer(BalancedBaggingClassifier()), CrossValidatorWriter)
    assert not isinstance(get_writer(ml.Pipeline(stages=stages)), CrossValidatorWriter)


def test_debug_string_has_the_threshold_of_a_numeric_split(mllib_spark):
    rows = make_training_rows(mllib_spark, {"numeric": [{"idx": 0}]})

    parsed = DebugStringParser(DecisionTreeClassifier().fit(rows))

    assert parsed.inputs == {(0, None): 0}
    assert parsed.children == [[1, 2], [1, 1], [2, 2]]
    assert parsed.threshold[0] == 1.5
    assert parsed.predictions[1:] == [0, 1]


def test_debug_string_has_every_tree_and_the_categories_of_a_nominal_split(mllib_spark):
    rows = make_training_rows(mllib_spark, {"nominal": [{"idx": 0, "num_vals": 3}]})

    parsed = DebugStringParser(RandomForestClassifier(numTrees=2, bootstrap=False).fit(rows))

    assert parsed.roots == [0, 3]
    assert parsed.inputs == {(0, (0.0, 1.0)): 0}
    assert [list(leaves) for leaves in parsed.leaves] == [[1, 2], [4, 5]]
