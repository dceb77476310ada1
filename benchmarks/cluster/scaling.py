"""Check that a checkpoint with no driver replica survives scale-down and its only executor."""

from typing import Any
from unittest.mock import patch

from benchmarks.cluster.cluster_check import ClusterCheckResult, compute_digest
from benchmarks.cluster.processes import get_executor_id, wait_for_executors
from sparkimb import RandomUnderSampler
from sparkimb.distributed import checkpoints


def run_check(spark: Any, table: str) -> ClusterCheckResult:
    # This input is nondeterministic: every read gives different rows.
    df = spark.read.parquet(table).selectExpr("*", "current_timestamp() AS read_at")
    scheduler = spark.sparkContext._jsc.sc()
    executor_counts = []

    def resample() -> Any:
        executor_counts.append(scheduler.getExecutorIds().size())
        with patch.object(checkpoints, "_MAX_DRIVER_REPLICA_BYTES", 0):
            result = RandomUnderSampler().transform(df)
        return result, compute_digest(result)

    removed, remaining = wait_for_executors(spark, 2)
    first, first_digest = resample()
    scheduler.requestTotalExecutors(2, 0, spark.sparkContext._jvm.PythonUtils.toScalaMap({}))
    # As in dynamic allocation, the executor is not replaced.
    scheduler.killExecutor(get_executor_id(removed))
    wait_for_executors(spark, 1)
    survives_scale_down = compute_digest(first) == first_digest

    second, second_digest = resample()
    remaining.kill()
    scheduler.requestExecutors(1)
    wait_for_executors(spark, 2)
    return ClusterCheckResult(
        {"executors at each checkpoint": executor_counts},
        {
            "a checkpoint survives a scale-down": survives_scale_down,
            "a checkpoint survives its only executor": compute_digest(second) == second_digest,
        },
    )
