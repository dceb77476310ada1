"""Check that, with default storage, `transform` gives the same rows after two executor losses."""

import logging
import shutil
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from benchmarks.cluster.cluster_check import ClusterCheckResult, compute_digest, get_feature_columns
from benchmarks.cluster.connect import open_connect_session
from benchmarks.cluster.events import EventLog
from benchmarks.cluster.executor_loss import kill_searching_executor
from benchmarks.cluster.processes import get_driver_process, wait_for_executors
from sparkimb import ADASYN
from sparkimb.cli.console import attach_phase_handler

SOURCES = ("files", "copied", "connect")
#: An executor learns of a new peer only after spark.storage.cachedPeersTtl.
_PEER_CACHE_SECONDS = 60


class _SourceRemover(logging.Handler):
    """Deletes the input once it is checkpointed, so that only the checkpoint has its rows."""

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self._directory = directory

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage().startswith("Counting classes"):
            shutil.rmtree(self._directory)


def run_check(
    spark: SparkSession, table: str, source: str, max_broadcast_bytes: int
) -> ClusterCheckResult:
    """`max_broadcast_bytes` must be low enough that the search runs on the executors."""
    with open_connect_session(spark) if source == "connect" else nullcontext(spark) as session:
        return _run_with_executor_loss(spark, session, table, source, max_broadcast_bytes)


def _run_with_executor_loss(
    spark: SparkSession, session: Any, table: str, source: str, max_broadcast_bytes: int
) -> ClusterCheckResult:
    directory = shutil.copytree(table, Path(f"input-{source}").resolve())
    df = session.read.parquet(str(directory))
    df = df.where("rand() >= 0") if source == "copied" else df
    sampler = ADASYN(feature_cols=get_feature_columns(df), max_broadcast_bytes=max_broadcast_bytes)
    wait_for_executors(spark, 2)
    expected = compute_digest(sampler.transform(df))

    events = EventLog(spark)
    remover = logging.NullHandler() if source == "files" else _SourceRemover(directory)
    with kill_searching_executor(get_driver_process(spark), session), attach_phase_handler(remover):
        result = sampler.transform(df)
    lost_in_search = len(events.get_events("ExecutorRemoved"))

    digests = set()
    if source == "connect":
        # Connect checkpoints have no driver replica, and the first loss left no executor to
        # replicate to.
        digests.add(compute_digest(result))
        wait_for_executors(spark, 2)
        time.sleep(_PEER_CACHE_SECONDS)
        result = sampler.transform(session.read.parquet(table))
    # The oldest is the last of the executors that ran when the input was checkpointed.
    wait_for_executors(spark, 2)[0].kill()
    digests.add(compute_digest(result))
    wait_for_executors(spark, 2)
    lost_count = len(events.get_events("ExecutorRemoved"))
    return ClusterCheckResult(
        {"rows": expected[0], "executors lost": lost_count},
        {
            "an executor is lost in the search": lost_in_search == 1,
            "another is lost after transform returns": lost_count == 2,
            "only a file input is read again": directory.exists() == (source == "files"),
            "the rows equal the undisturbed run's": digests == {expected},
        },
    )
