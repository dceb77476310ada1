"""Check that repeated calls in one session leak no cached or scratch data and grow no plan."""

import gc
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame

import sparkimb
from benchmarks.cluster.cluster_check import ClusterCheckResult, get_feature_columns
from sparkimb.model_selection.splits import StratifiedFolds

#: Returns the output DataFrame, if any, and the function that releases it.
Operation = Callable[..., tuple[DataFrame | None, Callable[[], None]]]


def _make_resample_operation(sampler_class: Any) -> Operation:
    def resample(df: DataFrame, **params: Any) -> Any:
        result = sampler_class(feature_cols=get_feature_columns(df), **params).resample(df)
        return result.data, result.release

    return resample


def _run_evaluate(df: DataFrame, **params: Any) -> Any:
    scored = df.selectExpr("label", "1 / (1 + exp(-x0)) AS probability")
    return None, sparkimb.evaluate(scored, **params).release


def _run_split(df: DataFrame, **params: Any) -> Any:
    split = StratifiedFolds(**params).run(df)
    return split.data, split.release


# 5 operations and 8 modes are coprime, so 40 iterations cover every combination.
_OPERATIONS: list[Operation] = [
    _run_split,
    _run_evaluate,
    _make_resample_operation(sparkimb.RandomUnderSampler),
    _make_resample_operation(sparkimb.TomekLinks),
    _make_resample_operation(sparkimb.SMOTE),
]
#: Whether a call is distributed, uses scratch, and is released instead of garbage-collected.
_MODES = list(product([False, True], repeat=3))


def _list_resources(spark: Any) -> set[str]:
    """Return the names of cached RDDs, scratch data and shuffle files."""
    resources = {f"rdd {info.id()}" for info in spark.sparkContext._jsc.sc().getRDDStorageInfo()}
    resources |= {f"scratch {path.name}" for path in Path("scratch").glob("*")}
    return resources | {f"shuffle {path.name}" for path in Path("local").rglob("shuffle_*.data")}


def _list_resources_after_gc(spark: Any, before: set[str]) -> set[str]:
    """Poll, because Spark frees resources asynchronously after Python and JVM collection."""
    for _ in range(50):
        gc.collect()
        spark.sparkContext._jvm.System.gc()
        time.sleep(0.3)
        if not (resources := _list_resources(spark) - before):
            break
    return resources


def _get_heap_mib(spark: Any) -> int:
    runtime = spark.sparkContext._jvm.Runtime.getRuntime()
    return (runtime.totalMemory() - runtime.freeMemory()) >> 20


def _run_iteration(df: DataFrame, iteration: int) -> tuple[int, set[str]]:
    """Return the line count of the result's plan, and the resources held after `release()`."""
    is_distributed, uses_scratch, is_released = _MODES[iteration % len(_MODES)]
    params: dict[str, Any] = {"max_broadcast_bytes": 1 << 12} if is_distributed else {}
    params |= {"scratch": str(Path("scratch").resolve())} if uses_scratch else {}
    before = _list_resources(df.sparkSession)
    plan_line_count = 0
    data, release = _OPERATIONS[iteration % len(_OPERATIONS)](df, **params)
    if data is not None:
        data.write.format("noop").mode("overwrite").save()
        plan_line_count = data._jdf.queryExecution().analyzed().treeString().count("\n")
    if not is_released:
        return plan_line_count, set()
    release()
    return plan_line_count, {
        name for name in _list_resources(df.sparkSession) - before if "shuffle" not in name
    }


def run_check(spark: Any, table: str, call_count: int) -> ClusterCheckResult:
    df = spark.read.parquet(table)
    before = _list_resources(spark)
    initial_conf = spark.sql("SET").collect()
    period = len(_OPERATIONS) * len(_MODES)
    plan_line_counts, unreleased, leaked, heap_sizes = [], set(), set(), []
    for half in (range(call_count // 2), range(call_count // 2, call_count)):
        for iteration in half:
            plan_line_count, resources = _run_iteration(df, iteration)
            plan_line_counts.append(plan_line_count)
            unreleased |= resources
        sparkimb.release_scratch()
        leaked |= _list_resources_after_gc(spark, before)
        heap_sizes.append(_get_heap_mib(spark))
    repeated_line_count = _run_iteration(df, 0)[0]
    return ClusterCheckResult(
        {
            "calls": call_count,
            "held after release()": sorted(unreleased),
            "held after release_scratch() and garbage collection": sorted(leaked),
            "plan lines of the first call, initial and repeated": [
                plan_line_counts[0],
                repeated_line_count,
            ],
            "MiB of driver heap in use, halfway and at the end": heap_sizes,
        },
        {
            "release() frees cached and scratch data at once": not unreleased,
            "unreferenced results leave no cached, scratch or shuffle data": not leaked,
            "no plan grows": repeated_line_count == plan_line_counts[0]
            and plan_line_counts[period:] == plan_line_counts[:-period],
            "no table or view is left": not spark.catalog.listTables(),
            "the session's configuration is unchanged": spark.sql("SET").collect() == initial_conf,
        },
    )
