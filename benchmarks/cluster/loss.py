"""Check that the resample job writes the same rows after executor losses."""

import logging
import runpy
import sys
from pathlib import Path
from unittest.mock import patch

from pyspark.sql import DataFrame, SparkSession

from benchmarks.cluster.cluster_check import ClusterCheckResult
from benchmarks.cluster.events import EventLog
from benchmarks.cluster.executor_loss import kill_searching_executor
from benchmarks.cluster.processes import find_executors, get_driver_process
from sparkimb.cli.console import attach_phase_handler


class _KillBeforeWriteHandler(logging.Handler):
    """Kills both executors just before the write, because either may hold the results."""

    def __init__(self, spark: SparkSession) -> None:
        super().__init__()
        self._spark = spark
        self.events_after_kill: EventLog | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage().startswith("Writing"):
            self.events_after_kill = EventLog(self._spark)
            for executor in find_executors(get_driver_process(self._spark)):
                executor.kill()


def _run_job(spark: SparkSession, command: list[str], output_name: str) -> DataFrame:
    output = str(Path(output_name).resolve())
    with patch.object(sys, "argv", [*command, "--output", output]):
        try:
            runpy.run_path(command[0], run_name="__main__")
        except SystemExit as system_exit:
            if system_exit.code:
                raise
    return spark.read.parquet(output)


def run_check(
    spark: SparkSession, job_path: str, table: str, max_broadcast_bytes: int
) -> ClusterCheckResult:
    """`max_broadcast_bytes` must be low enough that search results stay on the executors."""
    command = [
        job_path,
        "--input",
        table,
        "--method",
        "adasyn",
        "--exclude-cols",
        "label",
        "--verbose",
    ]
    command += ["--max-broadcast-bytes", str(max_broadcast_bytes)]
    expected = _run_job(spark, command, "undisturbed")

    events = EventLog(spark)
    kill_handler = _KillBeforeWriteHandler(spark)
    with (
        kill_searching_executor(get_driver_process(spark), spark) as pair_counter,
        attach_phase_handler(kill_handler),
    ):
        actual = _run_job(spark, command, "disturbed")

    assert kill_handler.events_after_kill
    pairs_by_task = pair_counter.get_counts_by_task()
    lost_count = len(events.get_events("ExecutorRemoved"))
    lost_before_write = len(kill_handler.events_after_kill.get_events("ExecutorRemoved"))
    recomputed_pairs = sum(
        pairs_by_task[task.id] for task in kill_handler.events_after_kill.get_tasks()
    )
    mismatch_count = expected.exceptAll(actual).union(actual.exceptAll(expected)).count()
    return ClusterCheckResult(
        {
            "rows written": actual.count(),
            "rows in only one output": mismatch_count,
            "executors lost": lost_count,
            "tasks failed": sum(task.failed for task in events.get_tasks()),
            "pairs compared again for the write": recomputed_pairs,
        },
        {
            "an executor is lost in the search": lost_count > lost_before_write,
            "executors are lost before the write": lost_before_write > 0,
            "the write recomputes lost results": recomputed_pairs > 0,
            "the output equals the undisturbed run's": mismatch_count == 0,
        },
    )
