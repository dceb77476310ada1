import math

import pytest
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder, TrainValidationSplit
from sklearn import metrics
from threadpoolctl import threadpool_info

from sparkimb import METRICS, SMOTE, ImbalanceEvaluator, Pipeline, SparkimbError
from tests.ml.test_pipeline import ColumnAdder, Spy

LABELS = [0, 0, 0, 0, 1, 1]
SCORES = [0.1, 0.4, 0.6, 0.2, 0.3, 0.9]
WEIGHTS = [1.0, 2.0, 1.0, 0.5, 3.0, 1.0]


@pytest.fixture(scope="module")
def scored(spark):
    return spark.createDataFrame(list(zip(LABELS, SCORES, WEIGHTS, strict=True)), ["y", "p", "w"])


@pytest.mark.parametrize(
    ("params", "sklearn_metric", "predictions"),
    [
        ({}, metrics.average_precision_score, SCORES),
        ({"metric": "brier"}, metrics.brier_score_loss, SCORES),
        ({"metric": "f1", "threshold": 0.25}, metrics.f1_score, [s >= 0.25 for s in SCORES]),
    ],
)
@pytest.mark.portable
def test_scores_match_scikit_learn(scored, params, sklearn_metric, predictions):
    evaluator = ImbalanceEvaluator(label_col="y", score_col="p", weight_col="w", **params)
    assert evaluator.evaluate(scored) == pytest.approx(
        sklearn_metric(LABELS, predictions, sample_weight=WEIGHTS)
    )


@pytest.mark.parametrize(
    ("metric", "condition", "score", "worst"),
    [
        ("precision", "true", "p / 10", 0),
        ("roc_auc", "y = 0", "p", 0),
        ("log_loss", "true", "p * 10", math.inf),
    ],
)
def test_an_undefined_score_becomes_the_metrics_worst_value(
    scored, metric, condition, score, worst
):
    df = scored.where(condition).selectExpr("y AS label", f"{score} AS probability")
    assert ImbalanceEvaluator(metric=metric).evaluate(df) == worst


def test_only_losses_are_better_when_smaller():
    losses = {key for key in METRICS if not ImbalanceEvaluator(metric=key).isLargerBetter()}
    assert losses == {"brier", "log_loss"}


@pytest.mark.parametrize("params", [{"metric": "auc"}, {"group_by": "country"}])
def test_invalid_params_raise(params):
    with pytest.raises(SparkimbError, match=f"{next(iter(params))} must be"):
        ImbalanceEvaluator(**params)


@pytest.mark.parametrize("value", [0, "three", None])
def test_param_grid_values_are_validated(scored, value):
    smote = SMOTE()
    with pytest.raises(SparkimbError, match="k_neighbors must be"):
        Pipeline(stages=[smote]).fit(scored, {smote.k_neighbors: value})


class TrainingRateClassifier(Spy):
    def _fit(self, df):
        return ColumnAdder(probability=f"double({df.groupBy().avg('label').first()[0]})")


@pytest.mark.parametrize("tuner", [CrossValidator, TrainValidationSplit])
def test_parallel_tuners_give_each_grid_point_its_own_score(spark, tuner):
    df = spark.range(200, numPartitions=2).selectExpr(
        "double(id) AS x", "int(id >= 180) AS label", "int(id % 2) AS fold"
    )
    smote, thread_pools = SMOTE(feature_cols=["x"], k_neighbors=2), threadpool_info()
    folds = {"numFolds": 2, "foldCol": "fold"} if tuner is CrossValidator else {"seed": 1}
    grid = ParamGridBuilder().addGrid(smote.sampling_strategy, [1.0, 1 / 3, 2 / 3]).build()
    model = tuner(
        estimator=Pipeline(stages=[smote, TrainingRateClassifier()]),
        estimatorParamMaps=grid,
        evaluator=ImbalanceEvaluator(metric="brier"),
        parallelism=3,
        **folds,
    ).fit(df)
    assert model.bestModel.resample_reports[0].after == {0: 180, 1: 60}
    assert all(pool in threadpool_info() for pool in thread_pools)
    if tuner is CrossValidator:
        expected = [0.9 * p**2 + 0.1 * (1 - p) ** 2 for p in (0.5, 0.25, 0.4)]
        assert model.avgMetrics == pytest.approx(expected)
