"""Counts distance computations per task, by patching the search kernels during a check."""

import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

from pyspark import TaskContext
from pyspark.sql import SparkSession

import sparkimb
from sparkimb.neighbors.collectors import Collector
from sparkimb.neighbors.row_block import RowBlock

DRIVER_TASK_ID = -1


@contextmanager
def _instrument_kernels(directory: Path, task_id: int) -> Iterator[None]:
    """Count the pairs in row-block matrix products and the candidates for exact ranking."""
    original_search, original_add_candidates = RowBlock.search, Collector.add_candidates
    counts: list[int] = []

    def counted_search(row_block: RowBlock, query_indices: Any, *args: Any) -> Any:
        if task_id != DRIVER_TASK_ID and not counts:
            _pause_if_requested(directory)
        counts.append(len(query_indices) * len(row_block._members))
        return original_search(row_block, query_indices, *args)

    def counted_add_candidates(collector: Collector, query_indices: Any, *args: Any) -> None:
        counts.append(len(query_indices))
        original_add_candidates(collector, query_indices, *args)

    with (
        patch.object(RowBlock, "search", counted_search),
        patch.object(Collector, "add_candidates", counted_add_candidates),
    ):
        yield
    with (directory / "pairs").open("a") as file:
        file.write(f"{task_id} {sum(counts)}\n")


def _pause_if_requested(directory: Path) -> None:
    marker = directory / f"paused-{os.getpid()}"
    with suppress(FileNotFoundError):
        (directory / "pause").rename(marker)  # The rename is atomic, so only one worker pauses.
    while marker.exists():
        time.sleep(0.05)


class PairCounter:
    """Counts the pairs of rows that each task compares."""

    def __init__(self) -> None:
        self._directory = Path(tempfile.mkdtemp(prefix="pairs-", dir=Path.cwd()))

    @contextmanager
    def instrument(self, spark: SparkSession) -> Iterator[None]:
        dataframe_class = type(spark.range(0))
        directory = self._directory
        map_in_arrow = dataframe_class.mapInArrow

        def counted_map(df: Any, function: Callable[[Any], Any], *args: Any, **kwargs: Any) -> Any:
            def counted_function(records: Any) -> Iterator[Any]:
                context = TaskContext.get()
                assert context and "sparkimb.zip" in sparkimb.__file__, "not run from --py-files"
                with _instrument_kernels(directory, context.taskAttemptId()):
                    yield from function(records)

            return map_in_arrow(df, counted_function, *args, **kwargs)

        with (
            patch.object(dataframe_class, "mapInArrow", counted_map),
            _instrument_kernels(directory, DRIVER_TASK_ID),
        ):
            yield

    def get_counts_by_task(self) -> Counter[int]:
        counts = Counter[int]()
        for line in (self._directory / "pairs").read_text().splitlines():
            task_id, count = map(int, line.split())
            counts[task_id] += count
        return +counts

    def pause_next_search(self) -> None:
        """Block the next worker that starts a search until `resume` is called."""
        (self._directory / "pause").touch()

    def get_paused_worker_pid(self) -> int | None:
        markers = self._directory.glob("paused-*")
        return next((int(marker.name.removeprefix("paused-")) for marker in markers), None)

    def resume(self) -> None:
        for marker in self._directory.glob("pause*"):
            marker.unlink()
