"""Runs checks on a cluster of two executor processes on the loopback interface."""

import json
import os
import subprocess
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyspark

from benchmarks.cluster.cluster_check import ClusterCheckResult

_ROOT = Path(__file__).parents[2]
RESAMPLE_JOB = _ROOT / "jobs" / "resample.py"
_EXECUTOR_MIB = 2048

#: The module name of a check, and the arguments of its `run_check`.
CheckCall = tuple[str, Mapping[str, Any]]


def submit_checks(
    calls: Mapping[str, CheckCall],
    directory: Path,
    conf: Mapping[str, str] | None = None,
    master: str = f"local-cluster[2,1,{_EXECUTOR_MIB}]",
) -> dict[str, ClusterCheckResult]:
    """Run `calls` in one application, which writes all its files to `directory`."""
    (directory / "calls.json").write_text(json.dumps(calls, default=str))
    (directory / "events").mkdir()
    spark_conf = {
        "spark.driver.memory": "1g",
        "spark.executor.memory": f"{_EXECUTOR_MIB}m",
        "spark.driver.host": "127.0.0.1",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.cores.max": "2",
        "spark.sql.shuffle.partitions": "4",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": "0",
        "spark.ui.enabled": "false",
        "spark.log.level": "WARN",
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": (directory / "events").as_uri(),
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
        **(conf or {}),
    }
    spark_home = _create_spark_home(directory)
    command = [str(spark_home / "bin" / "spark-submit"), "--py-files", str(_build_zip(directory))]
    command += ["--master", master]
    for key, value in spark_conf.items():
        command += ["--conf", f"{key}={value}"]
    command.append(str(Path(__file__).with_name("driver.py")))
    environment = os.environ | {
        "SPARK_HOME": str(spark_home),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(directory / "local"),
        "PYSPARK_PYTHON": sys.executable,
        "PYSPARK_DRIVER_PYTHON": sys.executable,
    }
    # The code must come from the zip, and the session from this command.
    for name in ("PYTHONPATH", "SPARK_REMOTE", "SPARK_CONNECT_MODE_ENABLED"):
        environment.pop(name, None)
    log_path = directory / "driver.log"
    with log_path.open("w") as output:
        process = subprocess.run(
            command, cwd=directory, env=environment, stdout=output, stderr=output
        )
    if process.returncode:
        # The cause is near the start, and the executors' shutdown fills the end.
        lines = [line for line in log_path.read_text().splitlines() if not line.startswith("\t")]
        raise RuntimeError("\n".join(["spark-submit failed. Its log begins:", *lines[:200]]))
    results = json.loads((directory / "results.json").read_text())
    return {name: ClusterCheckResult(**fields) for name, fields in results.items()}


def _build_zip(directory: Path) -> Path:
    with zipfile.ZipFile(directory / "sparkimb.zip", "w") as archive:
        for package in ("sparkimb", "benchmarks"):
            for file in (_ROOT / package).rglob("*.py"):
                archive.write(file, file.relative_to(_ROOT))
    return directory / "sparkimb.zip"


def _create_spark_home(directory: Path) -> Path:
    """Symlink the installed Spark, because executors write their files under SPARK_HOME."""
    spark_home = directory / "spark"
    spark_home.mkdir()
    for subdirectory in ("bin", "jars", "python"):
        (spark_home / subdirectory).symlink_to(Path(pyspark.__file__).with_name(subdirectory))
    return spark_home
