"""The status line of a call, and the estimate of the remaining time."""

from dataclasses import dataclass


@dataclass(frozen=True)
class WorkCount:
    """A sample of the progress of one Spark stage or one `track_work` block."""

    #: Equal for all samples of the same stage or block.
    key: object
    completed: int
    total: int
    #: The plural noun for what is counted.
    unit: str
    #: The number of units that are being processed in parallel.
    running: int = 0
    is_spark_stage: bool = False


class RemainingTimeEstimator:
    """Extrapolates the completion rate since the first sample with the current `key`."""

    def __init__(self) -> None:
        self._first: WorkCount | None = None
        self._first_time = self._change_time = 0.0
        self._completed = 0

    def estimate_seconds(self, count: WorkCount, now: float) -> float | None:
        """Record `count` and return the remaining seconds, or None if there is no estimate."""
        if self._first is None or self._first.key != count.key:
            self._first, self._first_time = count, now
        if count is self._first or count.completed != self._completed:
            self._completed, self._change_time = count.completed, now
        measured_count = count.completed - self._first.completed
        # Parallel tasks finish in groups, so part of the first group understates the rate.
        if measured_count < max(1, count.running):
            return None
        seconds_per_unit = (self._change_time - self._first_time) / measured_count
        end_time = self._change_time + seconds_per_unit * (count.total - count.completed)
        return end_time - now if end_time > now else None


def format_elapsed(seconds: float) -> str:
    return f"[{seconds:6.1f} s]"


def format_work(count: WorkCount, remaining_seconds: float | None) -> str:
    """Return the completed percentage and the remaining time, with what they refer to."""
    percentage = min(100, 100 * count.completed // count.total)
    unit = count.unit.removesuffix("s") if count.total == 1 else count.unit
    text = f"{percentage}% of {count.total:,} {unit}"
    if count.is_spark_stage:
        text = f"stage at {text}"
    if remaining_seconds is None:
        return text
    return f"{text}, about {format_duration(max(1, remaining_seconds))} left"


def format_duration(seconds: float) -> str:
    if seconds < 99.5:
        return f"{seconds:.0f} s"
    if seconds < 99.5 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:,.1f} h"


@dataclass(frozen=True)
class Status:
    elapsed_seconds: float
    phase: str
    #: The result of `format_work`, or "" if no count is available.
    work: str = ""

    def format_line(self, max_length: int | None = None) -> str:
        """Return one line of printable text. The phase is truncated first to fit `max_length`."""
        prefix, suffix = f"{format_elapsed(self.elapsed_seconds)} ", self.work and f": {self.work}"
        # A phase may contain a user's path or name, with control characters.
        phase = "".join(character if character.isprintable() else " " for character in self.phase)
        if max_length is not None and len(prefix + phase + suffix) > max_length:
            phase = phase[: max(0, max_length - len(prefix + suffix) - 3)] + "..."
        return (prefix + phase + suffix)[:max_length]
