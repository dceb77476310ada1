"""Pipelines, calibration, thresholds and `compare`, against scikit-learn and imbalanced-learn."""

from typing import Any

import numpy as np
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import VectorAssembler
from scipy.special import logit
from sklearn import linear_model, metrics, model_selection
from sklearn.calibration import _SigmoidCalibration
from sklearn.isotonic import IsotonicRegression

import sparkimb
from benchmarks.baselines import get_feature_columns
from benchmarks.case import Baseline, Case, Check, CheckResult, Workload, WorkloadResult
from benchmarks.context import BenchmarkContext, collect_pandas

_MAX_ITERATIONS = 20


def _load_arrays(context: BenchmarkContext, table: str) -> tuple[np.ndarray, np.ndarray]:
    df = context.read_pandas(table)
    return df[get_feature_columns(df)].to_numpy(), df["label"].to_numpy()


def _make_logistic_regression(**params: Any) -> Any:
    return linear_model.LogisticRegression(C=1e12, max_iter=_MAX_ITERATIONS, **params)


def _make_tolerance_check(quantity: str, compute_difference: Any, tolerance: float) -> Check:
    """Return a check that `compute_difference(x, y, result, baseline_result) <= tolerance`."""

    def check(
        context: BenchmarkContext, table: str, result: WorkloadResult, baseline_result: Any
    ) -> CheckResult | None:
        if baseline_result is None:
            return None
        difference = float(
            compute_difference(*_load_arrays(context, table), result, baseline_result)
        )
        return CheckResult(
            difference <= tolerance, f"{quantity} within {difference:.1g} of the baseline's"
        )

    return check


def _fit_pipeline(context: BenchmarkContext, table: str, **params: Any) -> WorkloadResult:
    df = context.read(table)
    stages = [
        sparkimb.SMOTE(feature_cols=get_feature_columns(df), **params),
        VectorAssembler(inputCols=get_feature_columns(df), outputCol="features"),
        LogisticRegression(maxIter=_MAX_ITERATIONS),
    ]
    return WorkloadResult(sparkimb.Pipeline(stages=stages).fit(df).stages[-1])


def _fit_baseline_pipeline(context: BenchmarkContext, table: str) -> Any:
    return make_pipeline(SMOTE(random_state=0), _make_logistic_regression()).fit(
        *_load_arrays(context, table)
    )


def _compute_accuracy_difference(
    x: np.ndarray, y: np.ndarray, result: WorkloadResult, baseline_result: Any
) -> float:
    """Compare balanced accuracy: without synthetic rows, a model rarely predicts the minority."""
    predictions = x @ result.value.coefficients.toArray() + result.value.intercept > 0
    actual, expected = (
        metrics.balanced_accuracy_score(y, predicted)
        for predicted in (predictions, baseline_result.predict(x))
    )
    return abs(actual - expected)


def _make_tuning_workload(name: str, estimator_class: type, **fixed_params: Any) -> Workload:
    """Return a workload that fits `estimator_class` and then scores every row."""

    def run(context: BenchmarkContext, table: str, **_: Any) -> WorkloadResult:
        df = context.read(table)
        model = estimator_class(score_col="x0", **fixed_params).fit(df)
        return WorkloadResult(data=model.transform(df))

    return Workload(name, run)


def _calibrate_platt(context: BenchmarkContext, table: str) -> np.ndarray:
    """Use the calibrator inside CalibratedClassifierCV, which itself requires a classifier."""
    x, y = _load_arrays(context, table)
    log_odds = logit(x[:, 0])
    return _SigmoidCalibration().fit(log_odds, y).predict(log_odds)


def _calibrate_isotonic(context: BenchmarkContext, table: str) -> np.ndarray:
    return IsotonicRegression().fit_transform(*_load_arrays(context, table))


def _compute_probability_difference(
    x: np.ndarray, y: np.ndarray, result: WorkloadResult, baseline_result: np.ndarray
) -> float:
    """Return the difference relative to the mean. Both curves increase, so sorting aligns rows."""
    actual = np.sort(collect_pandas(result.data.select("x0"))["x0"])
    return np.abs(actual - np.sort(baseline_result)).mean() / baseline_result.mean()


def _predict_at_best_threshold(context: BenchmarkContext, table: str) -> np.ndarray:
    x, y = _load_arrays(context, table)
    precision, recall, thresholds = metrics.precision_recall_curve(y, x[:, 0])
    return x[:, 0] >= thresholds[np.argmax(precision * recall / (precision + recall + 1e-300))]


def _compute_f1_difference(
    x: np.ndarray, y: np.ndarray, result: WorkloadResult, baseline_result: np.ndarray
) -> float:
    actual = collect_pandas(result.data)
    return abs(
        metrics.f1_score(actual["label"], actual["prediction"])
        - metrics.f1_score(y, baseline_result)
    )


def _run_comparer(context: BenchmarkContext, table: str, **params: Any) -> WorkloadResult:
    df = context.read(table)
    comparer = sparkimb.Comparer(feature_cols=get_feature_columns(df), metric="roc_auc", **params)
    return WorkloadResult(comparer.run(df, LogisticRegression(maxIter=_MAX_ITERATIONS)))


def _cross_validate(context: BenchmarkContext, table: str) -> dict[str, float]:
    candidates = {
        "nothing": _make_logistic_regression(),
        "class_weights": _make_logistic_regression(class_weight="balanced"),
        "random_under_sampler": make_pipeline(
            RandomUnderSampler(random_state=0), _make_logistic_regression()
        ),
        "smote": make_pipeline(SMOTE(random_state=0), _make_logistic_regression()),
    }
    x, y = _load_arrays(context, table)
    return {
        name: model_selection.cross_val_score(candidate, x, y, scoring="roc_auc").mean()
        for name, candidate in candidates.items()
    }


def _compute_max_auc_difference(
    x: np.ndarray, y: np.ndarray, result: WorkloadResult, baseline_result: dict[str, float]
) -> float:
    return max(abs(result.value[name].mean - score) for name, score in baseline_result.items())


_PIPELINE_BASELINE = Baseline("imbalanced-learn Pipeline", _fit_baseline_pipeline)
# The tolerances allow for different folds and random samples.
CASES = [
    *(
        Case(
            Workload("pipeline", _fit_pipeline),
            table,
            _PIPELINE_BASELINE,
            checks=[_make_tolerance_check("balanced accuracy", _compute_accuracy_difference, 0.03)],
        )
        for table in ("small", "m200k")
    ),
    Case(
        _make_tuning_workload("platt", sparkimb.Calibrator, method="platt"),
        "scores1m",
        Baseline("scikit-learn's sigmoid", _calibrate_platt),
        checks=[_make_tolerance_check("probabilities", _compute_probability_difference, 0.001)],
    ),
    Case(
        _make_tuning_workload("isotonic", sparkimb.Calibrator, method="isotonic"),
        "scores1m",
        Baseline("scikit-learn IsotonicRegression", _calibrate_isotonic),
        checks=[_make_tolerance_check("probabilities", _compute_probability_difference, 1e-6)],
    ),
    Case(
        _make_tuning_workload("threshold", sparkimb.ThresholdTuner),
        "scores1m",
        Baseline("scikit-learn precision_recall_curve", _predict_at_best_threshold),
        checks=[_make_tolerance_check("F1", _compute_f1_difference, 1e-9)],
    ),
    Case(
        Workload("compare", _run_comparer),
        "small",
        Baseline("scikit-learn cross_val_score", _cross_validate),
        checks=[_make_tolerance_check("ROC AUCs", _compute_max_auc_difference, 0.05)],
    ),
]
