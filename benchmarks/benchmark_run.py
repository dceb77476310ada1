"""One invocation of the benchmark: its sessions, its printed table and its records."""

import argparse
import json
import os
import platform
import traceback
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from benchmarks import markdown, results
from benchmarks.case import Case, CheckResult
from benchmarks.cases.samplers import SMOTE
from benchmarks.context import BenchmarkContext, create_connect_session, start_spark
from benchmarks.lower_bounds import LOWER_BOUNDS
from benchmarks.measure import CaseRunner, Measurement, run_workload
from benchmarks.timing import time_call
from benchmarks.workloads import ensure_table


@contextmanager
def _capture_failure(measurement: Measurement) -> Iterator[None]:
    """Turn an exception into a failed check, so that one case does not abort a long run."""
    try:
        yield
    except Exception as error:
        traceback.print_exc()
        measurement.check_results.append(CheckResult(False, f"raised {type(error).__name__}"))


def _get_environment() -> dict[str, str]:
    versions = {name: version(name) for name in ("pyspark", "numpy", "imbalanced-learn")}
    return versions | {
        "python": platform.python_version(),
        platform.machine(): f"{os.cpu_count()} cores",
    }


class BenchmarkRun:
    def __init__(
        self, runner: CaseRunner, compared_names: Collection[str], args: argparse.Namespace
    ) -> None:
        """`compared_names` are the cases whose baselines are run."""
        self._runner = runner
        self._compared_names = compared_names
        self._args = args
        self._json_report: dict[str, Any] = {"repeat": args.repeat, "shrink": args.shrink}

    def execute(self, runs: list[list[Case]]) -> bool:
        """Measure the result of `plan_runs`. Return whether every check passed."""
        self._json_report["setup"] = environment = _get_environment()
        print(", ".join(f"{name} {value}" for name, value in environment.items()), flush=True)
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
        # Both sides use the same iteration limit.
        warnings.filterwarnings("ignore", category=ConvergenceWarning)
        measurements_by_run = [[Measurement(case) for case in run] for run in runs]
        all_measurements = [measurement for run in measurements_by_run for measurement in run]
        # These run before Spark starts, so that they do not compete with its heap for memory.
        for measurement in all_measurements:
            with _capture_failure(measurement):
                self._time_job(measurement.case)

        first_connect_case = next((run[0] for run in runs if run[0].interface == "connect"), None)
        with ExitStack() as cleanup:
            context = self._start_session(cleanup, serve_connect=bool(first_connect_case))
            print(markdown.format_header(), flush=True)
            for measurements in measurements_by_run:
                if measurements[0].case is first_connect_case:
                    session = cleanup.enter_context(create_connect_session(context.spark))
                    context = BenchmarkContext(session, self._args.data, self._args.shrink)
                with _capture_failure(measurements[0]):
                    self._measure(context, measurements)
                for measurement in measurements:
                    self._report(measurement, is_result_valid=measurements[0].passed)
        return all(measurement.passed for measurement in all_measurements)

    def _time_job(self, case: Case) -> None:
        if case.name in self._compared_names and case.baseline and case.baseline.job:
            directory = ensure_table(case.table, self._args.data.resolve(), self._args.shrink)
            timing = self._runner.time_job(case.baseline, case.table, directory)
            self._record(results.add_baseline, case, timing)

    def _start_session(self, cleanup: ExitStack, serve_connect: bool) -> BenchmarkContext:
        ensure_table("small", self._args.data, self._args.shrink)
        startup_seconds, spark = time_call(lambda: start_spark(serve_connect))
        context = BenchmarkContext(cleanup.enter_context(spark), self._args.data, self._args.shrink)
        first_call_seconds, _ = time_call(lambda: run_workload(context, SMOTE, "small").release())
        print(
            f"\nCold start: {startup_seconds:.1f} s for Spark, "
            f"then {first_call_seconds:.1f} s for SMOTE on small.\n"
        )
        self._json_report |= {"spark_start": startup_seconds, "first_call": first_call_seconds}
        return context

    def _measure(self, context: BenchmarkContext, measurements: list[Measurement]) -> None:
        case = measurements[0].case
        with context.apply_partition_conf(case.table):
            if self._args.lower_bounds and case.interface == "python":
                self._time_lower_bounds(context, case.table)
            timing, result = self._runner.time_workload(context, case)
            for measurement in measurements:
                measurement.sparkimb = timing
                run_baseline = measurement.case.name in self._compared_names and measurement.passed
                with _capture_failure(measurement):
                    self._runner.compare_and_check(context, measurement, result, run_baseline)
            result.release()

    def _time_lower_bounds(self, context: BenchmarkContext, table: str) -> None:
        seconds_by_field = {
            field: self._runner.time_baseline(context, baseline, table)[0].seconds
            for field, baseline in LOWER_BOUNDS.items()
        }
        self._json_report.setdefault("lower_bounds", {})[table] = seconds_by_field
        self._record(results.add_lower_bounds, table, seconds_by_field)

    def _report(self, measurement: Measurement, is_result_valid: bool) -> None:
        print(markdown.format_row(measurement), flush=True)
        if is_result_valid:
            self._record(results.add_measurement, measurement)
        if self._args.json:
            self._json_report.setdefault("cases", []).append(
                {
                    "case": measurement.case.name,
                    "sparkimb": measurement.sparkimb,
                    "baseline": measurement.baseline,
                    "is_target_met": measurement.is_target_met,
                    "check_results": measurement.check_results,
                }
            )
            self._args.json.write_text(json.dumps(self._json_report, indent=2, default=asdict))

    def _record(self, add_record: Callable[..., results.Results], *arguments: Any) -> None:
        if self._args.shrink == 1 and not self._args.no_record:
            results.save_results(add_record(results.load_results(), *arguments))
