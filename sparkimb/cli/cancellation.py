"""Cancelling the Spark jobs of one run, and no others in the same session."""

import time
import uuid
from typing import Self

from pyspark.sql import SparkSession
from pyspark.sql.utils import is_remote

from sparkimb.distributed.spark_compat import jvm

POLL_INTERVAL_SECONDS = 0.1


class JobCanceller:
    """Tags the Spark jobs that the current thread starts inside its `with` block."""

    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark
        # Unlike a job group, a tag does not replace the caller's.
        self._tag = f"sparkimb-{uuid.uuid4().hex}"

    def __enter__(self) -> Self:
        if is_remote():
            self._spark.addTag(self._tag)
        else:
            self._spark.sparkContext.addJobTag(self._tag)
        return self

    def __exit__(self, *_: object) -> None:
        if is_remote():
            self._spark.removeTag(self._tag)
        else:
            self._spark.sparkContext.removeJobTag(self._tag)

    def cancel_jobs(self) -> None:
        """Cancel the tagged jobs that are running. Any thread may call it."""
        if is_remote():
            self._spark.interruptTag(self._tag)
        else:
            self._spark.sparkContext.cancelJobsWithTag(self._tag)

    def wait_until_idle(self, deadline: float) -> None:
        """Wait for the cancelled tasks to exit, since one could recreate a deleted directory.

        `deadline` is a value of `time.monotonic`. Spark Connect does not report running tasks.
        """
        while not is_remote() and time.monotonic() < deadline:
            time.sleep(POLL_INTERVAL_SECONDS)  # Spark updates its status store asynchronously.
            if not self._has_running_tasks():
                return

    def _has_running_tasks(self) -> bool:
        return any(
            job.status == "RUNNING" or jvm.count_job_tasks(self._spark, job)
            for job in jvm.list_tagged_jobs(self._spark, self._tag)
            if job.status != "SUCCEEDED"
        )
