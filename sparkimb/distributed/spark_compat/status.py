"""The running stages of tagged jobs. PySpark's `StatusTracker` cannot filter by tag."""

import json
from typing import Any

from pyspark.sql import SparkSession

from sparkimb.distributed.spark_compat import jvm


def find_oldest_running_stage(spark: SparkSession, job_tag: str) -> Any:
    """Return the `SparkStageInfo` of the oldest running stage of a job with `job_tag`, or None."""
    context = jvm.get_context(spark)
    tracker = context._jsc.sc().statusTracker()

    def to_set(java_array: Any) -> set[int]:
        # Iterating over the array would make one JVM call for each element.
        return set(json.loads(context._jvm.java.util.Arrays.toString(java_array)))

    stage_ids: set[int] = set()
    for job_id in to_set(tracker.getActiveJobIds()) & to_set(tracker.getJobIdsForTag(job_tag)):
        if (job := tracker.getJobInfo(job_id)).isDefined():
            stage_ids |= to_set(job.get().stageIds())
    for stage_id in sorted(stage_ids & to_set(tracker.getActiveStageIds())):
        if (stage := tracker.getStageInfo(stage_id)).isDefined():
            return stage.get()
    return None


def has_console_progress_bar(spark: SparkSession) -> bool:
    """Return whether the JVM draws its own progress bar on standard error."""
    context = jvm.get_context(spark)
    return bool(context) and context._conf.get("spark.ui.showConsoleProgress", "").lower() == "true"
