"""Check that every stage with a tenth of the work has a task for each of the cluster's cores."""

from collections import defaultdict
from typing import Any

from pyspark.sql import SparkSession

from benchmarks.cluster.cluster_check import ClusterCheckResult, run_sampler
from benchmarks.cluster.events import EventLog, Task

_MIN_WORK_FRACTION = 0.1


def summarize_large_stages(tasks: list[Task]) -> list[dict[str, float]]:
    """Describe each stage that has a tenth of all task time."""
    durations_by_stage = defaultdict(list)
    for task in tasks:
        durations_by_stage[task.stage].append(task.seconds)
    total_seconds = sum(task.seconds for task in tasks)
    return [
        {
            "stage": stage,
            "tasks": len(durations),
            "fraction of the work": round(sum(durations) / total_seconds, 3),
            # Empty tasks raise the task count, but do not lower this.
            "fraction in its longest task": round(max(durations) / sum(durations), 3),
        }
        for stage, durations in sorted(durations_by_stage.items())
        if sum(durations) >= _MIN_WORK_FRACTION * total_seconds
    ]


def run_check(spark: SparkSession, **sampler_arguments: Any) -> ClusterCheckResult:
    core_count = spark.sparkContext.defaultParallelism
    events = EventLog(spark)
    result = run_sampler(spark, **sampler_arguments)
    stages = summarize_large_stages(events.get_tasks())
    result.metrics |= {f"stage {stage.pop('stage')}": stage for stage in stages}
    description = f"each stage with a tenth of the work has at least {core_count} tasks"
    result.assertions[description] = all(stage["tasks"] >= core_count for stage in stages)
    return result
