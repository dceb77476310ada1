"""Real signals, sent to a job that runs in a subprocess of the test."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from pyspark.sql.utils import is_remote

from sparkimb.cli import signals
from sparkimb.cli.signals import SignalHandler, SignalInterrupt
from tests.subprocesses import get_clean_environment

ROOT = Path(__file__).parents[2]
#: The job, with a write whose tasks block until Spark kills them.
BLOCKED_WRITE = """
import time
from pathlib import Path

from pyspark.sql import functions as F

from sparkimb.cli.main import run_command
from sparkimb.io.output import Output

write, marker = Output.write, Path("../writing").absolute()


def block_in_writer(value):
    marker.touch()
    time.sleep(600)


def write_slowly(self, df, **options):
    try:
        blocked = df.withColumn("name", F.udf(block_in_writer)("name"))
        return write(self, blocked, **options | {"skip_rebalance": True})
    finally:
        print("Rows counted during cleanup:", df.count())


Output.write = write_slowly
run_command()
"""


def wait_until(condition, timeout_seconds=240):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.fixture
def default_handlers():
    """The handlers of a process that was started without nohup."""
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread gets signals")
    handlers = {signal.SIGTERM: signal.SIG_DFL, signal.SIGHUP: signal.SIG_DFL}
    handlers[signal.SIGINT] = signal.default_int_handler
    previous = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    yield handlers
    for number, handler in previous.items():
        signal.signal(number, handler)


@pytest.mark.portable
def test_sigterm_to_the_process_group_during_the_write_leaves_only_the_old_output(
    working_directory, default_handlers
):
    job_directory = working_directory / "job"
    for name in ("out", "scratch"):
        (job_directory / name).mkdir(parents=True)
    pq.write_table(pq.read_table("in.parquet"), job_directory / "out" / "part-00000.parquet")
    files_before = read_tree(job_directory)
    arguments = ["resample", "--input", "../in.parquet", "--output", "out", "--overwrite"]
    # A condition makes the job copy its input to scratch.
    arguments += ["--method", "rus", "--where", "x >= 0", "--scratch", "./scratch"]
    arguments += ["--spark-conf", "spark.driver.extraJavaOptions=-XX:TieredStopAtLevel=1"]
    environment = get_clean_environment()

    with subprocess.Popen(
        [sys.executable, "-c", BLOCKED_WRITE, *arguments],
        cwd=job_directory,
        env=environment | {"PYTHONPATH": str(ROOT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            wait_until(lambda: Path("writing").exists() or process.poll() is not None)
            assert process.poll() is None, process.communicate()
            new_files = read_tree(job_directory).keys() - files_before.keys()
            assert any(path.parent.name == "scratch" for path in new_files)
            assert any("_temporary" in path.parts for path in new_files)
            # `timeout` signals the command and then its process group.
            process.terminate()
            os.killpg(process.pid, signal.SIGTERM)
            stdout, stderr = process.communicate(timeout=240)
        finally:
            process.kill()

    assert process.returncode == 143, stderr
    assert stdout == "Rows counted during cleanup: 6\n"
    messages = [line for line in stderr.splitlines() if not line.startswith("[")]
    assert messages == ["sparkimb: interrupted by SIGTERM"]
    assert read_tree(job_directory) == files_before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_status_is_128_plus_the_signal(resample, default_handlers, monkeypatch, number):
    monkeypatch.setattr("sparkimb.cli.runner.read_input", lambda *_: signal.raise_signal(number))

    run = resample()

    assert run.status == 128 + number
    assert "sparkimb: interrupted" in run.err
    assert {number: signal.getsignal(number) for number in default_handlers} == default_handlers


@pytest.mark.portable
def test_signal_cancels_only_the_runs_spark_jobs(spark, default_handlers, tmp_path):
    def make_query(name):
        started, finish = tmp_path / f"{name}_started", tmp_path / "finish"

        def block(batches):
            started.touch()
            while not finish.exists():
                time.sleep(0.05)
            yield from batches

        return spark.range(3, numPartitions=1).mapInArrow(block, "id long")

    def send_signal():
        wait_until(lambda: len(list(tmp_path.glob("*_started"))) == 2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)

    caller_query, job_query, caller_rows = make_query("caller"), make_query("job"), []
    threads = [
        threading.Thread(target=lambda: caller_rows.extend(caller_query.collect())),
        threading.Thread(target=send_signal),
    ]
    try:
        with (
            pytest.raises(SignalInterrupt),
            SignalHandler() as handler,
            handler.attach_session(spark),
        ):
            for thread in threads:
                thread.start()
            job_query.collect()
        # Of two task slots, the caller's query contains one. So the cancelled task freed the other.
        assert spark.range(5, numPartitions=1).count() == 5
    finally:
        (tmp_path / "finish").touch()
        for thread in threads:
            thread.join()

    assert [row.id for row in caller_rows] == [0, 1, 2]


def test_jvm_call_that_never_returns_is_abandoned(spark, default_handlers, monkeypatch):
    if is_remote():
        pytest.skip("Spark Connect has no JVM calls")
    monkeypatch.setattr(signals, "CANCEL_TIMEOUT_SECONDS", 0.3)
    semaphore = spark._jvm.java.util.concurrent.Semaphore(0)

    def send_signal():
        wait_until(semaphore.hasQueuedThreads)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)

    with pytest.raises(SignalInterrupt), SignalHandler() as handler, handler.attach_session(spark):
        threading.Thread(target=send_signal).start()
        semaphore.acquire()

    semaphore.release()
    assert spark.range(2).count() == 2


def test_signal_does_not_interrupt_cleanup(default_handlers):
    steps = []

    with pytest.raises(SignalInterrupt, match="SIGHUP"), SignalHandler() as handler:
        handler.defer_signals()
        signal.raise_signal(signal.SIGHUP)
        signal.raise_signal(signal.SIGTERM)
        steps.append("released")

    assert steps == ["released"]


def test_nohup_and_a_callers_handler_keep_their_effect(default_handlers):
    received = []
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda number, _: received.append(number))

    with SignalHandler():
        signal.raise_signal(signal.SIGHUP)
        signal.raise_signal(signal.SIGTERM)

    assert received == [signal.SIGTERM]
