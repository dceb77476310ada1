import io
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from unittest.mock import Mock

import pytest
from pyspark.sql.utils import is_remote

import sparkimb
from sparkimb.distributed.job_progress import ConnectTasks, track_call
from sparkimb.progress.tracking import get_monitor
from tests.progress.support import TIMEOUT_SECONDS, RecordingDisplay, list_progress_threads


@pytest.fixture
def displays(monkeypatch):
    """The display of each outermost call. Only the test polls."""
    created = []

    def create_display(**_):
        created.append(RecordingDisplay())
        return created[-1]

    monkeypatch.setattr("sparkimb.distributed.job_progress.create_display", create_display)
    monkeypatch.setattr("sparkimb.progress.monitor.DELAY_SECONDS", 3_600)
    return created


@pytest.fixture
def spark_context(spark):
    if is_remote():
        pytest.skip("Spark Connect has no SparkContext")
    return spark.sparkContext


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.portable
def test_only_the_calls_own_stage_is_counted(spark, displays, tmp_path):
    if is_remote() and not hasattr(spark, "registerProgressHandler"):
        pytest.skip("Spark Connect reports progress from Spark 4.0")
    release_file = tmp_path / "release"

    def block_last_task(batches):
        for batch in batches:
            task_index = batch["id"][0].as_py()
            time.sleep(0.2 * task_index)  # Spark defers a status update within 100 ms of another.
            while task_index == 3 and not release_file.exists():
                time.sleep(0.05)
            yield batch

    def run_job():
        with track_call(spark):
            return spark.range(4, numPartitions=4).mapInArrow(block_last_task, "id long").collect()

    def is_at_last_task():
        monitor.refresh()
        return "Running: stage at 75% of 4 tasks" in displays[0].line

    with track_call(spark), ThreadPoolExecutor(2) as executor:
        monitor = get_monitor()

        def count_in_other_call():
            with track_call(spark):
                return get_monitor().tasks.get_stage_count()

        try:
            job = executor.submit(copy_context().run, run_job)
            wait_until(is_at_last_task)
            assert executor.submit(count_in_other_call).result() is None
        finally:
            release_file.touch()
        assert len(job.result()) == 4
        wait_until(lambda: monitor.tasks.get_stage_count() is None)


@pytest.mark.portable
def test_callers_job_properties_are_unchanged(spark, spark_context, displays):
    def run_in_job_group():
        spark_context.setJobGroup("group", "description")
        spark_context.addJobTag("own")
        with pytest.raises(KeyError), track_call(spark):
            with track_call(spark):
                pass
            assert len(spark_context.getJobTags()) == 2
            raise KeyError
        keys = ["spark.jobGroup.id", "spark.job.description"]
        return set(spark_context.getJobTags()), *map(spark_context.getLocalProperty, keys)

    with ThreadPoolExecutor(1) as executor:  # The properties end with the thread.
        assert executor.submit(run_in_job_group).result() == ({"own"}, "group", "description")


@pytest.mark.parametrize(
    "call",
    [
        sparkimb.RandomUnderSampler().transform,
        sparkimb.SamplerChain(steps=["rus", "ros"]).resample,
        lambda df: sparkimb.evaluate(df, score_col="x", threshold=1.0),
        sparkimb.IsolationForest(feature_cols=["x"]).fit,
    ],
    ids=["sampler", "chain", "evaluate", "detector"],
)
def test_public_call_has_one_display(spark, displays, call):
    call(spark.range(6, numPartitions=1).selectExpr("int(id < 2) AS label", "double(id) AS x"))

    assert len(displays) == 1
    assert list_progress_threads() == []


def test_call_without_a_terminal_does_not_use_the_session(monkeypatch):
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    spark = Mock()

    with track_call(spark):
        assert list_progress_threads() == []

    assert spark.mock_calls == []


def test_missing_stderr_or_progress_api_does_not_fail_the_call(monkeypatch, request):
    class SessionWithoutHandlers:
        pass

    monkeypatch.setattr(sys, "stderr", None)
    with track_call(SessionWithoutHandlers()):
        assert get_monitor() is None
    request.getfixturevalue("displays")
    with track_call(SessionWithoutHandlers()):
        assert get_monitor().tasks.get_stage_count() is None


def test_connect_reports_of_other_threads_and_skipped_stages_are_ignored():
    spark = Mock()
    tasks = ConnectTasks(spark)
    stages = [
        Mock(stage_id=3, num_tasks=8, num_completed_tasks=2, done=False),
        Mock(stage_id=2, num_tasks=9, num_completed_tasks=0, done=False),
        Mock(stage_id=1, num_tasks=5, num_completed_tasks=5, done=True),
    ]
    report = {"stages": stages, "inflight_tasks": 2, "operation_id": "a", "done": False}

    with tasks.include_current_thread(), ThreadPoolExecutor(1) as executor:
        (handler,) = spark.registerProgressHandler.call_args.args
        executor.submit(handler, **report).result()
        assert tasks.get_stage_count() is None
        handler(**report)
        assert (tasks.get_stage_count().completed, tasks.get_stage_count().total) == (2, 8)

    spark.removeProgressHandler.assert_called_once_with(handler)
