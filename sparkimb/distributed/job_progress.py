"""Displaying the progress of a call, with the task counts of its own Spark jobs."""

import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from pyspark.sql import SparkSession

from sparkimb.distributed.spark_compat import jvm
from sparkimb.distributed.spark_compat.status import (
    find_oldest_running_stage,
    has_console_progress_bar,
)
from sparkimb.progress.displays import create_display
from sparkimb.progress.monitor import ProgressMonitor
from sparkimb.progress.status import WorkCount
from sparkimb.progress.tracking import (
    command_start_time,
    get_monitor,
    run_monitor,
    set_context_variable,
)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

#: The monitor and thread of the enclosing `track_call`. A copied context may run in another thread.
_tracked_thread: ContextVar[tuple[ProgressMonitor, int] | None] = ContextVar(
    "tracked_thread", default=None
)


@contextmanager
def track_call(spark: SparkSession) -> Iterator[None]:
    """Display the progress of the block if it is long. A nested block is part of the outer one."""
    with ExitStack() as cleanup:
        with suppress(Exception):  # Progress must not fail the call.
            monitor = get_monitor()
            if monitor is None and (monitor := _create_monitor(spark)):
                cleanup.enter_context(run_monitor(monitor))
            if monitor and _tracked_thread.get() != (thread := (monitor, threading.get_ident())):
                cleanup.enter_context(set_context_variable(_tracked_thread, thread))
                cleanup.enter_context(monitor.tasks.include_current_thread())
        yield


def show_progress(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run `function` in `track_call`, with the session of its first DataFrame argument."""

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        sessions = (getattr(value, "sparkSession", None) for value in (*args, *kwargs.values()))
        spark = next((session for session in sessions if session is not None), None)
        if spark is None:  # `function` raises the error for an invalid argument.
            return function(*args, **kwargs)
        with track_call(spark):
            return function(*args, **kwargs)

    return call


def _create_monitor(spark: SparkSession) -> ProgressMonitor | None:
    start_time = command_start_time.get()
    display = create_display(
        allow_log=start_time is not None, has_spark_bar=partial(has_console_progress_bar, spark)
    )
    if display is None:
        return None
    tasks = TaggedTasks(spark) if jvm.get_context(spark) else ConnectTasks(spark)
    return ProgressMonitor(display, tasks, start_time)


@contextmanager
def _register(
    add: Callable[[Any], None], remove: Callable[[Any], None], item: Any
) -> Iterator[None]:
    add(item)
    try:
        yield
    finally:
        with suppress(Exception):  # The session may have stopped.
            remove(item)


def _count_tasks(stage_id: int, completed: int, total: int, running: int) -> WorkCount | None:
    if not total:
        return None
    return WorkCount(stage_id, completed, total, "tasks", running, is_spark_stage=True)


class TaggedTasks:
    """Polls the status tracker. Unlike a job group, a tag does not replace the caller's."""

    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark
        self._tag = f"sparkimb-progress-{uuid.uuid4().hex}"

    def include_current_thread(self) -> AbstractContextManager[None]:
        context = self._spark.sparkContext
        return _register(context.addJobTag, context.removeJobTag, self._tag)

    def get_stage_count(self) -> WorkCount | None:
        stage = find_oldest_running_stage(self._spark, self._tag)
        if stage is None:
            return None
        return _count_tasks(
            stage.stageId(), stage.numCompletedTasks(), stage.numTasks(), stage.numActiveTasks()
        )


class ConnectTasks:
    """Receives the progress reports of Spark Connect, which exist from Spark 4.0."""

    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark
        self._counts_by_thread: dict[int, WorkCount | None] = {}

    def include_current_thread(self) -> AbstractContextManager[None]:
        spark, thread_id = self._spark, threading.get_ident()

        def record_report(
            stages: Iterable[Any] | None, inflight_tasks: int, done: bool, **_: object
        ) -> None:
            # A session calls all of its handlers for each query, in the thread of that query.
            if threading.get_ident() == thread_id:
                with suppress(Exception):
                    count = None if done else _count_oldest_stage(stages or [], inflight_tasks)
                    self._counts_by_thread[thread_id] = count

        return _register(spark.registerProgressHandler, spark.removeProgressHandler, record_report)

    def get_stage_count(self) -> WorkCount | None:
        return next(filter(None, self._counts_by_thread.copy().values()), None)


def _count_oldest_stage(stages: Iterable[Any], running: int) -> WorkCount | None:
    # A report does not distinguish a skipped or pending stage from one with no completed task.
    for stage in sorted(stages, key=lambda stage: stage.stage_id):
        if not stage.done and stage.num_completed_tasks:
            return _count_tasks(stage.stage_id, stage.num_completed_tasks, stage.num_tasks, running)
    return None
