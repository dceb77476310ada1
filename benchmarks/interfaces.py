"""Adapters that run a case through the command line or Spark Connect."""

import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.case import Baseline, Case, Workload
from benchmarks.context import MASTER, BenchmarkContext
from benchmarks.processes import run_process

INTERFACES = ("python", "cli", "connect")


def adapt_to_interface(case: Case, interface: str) -> Case | None:
    """Return `case` for `interface`, or None if unsupported. An adapted case has no target."""
    if interface == case.interface:
        return case
    if case.label:
        return None
    case = replace(case, interface=interface, min_speedup=None, max_time_ratio=None)
    if interface == "connect":
        return case
    if not case.workload.build_cli_arguments:
        return None
    baseline = (
        make_subprocess_baseline(case.baseline)
        if case.baseline and case.baseline.process_name
        else None
    )
    return replace(case, workload=_make_cli_workload(case.workload), baseline=baseline)


class _CliResult:
    """The output files of a CLI run, with the attributes of the equivalent Python result."""

    #: `resample` is timed without --report.
    report = None

    def __init__(self, context: BenchmarkContext) -> None:
        self._context = context
        self._directory = tempfile.TemporaryDirectory()
        self.output_path = Path(self._directory.name, "rows")
        self.report_path = Path(self._directory.name, "job.json")
        self.release = self._directory.cleanup

    @property
    def data(self) -> Any:
        return self._context.spark.read.parquet(str(self.output_path))

    @property
    def scores(self) -> dict[str, float]:
        return json.loads(self.report_path.read_text())["scores"]


def _make_cli_workload(workload: Workload) -> Workload:
    def run(context: BenchmarkContext, table: str, **params: Any) -> _CliResult:
        assert workload.build_cli_arguments
        result = _CliResult(context)
        subcommand, options = workload.build_cli_arguments(context, table, **params)
        options["input"] = context.get_table_directory(table)
        if subcommand == "resample":
            options["output"] = result.output_path
        else:
            options["report"] = result.report_path
        conf = {"spark.master": MASTER, **context.get_partition_conf(table)}
        options["spark_conf"] = json.dumps(conf)
        argv = (f"--{name.replace('_', '-')}={value}" for name, value in options.items())
        run_process(Path(sys.executable).with_name("sparkimb"), subcommand, *argv)
        return result

    return Workload(workload.name, run, has_lazy_output=False)


def make_subprocess_baseline(baseline: Baseline, timeout: float | None = None) -> Baseline:
    """Run `baseline` in a subprocess. After `timeout` seconds it raises `TimeoutExpired`."""

    def run(context: BenchmarkContext, table: str) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as output_directory:
            command = sys.executable, "-m", "benchmarks.baselines", baseline.process_name
            run_process(
                *command, context.get_table_directory(table), output_directory, timeout=timeout
            )
            with np.load(Path(output_directory, "result.npz")) as result:
                return dict(result)

    return replace(baseline, name=f"{baseline.name}, as a process", run=run)
