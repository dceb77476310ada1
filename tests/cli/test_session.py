"""Starting and configuring the Spark session of a job."""

from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from pyspark.sql.utils import is_remote

from sparkimb.cli.class_archive import CACHE_DIRECTORY_VARIABLE, open_class_archive
from sparkimb.cli.commands.resample import Resample
from sparkimb.cli.installation import SparkInstallation
from sparkimb.cli.session import get_local_settings, open_session
from sparkimb.progress import log_phase
from tests.cli.support import ROOT, run_python
from tests.subprocesses import FAST_STARTUP_JVM_OPTIONS

SMOTE_ARGUMENTS = ["resample", "--input", "in.parquet", "--output", "out", "--feature-cols", "x"]


@pytest.fixture
def corrupt_archive_path(tmp_path_factory, monkeypatch):
    monkeypatch.setenv(CACHE_DIRECTORY_VARIABLE, str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("SPARK_SUBMIT_OPTS", FAST_STARTUP_JVM_OPTIONS)
    with open_class_archive(SparkInstallation(get_local_settings())) as archive:
        archive.path.write_bytes(b"corrupt" * 1000)
    return archive.path


def test_command_starts_spark_and_prints_only_its_own_lines(
    working_directory, corrupt_archive_path
):
    run = run_python("-m", "sparkimb", *SMOTE_ARGUMENTS, PYSPARK_PYTHON="another-python")

    assert run.returncode == 0, run.stderr
    assert not corrupt_archive_path.exists()
    assert Counter(pq.read_table("out")["label"].to_pylist()) == {0: 9, 1: 9}
    assert [line for line in run.stderr.splitlines() if " s] " not in line] == []
    assert "Writing out" in run.stderr
    assert ["1", "3", "9"] in [line.split() for line in run.stdout.splitlines()]
    assert run.stdout.count("Adjusted:") == 1  # Three rows cannot have five neighbours.
    assert sorted(path.name for path in working_directory.iterdir()) == ["in.parquet", "out"]


#: The process that forks Spark's workers logs its socket's directory and permissions.
SOCKET_AUDIT_HOOK = """
import os, sys

def log_bind(event, arguments):
    if event == "socket.bind" and any(name.endswith("daemon") for name in sys.orig_argv):
        address = arguments[1]
        parent = os.path.dirname(address) if isinstance(address, str) else None
        with open(os.environ["SOCKET_LOG"], "a") as file:
            print(*([parent, oct(os.stat(parent).st_mode)[-3:]] if parent else ["tcp"]), file=file)

sys.addaudithook(log_bind)
"""


def get_worker_socket_info(working_directory, temp_directory):
    (working_directory / "sitecustomize.py").write_text(SOCKET_AUDIT_HOOK)
    socket_log = working_directory / "sockets.log"
    run = run_python(
        "-m",
        "sparkimb",
        *SMOTE_ARGUMENTS,
        PYTHONPATH=str(working_directory),
        SOCKET_LOG=str(socket_log),
        TMPDIR=str(temp_directory),
    )
    assert run.returncode == 0, run.stderr
    return socket_log.read_text().split()


def test_commands_workers_listen_in_a_private_directory_that_is_then_removed(working_directory):
    socket_directory, mode = get_worker_socket_info(working_directory, "/tmp")

    assert mode == "700"
    assert not Path(socket_directory).exists()


def test_workers_fall_back_to_tcp_if_the_socket_path_is_too_long(working_directory):
    (long_path := working_directory / ("deep" * 20)).mkdir()

    assert get_worker_socket_info(working_directory, long_path) == ["tcp"]


def test_program_can_start_its_own_spark_after_a_job(working_directory):
    program = f"""
from pyspark.sql import SparkSession
from sparkimb.cli.main import main

main({SMOTE_ARGUMENTS})
spark = SparkSession.builder.getOrCreate()
print(spark.sparkContext.parallelize([1, 2, 3]).sum())
"""
    run = run_python("-c", program, TMPDIR="/tmp")

    assert run.returncode == 0, run.stderr
    assert run.stdout.splitlines()[-1] == "6"


def test_missing_java_prints_one_error_line(working_directory):
    run = run_python(
        ROOT / "jobs" / "resample.py", *SMOTE_ARGUMENTS[1:], JAVA_HOME=str(working_directory)
    )

    assert run.returncode == 1
    assert run.stderr.splitlines()[-1].startswith("sparkimb: error: Spark needs Java")
    assert "Traceback" not in run.stderr


def test_spark_jobs_are_named_after_the_phase(spark):
    if is_remote():
        pytest.skip("Spark Connect has no job descriptions")
    description = spark.sparkContext.getLocalProperty

    with open_session(Resample(), needs_catalog=False):
        log_phase("Counting")
        assert description("spark.job.description") == "sparkimb: Counting"

    assert description("spark.job.description") is None
    assert spark.range(1).count() == 1  # The caller's session is left running.
