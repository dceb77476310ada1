"""Outlier detectors against scikit-learn. Models are fitted once, so only scoring is timed."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import spearmanr
from sklearn import cluster, ensemble
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import SGDOneClassSVM
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import sparkimb
from benchmarks.baselines import CORE_COUNT, get_feature_columns
from benchmarks.case import Baseline, Case, CheckResult, Workload, WorkloadResult
from benchmarks.context import BenchmarkContext, collect_pandas

#: These label a few percent of m200k as noise.
_DBSCAN_PARAMS = {"eps": 1.4, "min_samples": 5}
_SAMPLE_ROWS = 20_000
_BASELINE_BATCH_ROWS = 20_000
#: Each library draws its own sample, trees and landmarks.
_MIN_CORRELATION = 0.8


def _run_dbscan(context: BenchmarkContext, table: str, **params: Any) -> WorkloadResult:
    df = context.read(table)
    dbscan = sparkimb.DBSCANOutliers(
        feature_cols=get_feature_columns(df), **_DBSCAN_PARAMS, **params
    )
    return WorkloadResult(data=dbscan.transform(df))


def _run_baseline_dbscan(context: BenchmarkContext, table: str) -> pd.DataFrame:
    df = context.read_pandas(table)
    clusters = cluster.DBSCAN(n_jobs=CORE_COUNT, **_DBSCAN_PARAMS).fit_predict(
        df[get_feature_columns(df)]
    )
    return df.assign(is_outlier=clusters < 0)


def _align_column(
    result: WorkloadResult, baseline_result: pd.DataFrame, column: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return `column` of both results, sorted by x0, which is unique in these tables."""
    actual = collect_pandas(result.data.select("x0", column))
    return actual.sort_values("x0")[column].to_numpy(), baseline_result.sort_values("x0")[
        column
    ].to_numpy()


def _check_noise_rows(
    context: BenchmarkContext, table: str, result: WorkloadResult, baseline_result: Any
) -> CheckResult | None:
    if baseline_result is None:
        return None
    actual, expected = _align_column(result, baseline_result, "is_outlier")
    mismatch_count = np.count_nonzero(actual != expected)
    message = f"{mismatch_count:,} rows differ from the baseline's {expected.sum():,} noise rows"
    return CheckResult(not mismatch_count, message)


def _check_rank_correlation(
    context: BenchmarkContext, table: str, result: WorkloadResult, baseline_result: Any
) -> CheckResult | None:
    if baseline_result is None:
        return None
    correlation = float(spearmanr(*_align_column(result, baseline_result, "outlier_score"))[0])
    return CheckResult(
        correlation >= _MIN_CORRELATION, f"rank correlation {correlation:.3f} with the baseline's"
    )


def _make_scoring_workload(name: str, estimator_class: Callable[..., Any]) -> Workload:
    @cache
    def fit_model(context: BenchmarkContext, table: str) -> Any:
        df = context.read(table)
        return estimator_class(feature_cols=get_feature_columns(df), scale="none").fit(df)

    def run(context: BenchmarkContext, table: str, **_: Any) -> WorkloadResult:
        return WorkloadResult(data=fit_model(context, table).transform(context.read(table)))

    return Workload(name, run, needs_warmup=True)


def _make_scoring_baseline(name: str, fit: Callable[[np.ndarray], Any]) -> Baseline:
    @cache
    def fit_model(context: BenchmarkContext, table: str) -> Any:
        df = context.read_pandas(table)
        sample = df.sample(min(len(df), _SAMPLE_ROWS), random_state=0)
        return fit(sample[get_feature_columns(df)].to_numpy())

    def run(context: BenchmarkContext, table: str) -> pd.DataFrame:
        """Score batches on one thread per core, because scikit-learn uses a single thread."""
        model, df = fit_model(context, table), context.read_pandas(table)
        batches = np.array_split(
            df[get_feature_columns(df)].to_numpy(), math.ceil(len(df) / _BASELINE_BATCH_ROWS)
        )
        with threadpool_limits(1):
            scores = Parallel(CORE_COUNT, prefer="threads")(
                map(delayed(model.score_samples), batches)
            )
        return df.assign(outlier_score=-np.concatenate(scores))

    return Baseline(name, run, needs_warmup=True)


def _fit_approximate_svm(x: np.ndarray) -> Any:
    """Fit a Nystroem SVM. An exact one has 10,000 support vectors and scores far more slowly."""
    kernel = Nystroem(gamma=1 / x.var(axis=0).sum(), n_components=300, random_state=0)
    linear = SGDOneClassSVM(tol=None, max_iter=20, random_state=0)
    return make_pipeline(StandardScaler(with_std=False), kernel, linear).fit(x)


_DBSCAN_BASELINE = Baseline("scikit-learn DBSCAN", _run_baseline_dbscan)
_SCORING_PAIRS = [
    (
        _make_scoring_workload("isolation-forest", sparkimb.IsolationForest),
        _make_scoring_baseline(
            "scikit-learn IsolationForest", ensemble.IsolationForest(random_state=0).fit
        ),
    ),
    (
        _make_scoring_workload("one-class-svm", partial(sparkimb.OneClassSVM, nu=0.5)),
        _make_scoring_baseline("scikit-learn Nystroem and SGDOneClassSVM", _fit_approximate_svm),
    ),
]
CASES = [
    Case(
        Workload("dbscan", _run_dbscan),
        "m200k",
        _DBSCAN_BASELINE,
        min_speedup=2,
        checks=[_check_noise_rows],
    ),
    *(
        Case(workload, "m1m", baseline, max_time_ratio=1.5, checks=[_check_rank_correlation])
        for workload, baseline in _SCORING_PAIRS
    ),
]
