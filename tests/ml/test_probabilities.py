import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline as PySparkPipeline
from pyspark.ml import PipelineModel
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F
from scipy.special import expit, logit, softmax
from sklearn.calibration import _SigmoidCalibration
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import fbeta_score

import sparkimb
from benchmarks import workloads
from sparkimb import Calibrator, PriorCorrection, SparkimbError, ThresholdTuner, evaluate
from sparkimb.ml.calibration_curves import MAX_ISOTONIC_BLOCKS

UNDERSAMPLED_PRIORS = {"original_shares": {0: 1000, 1: 100}, "training_shares": {0: 100, 1: 100}}
SCORE_GRID = np.linspace(0.001, 0.999, 211)


def collect_column(df, name):
    return np.array([row[0] for row in df.select(name).collect()])


def make_score_dataframe(spark, score, **columns):
    return spark.createDataFrame(pd.DataFrame({"probability": score, **columns}))


def make_vector_dataframe(spark, vectors, labels):
    rows = zip(map(Vectors.dense, vectors), map(float, labels), strict=True)
    return spark.createDataFrame(rows, ["probability", "label"])


@pytest.fixture(scope="module")
def overconfident_scores(spark):
    """Overconfident scores with ties, and weights with zeros."""
    rng = np.random.default_rng(0)
    log_odds = rng.normal(-1, 2, 600).round(2)
    label, weight = (
        (rng.random(600) < expit(log_odds / 2 - 1)).astype(int),
        rng.integers(0, 5, 600) / 2,
    )
    score = expit(log_odds)
    return score, label, weight, make_score_dataframe(spark, score, label=label, weight=weight)


@pytest.fixture(scope="module")
def multiclass_scores(spark):
    rng = np.random.default_rng(1)
    label = rng.choice(3, 300, p=[0.7, 0.2, 0.1])
    vectors = softmax(rng.normal(size=(300, 3)) + np.eye(3)[label], axis=1)
    return vectors, label, make_vector_dataframe(spark, vectors, label)


def test_prior_correction_reverses_tenfold_undersampling(spark):
    df = make_score_dataframe(spark, [0.5, 0.0, 1.0, 0.95], prediction=[1.0, 0.0, 1.0, 1.0])
    scored = PriorCorrection(**UNDERSAMPLED_PRIORS).fit(df).transform(df)
    assert scored.dtypes == df.dtypes
    assert collect_column(scored, "probability") == pytest.approx([1 / 11, 0, 1, 19 / 29])
    assert collect_column(scored, "prediction").tolist() == [0, 0, 1, 1]


def test_a_scalar_score_refers_to_the_positive_label(spark):
    df = make_score_dataframe(spark, [0.5], prediction=["fraud"])
    stage = PriorCorrection(positive_label="fraud")
    model = stage.fit_shift({"ok": 1000, "fraud": 100}, {"fraud": 100, "ok": 100})
    assert model.transform(df).collect() == [(pytest.approx(1 / 11), "ok")]


@pytest.mark.portable
def test_multiclass_correction_updates_the_derived_columns(spark):
    vector = Vectors.dense(0.2, 0.3, 0.5)
    df = spark.createDataFrame(
        [(vector, vector, 2.0)], ["rawPrediction", "probability", "prediction"]
    )
    model = PriorCorrection().fit_shift({0.0: 70, 1.0: 20, 2.0: 10}, {0.0: 9, 1.0: 9, 2.0: 9})
    raw, probability, prediction = model.transform(df).first()
    assert probability.toArray() == pytest.approx([14 / 25, 6 / 25, 5 / 25])
    assert (raw, prediction) == (probability, 0)


@pytest.mark.parametrize("max_broadcast_bytes", [64 << 20, 1], ids=["on the driver", "in Spark"])
@pytest.mark.parametrize("method", ["platt", "isotonic"])
def test_calibration_agrees_with_scikit_learn(
    spark, overconfident_scores, method, max_broadcast_bytes
):
    score, label, weight, df = overconfident_scores
    stage = Calibrator(method=method, weight_col="weight", max_broadcast_bytes=max_broadcast_bytes)
    actual = collect_column(
        stage.fit(df).transform(make_score_dataframe(spark, SCORE_GRID)), "probability"
    )
    if method == "platt":
        expected = _SigmoidCalibration().fit(logit(score), label, weight).predict(logit(SCORE_GRID))
    else:
        expected = (
            IsotonicRegression(out_of_bounds="clip").fit(score, label, weight).predict(SCORE_GRID)
        )
    assert actual == pytest.approx(expected, abs=1e-5 if method == "platt" else 1e-12)


