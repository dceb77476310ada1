"""Lookup of this application's processes, all of which descend from its driver JVM."""

import time
from contextlib import suppress
from typing import Any

import psutil
from pyspark.sql import SparkSession

_EXECUTOR_TIMEOUT_SECONDS = 180


def get_driver_process(spark: SparkSession) -> psutil.Process:
    jvm: Any = spark.sparkContext._jvm
    return psutil.Process(jvm.java.lang.ProcessHandle.current().pid())


def _filter_by_argument(processes: list[psutil.Process], argument: str) -> list[psutil.Process]:
    matches = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if argument in process.cmdline():
                matches.append(process)
    return matches


def find_executors(driver: psutil.Process) -> list[psutil.Process]:
    return _filter_by_argument(
        driver.children(), "org.apache.spark.executor.CoarseGrainedExecutorBackend"
    )


def find_python_workers(ancestor: psutil.Process) -> list[psutil.Process]:
    return _filter_by_argument(ancestor.children(recursive=True), "pyspark.daemon")


def get_executor_id(executor: psutil.Process) -> str:
    arguments = executor.cmdline()
    return arguments[arguments.index("--executor-id") + 1]


def wait_for_executors(spark: SparkSession, count: int) -> list[psutil.Process]:
    """Wait until exactly `count` executors are running and registered; return oldest first."""
    context: Any = spark.sparkContext
    deadline = time.monotonic() + _EXECUTOR_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        block_manager_count = (
            context._jsc.sc().getExecutorMemoryStatus().size() - 1
        )  # One is the driver's.
        registered = set(context._jsc.sc().getExecutorIds().mkString(",").split(","))
        with suppress(psutil.NoSuchProcess, ValueError):  # A process is exiting.
            running = {
                get_executor_id(process): process
                for process in find_executors(get_driver_process(spark))
            }
            if len(running) == block_manager_count == count and set(running) == registered:
                return [running[executor_id] for executor_id in sorted(running, key=int)]
        time.sleep(0.2)
    raise TimeoutError(f"The application did not reach {count} executors.")
