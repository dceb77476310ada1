import numpy as np
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql.utils import is_remote
from sklearn.metrics import log_loss

from sparkimb import SMOTE, Pipeline, PriorCorrection
from tests.ml.support import collect_probabilities


@pytest.fixture
def classifier_class(spark):
    if is_remote():
        pytest.skip("xgboost.spark needs a SparkContext")
    return pytest.importorskip("xgboost.spark").SparkXGBClassifier


@pytest.fixture(scope="module")
def noise_df(spark):
    """One row in 25 is positive. The features are noise."""
    generator = np.random.default_rng(0)
    rows = [
        (i, Vectors.dense(generator.normal(size=2)), Vectors.dense(1), int(i % 25 == 0), i >= 300)
        for i in range(400)
    ]
    columns = ["id", "features", "constant", "label", "flag"]
    return spark.createDataFrame(rows, columns).coalesce(1).localCheckpoint()


def test_xgboost_validation_rows_are_not_resampled(noise_df, classifier_class):
    classifier = classifier_class(n_estimators=3, validation_indicator_col="flag")

    model = Pipeline(stages=[SMOTE(), classifier]).fit(noise_df)

    assert model.resample_reports[0].after == {0: 288, 1: 288}
    probabilities = collect_probabilities(model.transform(noise_df.where("flag")))
    expected = log_loss(np.arange(300, 400) % 25 == 0, probabilities)
    history = model.stages[0].training_summary.validation_objective_history
    assert history["logloss"][-1] == pytest.approx(expected, rel=1e-5)


def test_scale_pos_weight_is_corrected(noise_df, classifier_class):
    classifier = classifier_class(
        features_col="constant", scale_pos_weight=18, n_estimators=8, learning_rate=1
    )

    model = Pipeline(stages=[classifier, PriorCorrection()]).fit(noise_df)

    uncorrected = collect_probabilities(model.stages[0].transform(noise_df))
    assert uncorrected == pytest.approx(18 / (18 + 24), rel=1e-3)
    assert collect_probabilities(model.transform(noise_df)) == pytest.approx(0.04, rel=1e-3)
