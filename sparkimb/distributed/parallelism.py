"""The number of tasks for a piece of work, from its size and the cluster's."""

import math

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from sparkimb.distributed.spark_compat import jvm, rdds

#: Starting a Python task takes a few hundredths of a second, so shorter tasks gain nothing.
_MIN_TASK_SECONDS = 0.1
#: The time to move a byte from a table or a shuffle into a Python task and process it.
_SECONDS_PER_BYTE = 1e-8
_DEFAULT_CORE_COUNT = 200
_MAX_COALESCED_FILE_BYTES = 32 << 20


def get_core_count(spark: SparkSession) -> int:
    """Return the number of tasks that can run at once.

    Spark Connect does not report it, so there the number of shuffle partitions stands in for it.
    """
    if context := jvm.get_context(spark):
        return context.defaultParallelism
    try:
        return int(spark.conf.get("spark.sql.shuffle.partitions") or "")
    except (PySparkException, ValueError):  # Databricks serverless reports "auto".
        return _DEFAULT_CORE_COUNT


def get_task_count(
    spark: SparkSession, nbytes: int, max_task_bytes: int, core_seconds: float = 0
) -> int:
    """Return enough tasks for `max_task_bytes` each, and one for each core if the work repays it.

    `core_seconds` estimates the computation, beyond moving `nbytes`. A count above the number of
    cores is rounded up to a multiple of it, so that no core is idle in the last wave.
    """
    core_count = get_core_count(spark)
    useful_count = int((core_seconds + nbytes * _SECONDS_PER_BYTE) / _MIN_TASK_SECONDS)
    task_count = max(1, math.ceil(nbytes / max_task_bytes), min(useful_count, core_count))
    return (
        task_count if task_count < core_count else core_count * math.ceil(task_count / core_count)
    )


def get_scan_task_count(scan: DataFrame) -> int:
    """Return a count to coalesce a file scan to. It merges only many tiny partitions."""
    size_count = min(rdds.estimate_bytes(scan) // _MAX_COALESCED_FILE_BYTES, 2**31 - 1)
    return max(2 * get_core_count(scan.sparkSession), size_count)