@pytest.mark.parametrize(("scale", "params"), [(1, {"log_odds": False}), (-20, {})])
def test_platt_fits_margins_without_a_logit_transform(spark, overconfident_scores, scale, params):
    score, label = overconfident_scores[0] * scale, overconfident_scores[1]
    df = make_score_dataframe(spark, score, label=label)
    scored = Calibrator(output_col="calibrated", **params).fit(df).transform(df)
    expected = _SigmoidCalibration().fit(score, label).predict(score)
    assert collect_column(scored, "calibrated") == pytest.approx(expected, abs=1e-5)
    assert np.array_equal(collect_column(scored, "probability"), score)


@pytest.mark.parametrize("method", ["platt", "isotonic"])
def test_a_constant_score_is_calibrated_to_the_base_rate(spark, method):
    df = make_score_dataframe(spark, np.zeros(200), label=np.arange(200) < 50)
    actual = collect_column(Calibrator(method=method).fit(df).transform(df), "probability")
    assert actual == pytest.approx(0.25, abs=0.005)


def test_exact_zeros_do_not_flatten_platts_curve(spark):
    rates = np.array([0.01, 0.02, 0.1, 0.5])
    score, label = np.tile([0, 0.02, 0.1, 0.5], 2), np.repeat([1, 0], 4)
    df = make_score_dataframe(spark, score, label=label, weight=np.r_[rates, 1 - rates] * 1e4)
    actual = collect_column(Calibrator(weight_col="weight").fit(df).transform(df), "probability")
    assert actual[:4] == pytest.approx(rates, rel=0.05)


@pytest.mark.portable
def test_multiclass_calibration_is_one_vs_rest_and_normalized(multiclass_scores):
    vectors, label, df = multiclass_scores
    one_vs_rest = [IsotonicRegression().fit_transform(vectors[:, k], label == k) for k in range(3)]
    actual = collect_column(Calibrator(method="isotonic").fit(df).transform(df), "probability")
    assert actual == pytest.approx((one_vs_rest / np.sum(one_vs_rest, axis=0)).T, abs=1e-12)


def test_an_isotonic_curve_has_bounded_size_and_error(spark):
    rate = np.tile(np.linspace(0.0001, 0.9999, 3000), 2)
    label = np.repeat([1, 0], 3000)
    df = make_score_dataframe(spark, rate**2, label=label, weight=np.where(label, rate, 1 - rate))
    model = Calibrator(method="isotonic", weight_col="weight").fit(df)
    assert len(model.curves[1].scores) <= 2 * MAX_ISOTONIC_BLOCKS
    assert collect_column(model.transform(df), "probability") == pytest.approx(rate, abs=0.0016)


def test_the_threshold_matches_exhaustive_search(overconfident_scores):
    score, label, weight, df = overconfident_scores
    thresholds = np.unique(score[(label == 1) & (weight > 0)])
    f2 = [
        fbeta_score(label, score >= threshold, beta=2, sample_weight=weight)
        for threshold in thresholds
    ]
    model = ThresholdTuner(metric="f2", weight_col="weight").fit(df)
    assert model.threshold == thresholds[np.argmax(f2)]
    predicted = collect_column(model.transform(df.drop("label")), "prediction")
    assert np.array_equal(predicted, score >= model.threshold)


@pytest.mark.parametrize(
    ("objective", "positive_count"),
    [({"miss_cost": 10}, 4), ({"false_alarm_cost": 10}, 1), ({"min_precision": 0.6}, 1)],
)
def test_cost_and_precision_objectives_support_string_labels(spark, objective, positive_count):
    df = make_score_dataframe(
        spark, [0.9, 0.8, 0.7, 0.6, 0.5], label=["bad", "ok", "ok", "bad", "ok"]
    )
    scored = ThresholdTuner(positive_label="bad", **objective).fit(df).transform(df)
    assert collect_column(scored, "prediction").tolist() == ["bad"] * positive_count + ["ok"] * (
        5 - positive_count
    )


def test_below_the_threshold_the_most_probable_other_class_is_predicted(multiclass_scores):
    vectors, _, df = multiclass_scores
    model = ThresholdTuner(positive_label=2, metric="precision").fit(df)
    expected = np.where(vectors[:, 2] >= model.threshold, 2, vectors[:, :2].argmax(1))
    assert np.array_equal(collect_column(model.transform(df), "prediction"), expected)
    with pytest.raises(SparkimbError, match="Set positive_label"):
        ThresholdTuner().fit(df)


