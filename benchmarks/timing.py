"""How often a function is run, and which time is reported. It imports only the standard library."""

import json
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

#: Warm-up has little effect on a run longer than this.
MAX_WARMUP_SECONDS = 5


@dataclass(frozen=True)
class Timing:
    #: The median of `run_count` runs.
    seconds: float
    run_count: int = 1
    #: There was one run, with no warm-up.
    is_cold: bool = False
    #: The run was stopped, so `seconds` is a lower bound.
    timed_out: bool = False
    #: The true recall of an approximate baseline.
    recall: float | None = None
    #: It was read from results.json.
    is_reused: bool = False


def time_call(function: Callable[[], Any]) -> tuple[float, Any]:
    start = perf_counter()
    result = function()
    return perf_counter() - start, result


@dataclass(frozen=True)
class TimingPolicy:
    repeat: int = 3
    #: If the first run takes longer, it is the only run.
    max_repeated_seconds: float = 60

    def measure(
        self, function: Callable[[], Any], release: Callable[[Any], None] = lambda result: None
    ) -> tuple[Timing, Any]:
        """Return the timing and the last result. `release` is called on each earlier result."""
        first_seconds, result = time_call(function)
        is_warmup = first_seconds <= MAX_WARMUP_SECONDS
        if first_seconds > self.max_repeated_seconds or (self.repeat == 1 and not is_warmup):
            return Timing(first_seconds, is_cold=True), result
        durations = [] if is_warmup else [first_seconds]
        while len(durations) < self.repeat:
            release(result)
            del result
            seconds, result = time_call(function)
            durations.append(seconds)
        return Timing(median(durations), len(durations)), result


def run_job_main(measure: Callable[..., Timing]) -> None:
    """The entry point of a `SelfTimedJob`, whose arguments are a JSON object and an output path."""
    arguments = json.loads(sys.argv[1])
    timing = measure(TimingPolicy(**arguments.pop("policy")), **arguments)
    Path(sys.argv[2]).write_text(json.dumps(asdict(timing)))
