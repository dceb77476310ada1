"""Each test fails if Spark changes a private API that the command line and the writers use."""

import os
import subprocess
import sys
import uuid

import pytest
from pyspark.sql.utils import is_remote

from sparkimb.distributed.spark_compat import jdbc, jvm, startup
from tests.cli.test_signals import wait_until

pytestmark = pytest.mark.portable

LAUNCH_SCRIPT = """
import os
from sparkimb.distributed.spark_compat import startup

assert startup.get_gateway() is None and startup.find_caller_session() is None
startup.launch_jvm_in_new_process_group({"spark.sparkimb.test": "1"})
assert os.getpgid(startup.get_gateway().proc.pid) != os.getpgid(0)
assert startup.read_jvm_conf()["spark.sparkimb.test"] == "1"
"""


@pytest.fixture
def jvm_spark(spark):
    if is_remote():
        pytest.skip("Spark Connect has no JVM")
    return spark


def test_spark_home_contains_the_jars():
    assert list(startup.find_spark_home().glob("jars/spark-core_*.jar"))


def test_caller_session_is_the_running_session(spark):
    assert startup.find_caller_session() is spark


@pytest.mark.skipif(os.name != "posix", reason="Process groups need POSIX")
def test_jvm_is_launched_in_its_own_process_group_with_the_conf(jvm_spark):
    subprocess.run([sys.executable, "-c", LAUNCH_SCRIPT], check=True, timeout=120)


def test_interceptor_sees_jvm_calls_only_inside_its_block(jvm_spark):
    commands = []

    def record_command(send_command, command, *args, **kwargs):
        commands.append(command)
        return send_command(command, *args, **kwargs)

    with jvm.intercept_calls(jvm_spark, record_command):
        jvm_spark.conf.get("spark.sparkimb.inside", None)
    jvm_spark.conf.get("spark.sparkimb.outside", None)

    assert "sparkimb.inside" in "".join(commands)
    assert "sparkimb.outside" not in "".join(commands)


def test_jobs_are_listed_by_tag(jvm_spark):
    tag = uuid.uuid4().hex
    jvm_spark.sparkContext.addJobTag(tag)
    try:
        jvm_spark.range(1).collect()
    finally:
        jvm_spark.sparkContext.removeJobTag(tag)

    def list_statuses():
        return [job.status for job in jvm.list_tagged_jobs(jvm_spark, tag)]

    wait_until(lambda: list_statuses() == ["SUCCEEDED"])
    assert jvm.count_active_tasks(jvm_spark, tag) == 0


def test_hadoop_path_is_qualified_and_its_filesystem_has_the_options(jvm_spark, tmp_path):
    options = {"fs.file.impl.disable.cache": "true", "fs.sparkimb.test": "1"}

    filesystem, path = jvm.resolve_hadoop_path(jvm_spark, str(tmp_path), options)

    assert path.toString() == f"file:{tmp_path}"
    assert filesystem.getConf().get("fs.sparkimb.test") == "1"
    assert jvm.get_default_filesystem_uri(jvm_spark) == "file:///"


def test_jdbc_connection_creates_a_table_that_spark_finds(jvm_spark, tmp_path):
    system = jvm_spark._jvm.System
    system.setProperty("derby.stream.error.file", str(tmp_path / "derby.log"))
    options = {"url": f"jdbc:derby:memory:{uuid.uuid4().hex};create=true", "dbtable": "scores"}
    assert not jdbc.has_table(jvm_spark, options)

    with jdbc.open_connection(jvm_spark, options) as (connection, dialect, _):
        column = dialect.quoteIdentifier("a b")
        connection.createStatement().executeUpdate(f"CREATE TABLE scores ({column} INT)")

    assert jdbc.has_table(jvm_spark, options)
