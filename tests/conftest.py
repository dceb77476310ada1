"""The one Spark session that every test shares.

SPARKIMB_TEST_SPARK=connect runs the tests through a local Spark Connect server.
SPARKIMB_TEST_ANSI=true or false overrides Spark's default for ANSI mode.
SPARKIMB_TEST_CODEGEN=true compiles queries, as Spark does by default, instead of interpreting them.
SPARKIMB_TEST_MAX_CASES=2 runs only that many evenly spaced cases of each parametrized test.
A test marked `portable` must pass there and on the oldest supported versions: see scripts/test.
"""

import os
import shlex
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from pyspark.sql import SparkSession

from sparkimb import SMOTE
from sparkimb.cli.class_archive import CACHE_DIRECTORY_VARIABLE, open_class_archive
from sparkimb.cli.installation import SparkInstallation
from sparkimb.distributed.spark_compat import worker_daemon
from tests.subprocesses import FAST_STARTUP_JVM_OPTIONS

ROOT = Path(__file__).parents[1]

# Every example is a Spark job, so there are few of them and a failure is not shrunk.
settings.register_profile(
    "spark",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=4,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("spark")

# These need connectors and servers, and are collected only when named: see scripts/test --lake.
collect_ignore = ["lake"]

#: The tests run thousands of jobs on a few rows each, so fixed costs dominate.
SMALL_JOB_SETTINGS = {
    "spark.driver.extraJavaOptions": "-XX:+UseSerialGC -Xms1g -XX:+UseTransparentHugePages",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.ui.explainMode": "simple",
    "spark.sql.ui.retainedExecutions": "10",
    "spark.sql.shuffle.partitions": "2",
    "spark.shuffle.compress": "false",
    "spark.shuffle.checksum.enabled": "false",
    "spark.broadcast.compress": "false",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    "spark.python.daemon.module": worker_daemon.__name__,
    "spark.python.unix.domain.socket.enabled": "true",
}
#: Compiling a query takes longer than interpreting it on a few rows.
NO_CODEGEN_SETTINGS = {
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
}


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    max_cases = int(os.environ.get("SPARKIMB_TEST_MAX_CASES", 0))
    if not max_cases:
        return
    cases = defaultdict(list)
    for item in items:
        cases[item.path, item.originalname].append(item)
    selected = {
        group[index * len(group) // max_cases]
        for group in cases.values()
        for index in range(max_cases)
    }
    config.hook.pytest_deselected(items=[item for item in items if item not in selected])
    items[:] = [item for item in items if item in selected]


@pytest.fixture(scope="session")
def extra_spark_settings():
    """Settings that a directory's conftest.py adds to the session, by overriding this fixture."""
    return {}


@pytest.fixture(scope="session", autouse=True)
def class_archive():
    """Give every JVM of the tests, including those of subprocesses, one archive of classes."""
    os.environ[CACHE_DIRECTORY_VARIABLE] = str(ROOT / ".pytest_cache" / "class-archives")
    os.environ["SPARK_SUBMIT_OPTS"] = FAST_STARTUP_JVM_OPTIONS
    with open_class_archive(SparkInstallation({})) as archive:
        if archive:  # A JVM that starts before the archive exists ignores the option.
            archive_option = shlex.quote(f"-XX:SharedArchiveFile={archive.path}")
            os.environ["SPARK_SUBMIT_OPTS"] += f" {archive_option} -Xlog:disable"
        yield archive


def update_class_archive(archive, spark, output_directory):
    if archive.recording_path:  # Load the classes of a typical job.
        df = spark.range(30).selectExpr("double(id) AS x", "id < 10 AS label")
        SMOTE(feature_cols=["x"]).transform(df).write.parquet(str(output_directory / "rows"))
    archive.update(spark)


@pytest.fixture(scope="session")
def spark(tmp_path_factory, extra_spark_settings, class_archive):
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    os.environ["PYSPARK_PYTHON"] = sys.executable
    # Workers must find the checkout even when it is not installed.
    paths = [str(ROOT), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    options = {
        "spark.driver.host": "127.0.0.1",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.sql.execution.arrow.pyspark.validateSchema.enabled": "true",
        **SMALL_JOB_SETTINGS,
        **({} if os.environ.get("SPARKIMB_TEST_CODEGEN") == "true" else NO_CODEGEN_SETTINGS),
        **extra_spark_settings,
    }
    if ansi := os.environ.get("SPARKIMB_TEST_ANSI"):
        options["spark.sql.ansi.enabled"] = str(ansi.lower() in ("1", "true", "on")).lower()
    connect = os.environ.get("SPARKIMB_TEST_SPARK") == "connect"
    # Only the full suite, which runs in parallel, starts enough JVMs to recover a build's cost.
    updates_archive = class_archive and not connect and os.getenv("PYTEST_XDIST_WORKER") == "gw0"
    if updates_archive:
        options["spark.driver.extraJavaOptions"] += f" {class_archive.get_jvm_options()}"
    builder = SparkSession.builder.appName("sparkimb tests").config(map=options)
    session = (builder.remote if connect else builder.master)("local[2]").getOrCreate()
    if updates_archive:
        update_class_archive(class_archive, session, tmp_path_factory.mktemp("warm-up"))
    yield session
    session.stop()


@pytest.fixture
def compiled_queries(spark):
    """Use Spark's default code generation, where its interpreter is slow or has a bug."""
    previous = {name: spark.conf.get(name) for name in NO_CODEGEN_SETTINGS}
    for name, value in zip(NO_CODEGEN_SETTINGS, ("true", "FALLBACK"), strict=True):
        spark.conf.set(name, value)
    yield
    for name, value in previous.items():
        spark.conf.set(name, value)
