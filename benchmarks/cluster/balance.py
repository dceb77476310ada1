"""Check that each of two executors computes 40% to 60% of the distances, and the driver few."""

from collections import Counter
from typing import Any

from pyspark.sql import SparkSession

from benchmarks.cluster.cluster_check import ClusterCheckResult, run_sampler
from benchmarks.cluster.events import EventLog
from benchmarks.cluster.pairs import DRIVER_TASK_ID, PairCounter


def run_check(
    spark: SparkSession, max_driver_fraction: float | None = None, **sampler_arguments: Any
) -> ClusterCheckResult:
    """Set `max_driver_fraction` for a search of over 5 core-seconds, which must be distributed."""
    events = EventLog(spark)
    pair_counter = PairCounter()
    with pair_counter.instrument(spark):
        result = run_sampler(spark, **sampler_arguments)
    pairs_by_task = pair_counter.get_counts_by_task()
    pairs_by_executor = Counter[str]()
    for task in events.get_tasks():
        pairs_by_executor[task.executor] += pairs_by_task[task.id]
    total = pairs_by_task.total()
    fractions = [count / total for count in pairs_by_executor.values()]
    result.metrics |= {
        "pairs compared": total,
        "fraction of each executor": [round(fraction, 3) for fraction in fractions],
        "fraction of the driver": round(pairs_by_task[DRIVER_TASK_ID] / total, 3),
    }
    # Spark schedules each task on the first free executor, so the fractions depend on timing.
    result.timing_assertions["each executor compares 40% to 60% of the pairs"] = all(
        0.4 <= fraction <= 0.6 for fraction in fractions
    )
    result.assertions |= {
        "both executors compare pairs": sum(fraction > 0 for fraction in fractions) == 2,
        "no task, nor the driver, compares over 40% of them": max(pairs_by_task.values())
        <= 0.4 * total,
    }
    if max_driver_fraction is not None:
        result.assertions[f"the driver compares under {max_driver_fraction:.0%} of them"] = (
            pairs_by_task[DRIVER_TASK_ID] < max_driver_fraction * total
        )
    return result
