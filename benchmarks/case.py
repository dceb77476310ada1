"""The components of a benchmark case."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from benchmarks.context import BenchmarkContext
from benchmarks.workloads import LARGE_TABLES


@dataclass(frozen=True)
class Workload:
    """A sparkimb call. `run(context, table, **params)` returns `data` and `release()`."""

    name: str
    run: Callable[..., Any]
    #: Takes the arguments of `run`; returns the equivalent CLI subcommand and its options.
    build_cli_arguments: Callable[..., tuple[str, dict[str, Any]]] | None = None
    #: `data` is not yet computed when `run` returns.
    has_lazy_output: bool = True
    #: The first call does setup, such as fitting a model, and is never timed.
    needs_warmup: bool = False


@dataclass(frozen=True)
class WorkloadResult:
    """The result of a workload that holds no resources."""

    value: Any = None
    data: Any = None

    def release(self) -> None:
        pass


@dataclass(frozen=True)
class SelfTimedJob:
    """A module of `benchmarks.jobs` that reports its own time, which excludes its start-up."""

    module: str
    arguments: dict[str, Any]
    #: It imports sparkimb from the checkout that `--release` names.
    uses_release: bool = False


@dataclass(frozen=True)
class Baseline:
    """A reference to time against. Cases with the same baseline and table share one measurement."""

    name: str
    #: Reads the input and computes every output row. The return value is passed to the checks.
    run: Callable[[BenchmarkContext, str], Any] | None = None
    #: The alternative to `run`.
    job: SelfTimedJob | None = None
    #: The workload that `run` runs, if the baseline is sparkimb itself.
    workload: Workload | None = None
    #: As for `Workload`.
    needs_warmup: bool = False
    #: The input table, if it differs from that of the case.
    table: str | None = None
    #: Its name in `benchmarks.baselines`. It needs no Spark, so all sessions share its timing.
    process_name: str | None = None

    @property
    def description(self) -> str:
        return f"{self.name} on {self.table}" if self.table else self.name


@dataclass(frozen=True)
class CheckResult:
    passed: bool
    message: str
    #: Measured values to record in results.json.
    metrics: dict[str, float] = field(default_factory=dict)


#: Takes the context, the table name, sparkimb's result and the baseline's (None if not run).
Check = Callable[[BenchmarkContext, str, Any, Any], CheckResult | None]


@dataclass(frozen=True)
class Case:
    """A comparison with one baseline. Cases with the same `run_name` share sparkimb's time.

    Exactly one of them has no `label`, and it has the checks of sparkimb's result.
    """

    workload: Workload
    table: str
    baseline: Baseline | None = None
    #: The target: a minimum of baseline time / sparkimb time, or a maximum of the inverse.
    min_speedup: float | None = None
    max_time_ratio: float | None = None
    #: `min_speedup` also counts as met if both times are below this.
    tie_below_seconds: float = 0
    checks: Sequence[Check] = ()
    #: The baseline takes more than about two minutes.
    has_slow_baseline: bool = False
    #: The case is about accuracy, so its time is not worth a median.
    is_timed_once: bool = False
    interface: str = "python"
    label: str = ""

    @property
    def run_name(self) -> str:
        suffix = "" if self.interface == "python" else f"@{self.interface}"
        return f"{self.workload.name}/{self.table}{suffix}"

    @property
    def name(self) -> str:
        return f"{self.run_name}/{self.label}" if self.label else self.run_name

    @property
    def baseline_run_name(self) -> str | None:
        """The `run_name` of the baseline, if that is sparkimb itself."""
        if not self.baseline or not self.baseline.workload:
            return None
        return replace(self, workload=self.baseline.workload, table=self.baseline.table).run_name

    @property
    def is_large(self) -> bool:
        return self.table in LARGE_TABLES

    def meets_target(self, seconds: float, baseline_seconds: float) -> bool | None:
        """Return None if the case has no target."""
        if self.min_speedup:
            is_tie = max(seconds, baseline_seconds) < self.tie_below_seconds
            return is_tie or baseline_seconds >= self.min_speedup * seconds
        return seconds <= self.max_time_ratio * baseline_seconds if self.max_time_ratio else None
