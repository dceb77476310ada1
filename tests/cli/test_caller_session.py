"""A session that the caller started is left running, with the settings that it had."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from sparkimb.cli.caller_session import override_settings
from tests.cli.support import run_python

pytestmark = pytest.mark.portable


def get_settings(spark):
    return {row.key: row.value for row in spark.sql("SET").collect()}


@pytest.mark.parametrize(("label_col", "expected_status"), [("label", 0), ("missing", 1)])
def test_job_in_another_thread_leaves_the_session_unchanged(
    spark, sparkimb, tmp_path, label_col, expected_status
):
    path = tmp_path / "in.csv"
    path.write_text("label,prediction,city\n1,1,Orléans\n0,1,Nîmes\n0,0,Sète\n", "windows-1252")
    arguments = ["evaluate", "--input", path, "--encoding", "windows-1252"]
    arguments += ["--spark-conf", "spark.sql.shuffle.partitions=3,my.setting=1"]
    arguments += ["--spark-conf", "spark.sql.adaptive.enabled=false", "--label-col", label_col]
    settings_before = get_settings(spark)

    with ThreadPoolExecutor(1) as executor:
        run = executor.submit(sparkimb, *arguments).result()

    assert run.status == expected_status, run.err
    assert "Starting Spark" not in run.err
    assert get_settings(spark) == settings_before
    assert spark.range(3).count() == 3


def test_rejected_setting_undoes_the_earlier_ones(spark, sparkimb):
    settings_before = get_settings(spark)

    run = sparkimb(
        *("evaluate", "--input", "in.parquet"),
        *("--spark-conf", "my.setting=1,spark.sql.shuffle.partitions=many"),
    )

    assert "spark.sql.shuffle.partitions" in run.error
    assert get_settings(spark) == settings_before


def test_last_concurrent_job_restores_only_what_the_jobs_changed(spark):
    first, second = (override_settings(spark, {"my.setting": value}) for value in "ab")

    first.__enter__()
    second.__enter__()
    spark.conf.set("callers.setting", "c")
    first.__exit__(None, None, None)
    assert spark.conf.get("my.setting") == "b"
    second.__exit__(None, None, None)

    assert spark.conf.get("my.setting", None) is None
    assert spark.conf.get("callers.setting") == "c"
    spark.conf.unset("callers.setting")


def test_spark_context_without_a_session_is_left_running(working_directory):
    program = """
from pyspark import SparkConf, SparkContext
from sparkimb.cli.main import main

conf = SparkConf().set("spark.ui.enabled", "false").set("spark.driver.host", "127.0.0.1")
context = SparkContext("local[1]", conf=conf)
status = main(["evaluate", "--input", "missing.parquet"])
print(status, context._jsc.sc().isStopped())
"""
    run = run_python("-c", program, SPARK_LOCAL_IP="127.0.0.1")

    assert run.stdout.split() == ["1", "False"], run.stderr
