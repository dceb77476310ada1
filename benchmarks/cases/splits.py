"""Splits, folds and class weights, against a plain scan."""

from dataclasses import replace
from typing import Any

import numpy as np
from pyspark.sql import functions as F
from sklearn.utils.class_weight import compute_class_weight

from benchmarks.case import Case, Check, CheckResult, Workload, WorkloadResult
from benchmarks.context import BenchmarkContext
from benchmarks.lower_bounds import SCAN
from sparkimb import ClassWeighter, StratifiedFolds, StratifiedSplit

SPLIT_FRACTIONS = [0.8, 0.2]


def _run_split(context: BenchmarkContext, table: str, **_: Any) -> Any:
    """Return the union of both splits, so that each is read separately."""
    split: Any = StratifiedSplit(weights=SPLIT_FRACTIONS).run(context.read(table))
    train, test = (
        split_df.withColumn("fold", F.lit(index)) for index, split_df in enumerate(split.data)
    )
    return replace(split, data=train.union(test))


def _run_folds(context: BenchmarkContext, table: str, **_: Any) -> Any:
    return StratifiedFolds().run(context.read(table))


def _run_class_weighter(context: BenchmarkContext, table: str, **_: Any) -> WorkloadResult:
    df = context.read(table)
    return WorkloadResult(data=ClassWeighter().fit(df).transform(df))


def _make_stratification_check(fractions: list[float]) -> Check:
    def check(context: BenchmarkContext, table: str, result: Any, _: Any) -> CheckResult:
        totals = context.read_pandas(table)["label"].value_counts()
        actual = {
            (label, fold): row_count
            for label, fold, row_count in result.data.groupBy("label", "fold").count().collect()
        }
        difference = max(
            abs(actual.get((label, split_index), 0) - total * fraction)
            for label, total in totals.items()
            for split_index, fraction in enumerate(fractions)
        )
        is_exact = difference < 1 and sum(actual.values()) == totals.sum()
        return CheckResult(
            bool(is_exact), f"class counts within {difference:.1f} rows of their quotas"
        )

    return check


def _check_weights(
    context: BenchmarkContext, table: str, result: WorkloadResult, _: Any
) -> CheckResult:
    labels = context.read_pandas(table)["label"].to_numpy()
    expected = compute_class_weight("balanced", classes=np.unique(labels), y=labels)
    actual = [row[1] for row in sorted(result.data.select("label", "weight").distinct().collect())]
    is_same = len(actual) == len(expected) and np.allclose(actual, expected, rtol=1e-12)
    return CheckResult(
        bool(is_same), f"{'equal to' if is_same else 'different from'} scikit-learn's"
    )


CASES = [
    Case(
        Workload("split", _run_split),
        "m1m",
        SCAN,
        max_time_ratio=4,
        checks=[_make_stratification_check(SPLIT_FRACTIONS)],
    ),
    Case(
        Workload("folds", _run_folds),
        "m1m",
        SCAN,
        max_time_ratio=4,
        checks=[_make_stratification_check([0.2] * 5)],
    ),
    Case(
        Workload("weights", _run_class_weighter),
        "m1m",
        SCAN,
        max_time_ratio=4,
        checks=[_check_weights],
    ),
]
