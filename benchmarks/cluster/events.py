"""A reader of Spark's event log."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession


@dataclass(frozen=True)
class Task:
    id: int
    stage: int
    executor: str
    seconds: float
    failed: bool
    shuffled_bytes: int


class EventLog:
    """The events logged since this object was created."""

    def __init__(self, spark: SparkSession) -> None:
        context: Any = spark.sparkContext
        self._listener_bus = context._jsc.sc().listenerBus()
        self._start_line = len(self._read_lines())

    def _read_lines(self) -> list[str]:
        self._listener_bus.waitUntilEmpty()
        (log_path,) = Path("events").glob("app-*")
        return log_path.read_text().split("\n")[:-1]  # The last line may be incomplete.

    def get_events(self, name: str) -> list[dict[str, Any]]:
        events = map(json.loads, self._read_lines()[self._start_line :])
        return [event for event in events if event["Event"] == f"SparkListener{name}"]

    def get_tasks(self) -> list[Task]:
        return [
            Task(
                info["Task ID"],
                event["Stage ID"],
                info["Executor ID"],
                (info["Finish Time"] - info["Launch Time"]) / 1000,
                info["Failed"],
                write_metrics.get("Shuffle Bytes Written", 0),
            )
            for event in self.get_events("TaskEnd")
            for info in [event["Task Info"]]
            for write_metrics in [event.get("Task Metrics", {}).get("Shuffle Write Metrics", {})]
        ]
