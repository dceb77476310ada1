"""Killing an executor while it runs a neighbor search."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import psutil
from pyspark.sql import SparkSession

from benchmarks.cluster.pairs import PairCounter
from benchmarks.cluster.processes import find_executors, find_python_workers


@contextmanager
def kill_searching_executor(driver: psutil.Process, session: SparkSession) -> Iterator[PairCounter]:
    """Kill the first executor of `driver` that searches for `session` inside the block."""
    pair_counter, finished = PairCounter(), Event()
    pair_counter.pause_next_search()
    with ThreadPoolExecutor(1) as thread_pool, pair_counter.instrument(session):
        kill_future = thread_pool.submit(_kill_paused_executor, driver, pair_counter, finished)
        try:
            yield pair_counter
        finally:
            finished.set()
    kill_future.result()


def _kill_paused_executor(
    driver: psutil.Process, pair_counter: PairCounter, finished: Event
) -> None:
    try:
        while not (paused_pid := pair_counter.get_paused_worker_pid()):
            if finished.wait(0.05):
                return
        for executor in find_executors(driver):
            if paused_pid in (worker.pid for worker in find_python_workers(executor)):
                executor.kill()
    finally:
        pair_counter.resume()
