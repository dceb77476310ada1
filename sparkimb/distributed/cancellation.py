"""Running a Spark action so that none of its tasks outlives a failure or an interrupt."""

import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

from pyspark import inheritable_thread_target
from pyspark.sql import SparkSession

from sparkimb.distributed.spark_compat import jvm

_POLL_SECONDS = 0.1
#: With the 15 seconds of a job's signal handler, this is within Kubernetes' 30 before SIGKILL.
_CANCEL_TIMEOUT_SECONDS = 10


def run_cancellable(spark: SparkSession, action: Callable[[], object]) -> None:
    """Run `action`. If it or a signal handler raises, cancel its jobs and wait for their tasks.

    Otherwise a write would continue, and create files after the caller has deleted its directory.
    Spark Connect does not report running tasks, so there only the action is awaited.
    """
    tag, context = f"sparkimb-{uuid.uuid4().hex}", jvm.get_context(spark)

    def run_tagged() -> None:
        (context.addJobTag if context else spark.addTag)(tag)
        action()

    executor = ThreadPoolExecutor(1)
    future = executor.submit(_inherit_thread_state(spark, run_tagged))
    executor.shutdown(wait=False)
    try:
        # A signal that another thread receives would not end a wait without a timeout.
        while not wait([future], _POLL_SECONDS).done:
            pass
        future.result()
    except BaseException:
        with suppress(Exception):  # The JVM may have exited, which must not hide the first error.
            _cancel_jobs(spark, tag, future)
        raise


def _inherit_thread_state(spark: Any, target: Callable[[], None]) -> Callable[[], None]:
    """Wrap `target` to run with the caller's job group, scheduler pool and tags."""
    if jvm.get_context(spark) and spark.version.startswith("3."):
        return inheritable_thread_target(target)
    return inheritable_thread_target(spark)(target)


def _cancel_jobs(spark: SparkSession, tag: str, future: Future[None]) -> None:
    context, deadline = jvm.get_context(spark), time.monotonic() + _CANCEL_TIMEOUT_SECONDS
    # The action may not have submitted its job yet, so one request is not enough.
    while time.monotonic() < deadline:
        (context.cancelJobsWithTag if context else spark.interruptTag)(tag)
        time.sleep(_POLL_SECONDS)
        if future.done() and not (context and _has_running_tasks(spark, tag)):
            return


def _has_running_tasks(spark: SparkSession, tag: str) -> bool:
    # Spark updates task counts asynchronously. They are current once it reports the job's end.
    is_running = any(job.status == "RUNNING" for job in jvm.list_tagged_jobs(spark, tag))
    return is_running or jvm.count_active_tasks(spark, tag) > 0
