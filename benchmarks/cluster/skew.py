"""Check that concentrated rows cause neither an all-pairs search nor a straggler."""

from collections import defaultdict
from statistics import median
from typing import Any

from pyspark.sql import SparkSession

from benchmarks.cluster.cluster_check import ClusterCheckResult, run_sampler
from benchmarks.cluster.events import EventLog
from benchmarks.cluster.pairs import PairCounter

#: The allowance for starting a Python worker.
_WORKER_STARTUP_SECONDS = 3


def run_check(
    spark: SparkSession, max_pair_fraction: float = 0.05, **sampler_arguments: Any
) -> ClusterCheckResult:
    """Limit the pairs to `max_pair_fraction`. The pairs within half the table are 25% of all."""
    events = EventLog(spark)
    pair_counter = PairCounter()
    with pair_counter.instrument(spark):
        result = run_sampler(spark, method="adasyn", search="exact", **sampler_arguments)
    class_counts_before = result.metrics["before"]
    pairs_by_task = pair_counter.get_counts_by_task()
    durations_by_stage = defaultdict(list)
    # Each minority row searches all rows, and then its own class.
    all_pairs = class_counts_before[1] * (
        sum(class_counts_before.values()) + class_counts_before[1]
    )
    for task in events.get_tasks():
        durations_by_stage[task.stage].append(task.seconds)
    # A single-task stage has a median of 0, so its whole duration counts as lag.
    stage_durations = [
        (max(durations), median(sorted(durations)[:-1] or [0]))
        for durations in durations_by_stage.values()
    ]
    longest_seconds, median_seconds = max(
        stage_durations, key=lambda durations: durations[0] - 3 * durations[1]
    )
    result.metrics |= {
        "pairs compared": pairs_by_task.total(),
        "fraction of all pairs": round(pairs_by_task.total() / all_pairs, 6),
        "maximum pairs in one task": max(pairs_by_task.values()),
        "seconds of the longest task, and the median of its stage's others": max(stage_durations),
        "the same for the worst straggler": (longest_seconds, median_seconds),
    }
    result.assertions[f"under {max_pair_fraction:.0%} of all pairs are compared"] = (
        pairs_by_task.total() < max_pair_fraction * all_pairs
    )
    description = f"no task takes over {_WORKER_STARTUP_SECONDS} s plus 3 times that median"
    result.timing_assertions[description] = (
        longest_seconds <= _WORKER_STARTUP_SECONDS + 3 * median_seconds
    )
    return result
