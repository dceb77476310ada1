"""The samplers, against imbalanced-learn."""

from typing import Any

from pyarrow.dataset import dataset

import sparkimb
from benchmarks import baselines
from benchmarks.case import Baseline, Case, Workload
from benchmarks.checks.samplers import (
    ObservedResult,
    check_same_rows,
    make_class_count_check,
    make_max_size_check,
)
from benchmarks.context import BenchmarkContext
from benchmarks.lower_bounds import SCAN
from benchmarks.measure import make_scaling_baseline
from benchmarks.workloads import LARGE_TABLES


def make_sampler_workload(name: str, sampler_class: Any, **fixed_params: Any) -> Workload:
    def run(context: BenchmarkContext, table: str, **params: Any) -> Any:
        df = context.read(table)
        sampler = sampler_class(
            feature_cols=baselines.get_feature_columns(df), **fixed_params, **params
        )
        result = sampler.resample(df)
        return ObservedResult(result) if table in LARGE_TABLES else result

    def build_cli_arguments(
        context: BenchmarkContext, table: str, **params: Any
    ) -> tuple[str, dict[str, Any]]:
        columns = ",".join(
            baselines.get_feature_columns(
                dataset(context.get_table_directory(table)).schema.empty_table()
            )
        )
        return "resample", {
            "method": sampler_class.method,
            "feature_cols": columns,
            **fixed_params,
            **params,
        }

    return Workload(name, run, build_cli_arguments)


def make_imblearn_baseline(name: str) -> Baseline:
    def run(context: BenchmarkContext, table: str) -> dict[str, Any]:
        return baselines.resample(name, context.get_table_directory(table))

    return Baseline(f"imbalanced-learn {name}", run, process_name=name)


SMOTE = make_sampler_workload("smote", sparkimb.SMOTE)
ADASYN = make_sampler_workload("adasyn", sparkimb.ADASYN)
ADASYN_LSH = make_sampler_workload("adasyn-lsh", sparkimb.ADASYN, search="lsh")
BORDERLINE = make_sampler_workload("borderline", sparkimb.BorderlineSMOTE)
BORDERLINE_LSH = make_sampler_workload("borderline-lsh", sparkimb.BorderlineSMOTE, search="lsh")
TOMEK = make_sampler_workload("tomek", sparkimb.TomekLinks)
CNN = make_sampler_workload("cnn", sparkimb.CondensedNearestNeighbour)
OSS = make_sampler_workload("oss", sparkimb.OneSidedSelection)
RANDOM_OVER = make_sampler_workload("random-over", sparkimb.RandomOverSampler)
RANDOM_UNDER = make_sampler_workload("random-under", sparkimb.RandomUnderSampler)

SMOTE_BASELINE = make_imblearn_baseline("SMOTE")
ADASYN_BASELINE = make_imblearn_baseline("ADASYN")
BORDERLINE_BASELINE = make_imblearn_baseline("BorderlineSMOTE")
TOMEK_BASELINE = make_imblearn_baseline("TomekLinks")
CNN_BASELINE = make_imblearn_baseline("CondensedNearestNeighbour")

OVERSAMPLING_CHECKS = [make_class_count_check("over")]
UNDERSAMPLING_CHECKS = [make_class_count_check("under")]
CLEANING_CHECKS = [make_class_count_check("clean")]
SAME_ROWS_CHECKS = [*CLEANING_CHECKS, check_same_rows]


def make_growth_case(
    workload: Workload, table: str, smaller_table: str, max_time_ratio: float
) -> Case:
    baseline = make_scaling_baseline(smaller_table, workload)
    return Case(workload, table, baseline, max_time_ratio=max_time_ratio, label="growth")


CASES = [
    Case(SMOTE, "small", SMOTE_BASELINE, checks=OVERSAMPLING_CHECKS),
    Case(ADASYN, "small", ADASYN_BASELINE, checks=OVERSAMPLING_CHECKS),
    Case(TOMEK, "small", TOMEK_BASELINE, checks=SAME_ROWS_CHECKS),
    Case(SMOTE, "m1m", SMOTE_BASELINE, checks=OVERSAMPLING_CHECKS),
    Case(SMOTE, "m1m-ir4", SMOTE_BASELINE, min_speedup=8, checks=OVERSAMPLING_CHECKS),
    Case(ADASYN, "m1m", ADASYN_BASELINE, min_speedup=6, checks=OVERSAMPLING_CHECKS),
    Case(ADASYN_LSH, "m1m", ADASYN_BASELINE, checks=OVERSAMPLING_CHECKS),
    Case(BORDERLINE, "m1m", BORDERLINE_BASELINE, min_speedup=6, checks=OVERSAMPLING_CHECKS),
    Case(BORDERLINE_LSH, "m1m", BORDERLINE_BASELINE, min_speedup=8, checks=OVERSAMPLING_CHECKS),
    Case(TOMEK, "m200k", TOMEK_BASELINE, min_speedup=12, checks=SAME_ROWS_CHECKS),
    Case(
        TOMEK,
        "m1m",
        TOMEK_BASELINE,
        min_speedup=100,
        checks=SAME_ROWS_CHECKS,
        has_slow_baseline=True,
    ),
    Case(TOMEK, "flights", TOMEK_BASELINE, min_speedup=2, checks=SAME_ROWS_CHECKS),
    Case(
        CNN,
        "flights-20k",
        CNN_BASELINE,
        min_speedup=8,
        checks=[*CLEANING_CHECKS, make_max_size_check(1.25)],
    ),
    Case(CNN, "m1m", ADASYN_BASELINE, max_time_ratio=2, checks=CLEANING_CHECKS),
    Case(OSS, "m1m", ADASYN_BASELINE, max_time_ratio=2, checks=CLEANING_CHECKS),
    Case(ADASYN, "ties", ADASYN_BASELINE, min_speedup=6, checks=OVERSAMPLING_CHECKS),
    Case(ADASYN, "noise", ADASYN_BASELINE, min_speedup=1, checks=OVERSAMPLING_CHECKS),
    Case(RANDOM_OVER, "m1m", SCAN, max_time_ratio=4, checks=OVERSAMPLING_CHECKS),
    Case(RANDOM_UNDER, "m1m", SCAN, max_time_ratio=4, checks=UNDERSAMPLING_CHECKS),
    Case(RANDOM_OVER, "m10m", checks=OVERSAMPLING_CHECKS),
    Case(RANDOM_UNDER, "m10m", checks=UNDERSAMPLING_CHECKS),
    make_growth_case(RANDOM_OVER, "m10m", "m1m", 13),
    make_growth_case(RANDOM_UNDER, "m10m", "m1m", 13),
]
