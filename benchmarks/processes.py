"""Runs the commands and baselines that need a process of their own."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks.case import SelfTimedJob
from benchmarks.context import get_spark_conf, get_spark_environment
from benchmarks.timing import Timing, TimingPolicy

_ROOT = Path(__file__).parents[1]


def run_process(*command: object, cwd: Path = _ROOT, **options: Any) -> None:
    """Run `command` with the `options` of `subprocess.run`. If it fails, raise with its stderr."""
    process = subprocess.run(
        [*map(str, command)], capture_output=True, text=True, cwd=cwd, **options
    )
    if process.returncode:
        raise RuntimeError(
            f"{command[0]} exited with status {process.returncode}:\n{process.stderr}"
        )


def run_self_timed_job(
    job: SelfTimedJob, table_directory: Path, policy: TimingPolicy, release_directory: Path | None
) -> Timing:
    arguments = {"policy": asdict(policy), "table_directory": table_directory, **job.arguments}
    with tempfile.TemporaryDirectory() as name:
        # The job and its Python workers import these links before any installed package.
        directory = Path(name)
        (directory / "benchmarks").symlink_to(_ROOT / "benchmarks")
        if job.uses_release:
            assert release_directory
            (directory / "sparkimb").symlink_to(release_directory / "sparkimb")
            arguments |= {"release_directory": release_directory, "spark_conf": get_spark_conf()}
        output_path = directory / "timing.json"
        run_process(
            *(sys.executable, "-m", job.module, json.dumps(arguments, default=str), output_path),
            cwd=directory,
            env=os.environ | get_spark_environment() | {"PYTHONPATH": name},
        )
        return Timing(**json.loads(output_path.read_text()))