@pytest.mark.portable
def test_saved_stages_handle_special_column_names_and_missing_scores(
    spark, overconfident_scores, tmp_path
):
    name = "p.`1` x"
    df = overconfident_scores[3].select(
        "label", array_to_vector(F.expr("array(1 - probability, probability)")).alias(name)
    )
    stages = [
        PriorCorrection(score_col=name, **UNDERSAMPLED_PRIORS),
        Calibrator(score_col=name),
        Calibrator(score_col=name, method="isotonic"),
        ThresholdTuner(score_col=name, metric="f2"),
    ]
    model = PySparkPipeline(stages=stages).fit(df)
    model.save(str(tmp_path / "model"))
    vectors = [Vectors.dense(0.01, 0.99), Vectors.sparse(2, {0: 1}), None, Vectors.dense(0, np.nan)]
    new_df = spark.createDataFrame(enumerate(vectors), ["score", name])
    scored = PipelineModel.load(str(tmp_path / "model")).transform(new_df)
    assert scored.columns == ["score", name, "prediction"]
    rows = scored.collect()
    assert rows == model.transform(new_df).collect()
    assert [(row[0], row[2]) for row in rows] == [(0, 1), (1, 0), (2, None), (3, None)]
    # A filter inlines the SQL of every stage, which must not grow exponentially.
    assert scored.where("prediction = 1").collect() == rows[:1]


def test_tuning_on_training_rows_in_a_pyspark_pipeline_raises(spark):
    df = make_vector_dataframe(spark, [[0.0], [1.0], [0.4], [0.3]], [0, 1, 0, 1]).toDF(
        "features", "label"
    )
    for stage in Calibrator(), ThresholdTuner():
        with pytest.raises(SparkimbError, match=r"sparkimb\.Pipeline"):
            PySparkPipeline(stages=[LogisticRegression(maxIter=1), stage]).fit(df)


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        (PriorCorrection(), "set both original_shares and training_shares"),
        (
            PriorCorrection(**UNDERSAMPLED_PRIORS | {"training_shares": {0: 1, 2: 1}}),
            "each class in both",
        ),
        (Calibrator(), "no row of class 1"),
        (ThresholdTuner(), "no row of class 1"),
        (ThresholdTuner(metric="f1", miss_cost=2), "one goal"),
        (Calibrator(score_col="margin"), "no column 'margin'"),
    ],
)
def test_invalid_input_raises(spark, stage, message):
    with pytest.raises(SparkimbError, match=message):
        stage.fit(make_score_dataframe(spark, [0.2, 0.7], label=[0, 0]))


def test_prior_correction_of_a_margin_raises(spark):
    df = make_score_dataframe(spark, [-2.0])
    with pytest.raises(Exception, match="outside 0 to 1"):
        PriorCorrection(**UNDERSAMPLED_PRIORS).fit(df).transform(df).collect()


@pytest.mark.parametrize(
    "score_stages",
    [[PriorCorrection()], [PriorCorrection(), Calibrator(), ThresholdTuner(metric="f2")]],
    ids=["corrected", "also calibrated and thresholded"],
)
def test_the_mean_probability_of_late_flights_is_restored(flights, score_stages):
    train, test, rate = flights
    assembler = VectorAssembler(inputCols=train.columns[:-1], outputCol="features")
    stages = [
        sparkimb.RandomUnderSampler(),
        assembler,
        LogisticRegression(maxIter=15),
        *score_stages,
    ]
    model = sparkimb.Pipeline(stages=stages).fit(train)
    uncorrected = PipelineModel(model.stages[:2]).transform(test)
    assert collect_column(uncorrected, "probability")[:, 1].mean() > 1.5 * rate
    scored = model.transform(test)
    assert collect_column(scored, "probability")[:, 1].mean() == pytest.approx(rate, rel=0.1)
    assert evaluate(scored)["brier"] < evaluate(uncorrected)["brier"]


@pytest.fixture(scope="module")
def flights(spark):
    x, y = workloads.sample_rows(workloads.load_flights(), 30_000)
    frame = pd.DataFrame(x, columns=workloads.FLIGHT_FEATURES).assign(label=y)
    splits = (spark.createDataFrame(frame[start::2]).localCheckpoint() for start in (0, 1))
    return *splits, y[1::2].mean()
