"""K-means SMOTE, the smoothed bootstrap and the combined samplers, against imbalanced-learn."""

from typing import Any

import sparkimb
from benchmarks import baselines
from benchmarks.case import Case, CheckResult
from benchmarks.cases.samplers import (
    OVERSAMPLING_CHECKS,
    make_imblearn_baseline,
    make_sampler_workload,
)
from benchmarks.checks.samplers import count_output_classes
from benchmarks.context import BenchmarkContext
from sparkimb.sampling.result import ResampleResult


def _check_similar_size(
    context: BenchmarkContext, table: str, result: ResampleResult, baseline_result: Any
) -> CheckResult:
    """Allow a 2% difference: synthetic rows are random, so the cleaned tables differ."""
    after = count_output_classes(result)
    if result.report and after != result.report.after:
        return CheckResult(False, f"{after}, but reported {result.report.after}")
    if baseline_result is None:
        return CheckResult(True, "size not compared")
    ratio = sum(after.values()) / baseline_result["row_count"]
    return CheckResult(
        bool(abs(ratio - 1) <= 0.02), f"{ratio:.3f}x the baseline's rows (within 2%)"
    )


KMEANS = make_sampler_workload(
    "kmeans-smote",
    sparkimb.KMeansSMOTE,
    cluster_balance_threshold=baselines.CLUSTER_BALANCE_THRESHOLD,
)
SHRINKAGE = make_sampler_workload("shrinkage", sparkimb.RandomOverSampler, shrinkage=1.0)
SMOTE_TOMEK = make_sampler_workload("smote-tomek", sparkimb.SMOTETomek)
SMOTE_ENN = make_sampler_workload("smote-enn", sparkimb.SMOTEENN)
SHRINKAGE_BASELINE = make_imblearn_baseline("RandomOverSampler-shrinkage")
SIZE_CHECKS = [_check_similar_size]

CASES = [
    Case(
        KMEANS,
        "m200k",
        make_imblearn_baseline("KMeansSMOTE"),
        min_speedup=1,
        tie_below_seconds=3,
        checks=OVERSAMPLING_CHECKS,
    ),
    Case(
        SHRINKAGE,
        "m200k",
        SHRINKAGE_BASELINE,
        min_speedup=1,
        tie_below_seconds=3,
        checks=OVERSAMPLING_CHECKS,
    ),
    Case(
        SMOTE_TOMEK,
        "m200k",
        make_imblearn_baseline("SMOTETomek"),
        min_speedup=1,
        checks=SIZE_CHECKS,
        has_slow_baseline=True,
    ),
    Case(
        SMOTE_ENN,
        "m200k",
        make_imblearn_baseline("SMOTEENN"),
        min_speedup=1,
        checks=SIZE_CHECKS,
        has_slow_baseline=True,
    ),
]
