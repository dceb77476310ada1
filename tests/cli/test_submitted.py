import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pyspark
import pytest

from tests.subprocesses import get_clean_environment

ROOT = Path(__file__).parents[2]
SECRET = "zebra7Quilt"
JOB_FILE = f"""
input = "in.parquet"
output = "out"
feature_cols = ["x"]
input_options = {{ password = "{SECRET}" }}

[spark_conf]
"spark.master" = "local[7]"
"spark.sql.shuffle.partitions" = 9
"spark.sql.parquet.compression.codec" = "gzip"
"spark.hadoop.fs.made.up.account.key" = "{SECRET}"
"""
# Each Python process records where it found the package, as it might also be installed.
IMPORT_AUDIT_HOOK = """
import os, sys

def log_import(event, arguments):
    if event == "exec" and getattr(arguments[0], "co_filename", "").endswith("sparkimb/errors.py"):
        with open(os.environ["IMPORTS"], "a") as file:
            print(os.getpid(), arguments[0].co_filename, file=file)

sys.addaudithook(log_import)
"""


@pytest.mark.parametrize(
    "properties_file", sorted(ROOT.glob("conf/*.conf")), ids=lambda path: path.name
)
def test_spark_submit_runs_a_zip_with_a_job_file_from_the_files_flag(
    working_directory, properties_file
):
    for name in ("submitted", "events"):
        Path(name).mkdir()
    Path("submitted/job.toml").write_text(JOB_FILE)
    Path("submitted/sitecustomize.py").write_text(IMPORT_AUDIT_HOOK)
    zip_command = [sys.executable, "-m", "zipfile", "-c", "sparkimb.zip", ROOT / "sparkimb"]
    subprocess.run(zip_command, check=True)
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "3",
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": (working_directory / "events").as_uri(),
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
    }
    spark_home = Path(pyspark.__file__).parent
    command = [spark_home / "bin" / "spark-submit", "--master", "local[2]"]
    command += ["--properties-file", properties_file]
    command += ["--driver-java-options", "-XX:TieredStopAtLevel=1"]
    command += [token for pair in settings.items() for token in ("--conf", "=".join(pair))]
    command += ["--py-files", "sparkimb.zip", "--files", "submitted/job.toml"]
    command += [ROOT / "jobs" / "resample.py", "--config", "job.toml", "--report", "r.json"]
    environment = get_clean_environment() | {
        "SPARK_HOME": str(spark_home),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
        "PYTHONPATH": str(working_directory / "submitted"),
        "IMPORTS": str(working_directory / "imports"),
    }

    run = subprocess.run(command, env=environment, capture_output=True, text=True)

    assert run.returncode == 0, run.stdout[-3000:] + run.stderr[-3000:]
    assert Counter(pq.read_table("out")["label"].to_pylist()) == {0: 9, 1: 9}
    assert json.loads(Path("r.json").read_text())["after"] == {"0": 9, "1": 9}
    assert 1 <= len(list(Path("out").glob("*.gz.parquet"))) <= 3

    imports = Path("imports").read_text().splitlines()
    assert len(imports) >= 2, "the driver and a worker"
    assert all("sparkimb.zip/sparkimb/" in line for line in imports)

    (log,) = Path("events").glob("local-*")
    events = list(map(json.loads, log.read_text().splitlines()))
    spark_properties = next(
        event["Spark Properties"] for event in events if "Spark Properties" in event
    )
    assert (spark_properties["spark.master"], spark_properties["spark.sql.shuffle.partitions"]) == (
        "local[2]",
        "3",
    )
    lines = [line for line in properties_file.read_text().splitlines() if not line.startswith("#")]
    for key, value in map(str.split, lines):
        assert (
            key in (*settings, "spark.master")
            or key.endswith("Options")
            or spark_properties[key] == value
        )
    assert SECRET not in log.read_text() + run.stdout + run.stderr
