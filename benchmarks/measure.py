"""Time a workload and the baselines of its cases, then check its result."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from subprocess import TimeoutExpired
from typing import Any

from benchmarks.case import Baseline, Case, CheckResult, Workload
from benchmarks.context import BenchmarkContext, write_noop
from benchmarks.interfaces import make_subprocess_baseline
from benchmarks.processes import run_self_timed_job
from benchmarks.timing import Timing, TimingPolicy

#: The baselines do not scale features. Every other parameter has its default.
BASELINE_EQUIVALENT_PARAMS = {"scale": "none"}


@dataclass
class Measurement:
    case: Case
    sparkimb: Timing | None = None
    baseline: Timing | None = None
    check_results: list[CheckResult] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.check_results)

    @property
    def is_target_met(self) -> bool | None:
        if not self.sparkimb or not self.baseline:
            return None
        is_met = self.case.meets_target(self.sparkimb.seconds, self.baseline.seconds)
        # After a timeout, the full baseline time might meet the target.
        return None if self.baseline.timed_out and not is_met else is_met


def run_workload(context: BenchmarkContext, workload: Workload, table: str) -> Any:
    result = workload.run(context, table, **BASELINE_EQUIVALENT_PARAMS)
    if workload.has_lazy_output and result.data is not None:
        write_noop(result.data)
    return result


def make_scaling_baseline(table: str, workload: Workload) -> Baseline:
    """Return a baseline that is the time of `workload` on `table`."""

    def run(context: BenchmarkContext, table: str) -> None:
        run_workload(context, workload, table).release()

    return Baseline(f"sparkimb {workload.name}", run, table=table, workload=workload)


def _log_progress(table: str, step: str) -> None:
    print(f"  {table}: {step}", file=sys.stderr, flush=True)


class CaseRunner:
    """Times each workload and each baseline at most once on a table."""

    def __init__(
        self,
        policy: TimingPolicy,
        recorded_baselines: Mapping[str, Timing],
        baseline_timeout: float | None = None,
        release_directory: Path | None = None,
    ) -> None:
        """`recorded_baselines` has the timings, by case name, for baselines that are not run."""
        self._policy = policy
        self._recorded_baselines = recorded_baselines
        self._baseline_timeout = baseline_timeout
        self._release_directory = release_directory
        self._cache: dict[tuple[str, str, BenchmarkContext | None], tuple[Timing, Any]] = {}

    def time_workload(self, context: BenchmarkContext, case: Case) -> tuple[Timing, Any]:
        """Return the timing and the result, which the caller must release."""
        context.get_table_directory(case.table)
        _log_progress(case.table, case.run_name)
        if case.workload.needs_warmup:
            run_workload(context, case.workload, case.table).release()
        policy = replace(self._policy, repeat=1) if case.is_timed_once else self._policy
        timing, result = policy.measure(
            lambda: run_workload(context, case.workload, case.table),
            lambda result: result.release(),
        )
        if case.interface == "cli":  # Every process is cold.
            return replace(timing, is_cold=False), result
        baseline = make_scaling_baseline(case.table, case.workload)
        self._cache[self._get_cache_key(context, baseline, case.table)] = timing, None
        return timing, result

    def compare_and_check(
        self, context: BenchmarkContext, measurement: Measurement, result: Any, run_baseline: bool
    ) -> None:
        """Fill in `measurement` incrementally, so that an exception preserves earlier timings."""
        case, baseline_result = measurement.case, None
        if baseline := case.baseline:
            if run_baseline or self._get_cache_key(context, baseline, case.table) in self._cache:
                if case.has_slow_baseline and self._baseline_timeout:
                    baseline = make_subprocess_baseline(baseline, self._baseline_timeout)
                measurement.baseline, baseline_result = self.time_baseline(
                    context, baseline, case.table
                )
            else:
                measurement.baseline = self._recorded_baselines.get(case.name)
        for check in case.checks:
            if check_result := check(context, case.table, result, baseline_result):
                measurement.check_results.append(check_result)

    def time_job(self, baseline: Baseline, table: str, table_directory: Path) -> Timing:
        """Time a baseline that has a `job`. This needs no Spark session."""
        assert baseline.job
        key = self._get_cache_key(None, baseline, table)
        if key not in self._cache:
            _log_progress(table, baseline.name)
            timing = run_self_timed_job(
                baseline.job, table_directory, self._policy, self._release_directory
            )
            self._cache[key] = timing, None
        return self._cache[key][0]

    def time_baseline(
        self, context: BenchmarkContext, baseline: Baseline, case_table: str
    ) -> tuple[Timing, Any]:
        table = baseline.table or case_table
        table_directory = context.get_table_directory(table)
        if baseline.job:
            return self.time_job(baseline, table, table_directory), None
        key = self._get_cache_key(context, baseline, table)
        if key not in self._cache:
            _log_progress(table, baseline.name)
            if baseline.needs_warmup:
                baseline.run(context, table)
            try:
                self._cache[key] = self._policy.measure(lambda: baseline.run(context, table))
            except TimeoutExpired:
                self._cache[key] = Timing(self._baseline_timeout, timed_out=True), None
        return self._cache[key]

    @staticmethod
    def _get_cache_key(
        context: BenchmarkContext | None, baseline: Baseline, case_table: str
    ) -> tuple[str, str, BenchmarkContext | None]:
        uses_session = not (baseline.process_name or baseline.job)
        return baseline.name, baseline.table or case_table, context if uses_session else None
