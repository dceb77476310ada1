"""No copy of the input remains after an interrupt, a stopped session or the interpreter's exit."""

import signal
import subprocess
import sys
import time
from pathlib import Path
from threading import Event, Thread

import pytest
from pyspark.sql import Observation
from pyspark.sql import functions as F

from sparkimb import RandomUnderSampler
from tests.sampling.test_checkpointing import get_cached_block_ids, require_jvm

pytestmark = pytest.mark.portable

PROGRAM = """
import sys
from pathlib import Path
from pyspark.sql import SparkSession
from sparkimb import RandomUnderSampler

def resample_in_new_session():
    builder = SparkSession.builder.config("spark.sql.warehouse.dir", sys.argv[1])
    builder.config("spark.ui.enabled", "false").config("spark.sql.shuffle.partitions", "1")
    builder.config("spark.driver.extraJavaOptions", "-XX:TieredStopAtLevel=1")
    spark = builder.master("local[1]").getOrCreate()
    RandomUnderSampler(scratch="default").transform(spark.sql(sys.argv[2]))
    return spark

def print_has_files():
    print(any(Path(sys.argv[1]).rglob("*.parquet")))
"""
QUERY = "SELECT id, int(id < 3) AS label FROM range(10)"


@require_jvm
def test_scratch_tables_are_dropped_when_the_session_stops_and_at_exit(spark, tmp_path):
    statements = "s = resample_in_new_session(); print_has_files(); s.stop(); print_has_files()\n"
    statements += "resample_in_new_session(); print_has_files()"
    command = [sys.executable, "-c", PROGRAM + statements, str(tmp_path), QUERY]

    process = subprocess.run(command, capture_output=True, text=True)

    assert process.stdout.split() == ["True", "False", "True"], process.stderr
    assert list(tmp_path.iterdir()) == []


class Terminated(BaseException):
    pass


def test_an_interrupted_write_is_cancelled_and_deleted(spark, tmp_path):
    started, scratch, finished = tmp_path / "started", tmp_path / "scratch", Event()

    def block_last_row(row_id):
        if row_id == 9:
            Path(started).touch()
            time.sleep(600)
        return row_id

    def raise_terminated(*_):
        raise Terminated

    def interrupt_when_started():
        while not finished.wait(0.05):
            if started.exists():
                return signal.raise_signal(signal.SIGUSR1)

    df = spark.range(0, 10, 1, 2).select(F.udf(block_last_row, "long")("id").alias("label"))
    previous_handler = signal.signal(signal.SIGUSR1, raise_terminated)
    Thread(target=interrupt_when_started).start()
    try:
        with pytest.raises(Terminated):
            RandomUnderSampler(scratch=str(scratch)).transform(df)
    finally:
        finished.set()
        signal.signal(signal.SIGUSR1, previous_handler)

    assert list(scratch.iterdir()) == []
    if hasattr(df, "_jdf"):
        assert list(spark.sparkContext.statusTracker().getActiveJobsIds()) == []


@pytest.fixture
def checkpoint_directory(spark, tmp_path):
    spark.sparkContext.setCheckpointDir(str(tmp_path))
    yield tmp_path
    spark.sparkContext._jsc.sc().setCheckpointDir(None)


@require_jvm
@pytest.mark.parametrize("is_observed", [False, True])
def test_a_checkpoint_directory_holds_the_copy_until_its_release(
    spark, checkpoint_directory, is_observed
):
    df, observation, initial_blocks = (
        spark.sql(QUERY),
        Observation(),
        set(get_cached_block_ids(spark)),
    )
    df = df.observe(observation, F.count("id").alias("rows")) if is_observed else df

    result = RandomUnderSampler().resample(df)

    assert result.data.count() == 6
    assert set(get_cached_block_ids(spark)) <= initial_blocks
    assert any(checkpoint_directory.rglob("part-*"))
    assert not is_observed or observation.get == {"rows": 10}
    result.release()
    assert not any(checkpoint_directory.rglob("rdd-*"))


@require_jvm
def test_a_failed_copy_leaves_nothing_in_the_checkpoint_directory(spark, checkpoint_directory):
    df = spark.sql(QUERY).where("assert_true(id < 9, 'broken input') IS NULL")

    with pytest.raises(Exception, match="broken input"):
        RandomUnderSampler().resample(df)

    assert not any(checkpoint_directory.rglob("rdd-*"))
