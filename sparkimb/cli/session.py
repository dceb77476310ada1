"""A job's Spark session: the caller's, or a new one, by default local and sized to the machine."""

import atexit
import logging
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession
from pyspark.sql.utils import is_remote

from sparkimb.cli.caller_session import override_settings
from sparkimb.cli.class_archive import open_class_archive
from sparkimb.cli.connectors import check_package_resolution, configure_connectors
from sparkimb.cli.console import attach_phase_handler
from sparkimb.cli.installation import SparkInstallation, find_java
from sparkimb.cli.job import Job
from sparkimb.cli.submitted import get_submitted_settings, is_submitted
from sparkimb.distributed.spark_compat import worker_daemon
from sparkimb.distributed.spark_compat.startup import (
    find_caller_session,
    get_gateway,
    launch_jvm_in_new_process_group,
)
from sparkimb.errors import SparkimbError, format_items
from sparkimb.io.credentials import SECRET_NAME_PATTERN, Credentials, mask_credentials
from sparkimb.io.locations import Location
from sparkimb.ml.stages import get_first_param
from sparkimb.progress import log_phase

#: Set to two partitions per core. With fewer, a stage ends with one straggler task.
PARTITION_COUNT_SETTINGS = ("spark.sql.shuffle.partitions", "spark.sql.files.minPartitionNum")
#: Spark redacts matching settings and options from its UI, plans and event log.
_REDACTION = {"spark.redaction.regex": SECRET_NAME_PATTERN + r"|://[^\s/]*:\S*@"}
_JAVA_OPTIONS = "spark.driver.extraJavaOptions"
#: By default the optimizing JIT compiler takes half of a short job's CPU time, mostly for planning
#: code that never recovers that cost. Code that runs for each row soon reaches these thresholds.
_STARTUP_JVM_OPTIONS = (
    "-XX:MetaspaceSize=256m "  # Each increase of this limit costs a full collection.
    "-XX:Tier4InvocationThreshold=40000 -XX:Tier4MinInvocationThreshold=10000 "
    "-XX:Tier4CompileThreshold=100000 -XX:Tier4BackEdgeThreshold=400000"
)
_LOOPBACK = "127.0.0.1"
#: A socket's path may have 103 bytes on macOS, and Spark's file names take 43.
_MAX_SOCKET_DIRECTORY_BYTES = 60
_CGROUP_LIMIT_FILES = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]
_JAVA_REMEDY = "Install Java 17, 21 or 25, and put `java` on PATH or set JAVA_HOME."


class _JobDescriptionHandler(logging.Handler):
    def __init__(self, spark: SparkSession) -> None:
        super().__init__()
        self._context = spark.sparkContext

    def emit(self, record: logging.LogRecord) -> None:
        self._context.setJobDescription(f"sparkimb: {record.getMessage()}")


@contextmanager
def open_session(
    job: Job, *, needs_catalog: bool, locations: Sequence[Location] = ()
) -> Iterator[SparkSession]:
    """Yield a session that names Spark jobs by phase. Stop it on exit if it was started here."""
    conf = {key: str(value) for key, value in (job.get_value(job.spark_conf) or {}).items()}
    with ExitStack() as cleanup:
        if spark := find_caller_session():
            cleanup.enter_context(override_settings(spark, conf))
        else:
            log_phase("Starting Spark")
            spark = cleanup.enter_context(_start_session(job, conf, needs_catalog, locations))
        if not is_remote():
            context, key = spark.sparkContext, "spark.job.description"
            previous: Any = context.getLocalProperty(key)  # None clears the property.
            cleanup.callback(context.setLocalProperty, key, previous)
            cleanup.enter_context(attach_phase_handler(_JobDescriptionHandler(spark)))
        yield spark


def get_local_settings() -> dict[str, str]:
    """Return the Spark settings for local mode, sized to the available memory."""
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for limit_file in _CGROUP_LIMIT_FILES:
        with suppress(OSError, ValueError):  # No such file, or "max".
            memory_bytes = min(memory_bytes, int(Path(limit_file).read_text()))
    return {
        "spark.master": "local[*]",
        # The other half is for the Python workers, which run the neighbor search.
        "spark.driver.memory": f"{max(512, memory_bytes // 2 >> 20)}m",
        # Batches are megabytes each. G1 handles them slowly, and a growing heap faults in pages.
        _JAVA_OPTIONS: "-XX:+UseParallelGC -XX:MaxNewSize=1g -XX:InitialRAMPercentage=10"
        + " -XX:+UseTransparentHugePages" * (sys.platform == "linux"),
        "spark.driver.host": _LOOPBACK,
        "spark.driver.bindAddress": _LOOPBACK,
        "spark.ui.showConsoleProgress": "false",
        "spark.python.sql.dataFrameDebugging.enabled": "false",
        "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
        "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    }


def configure_unix_sockets() -> dict[str, str]:
    """Use Unix sockets: TCP between Spark and a worker can hang under gigabytes of traffic."""
    # Spark does not authenticate these sockets, so the directory must be private to its owner.
    directory = tempfile.mkdtemp()
    # The JVM outlives the job, and any later session of this process inherits its settings.
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    if len(os.fsencode(directory)) > _MAX_SOCKET_DIRECTORY_BYTES:
        return {}
    prefix = "spark.python.unix.domain.socket"
    return {f"{prefix}.enabled": "true", f"{prefix}.dir": directory}


def _configure_worker_daemon(installation: SparkInstallation) -> dict[str, str]:
    # The daemon starts before Spark adds --py-files, which may be the workers' copy of sparkimb.
    if not installation.is_pyspark_package or "spark.submit.pyFiles" in installation.settings:
        return {}
    key = "spark.python.daemon.module"
    return {key: installation.settings.get(key, worker_daemon.__name__)}


def _start_session(
    job: Job, conf: dict[str, str], needs_catalog: bool, locations: Sequence[Location]
) -> AbstractContextManager[SparkSession]:
    """Return a context manager that stops the new session on exit."""
    if "SPARK_REMOTE" in os.environ or "spark.remote" in conf:
        return _get_or_create(conf)
    if is_submitted():
        return _attach_to_spark_submit(job, conf)
    conf = configure_connectors(conf, locations)
    conf = {"spark.app.name": f"sparkimb {job.command}", **_REDACTION, **conf}
    if not conf.get("spark.master", "local").startswith("local"):
        return _launch_jvm(conf, job)
    # Spark's default catalog is in memory; Hive's persists in the working directory.
    catalog = {"spark.sql.catalogImplementation": "hive"} if needs_catalog else {}
    return _open_local_session(job, catalog | conf)


@contextmanager
def _open_local_session(job: Job, job_conf: dict[str, str]) -> Iterator[SparkSession]:
    os.environ["PYSPARK_PYTHON"] = os.environ["PYSPARK_DRIVER_PYTHON"] = sys.executable
    os.environ.setdefault("SPARK_LOCAL_IP", _LOOPBACK)  # The Spark UI listens here.
    conf = get_local_settings() | configure_unix_sockets() | job_conf
    installation = SparkInstallation(conf)
    conf |= _configure_worker_daemon(installation)
    with ExitStack() as cleanup:
        archive = None
        if _JAVA_OPTIONS not in job_conf and get_gateway() is None:
            archive = cleanup.enter_context(open_class_archive(installation))
            archive_options = archive.get_jvm_options() if archive else ""
            conf[_JAVA_OPTIONS] += f" {_STARTUP_JVM_OPTIONS} {archive_options}"
        spark = cleanup.enter_context(_launch_jvm(conf, job))
        for key in PARTITION_COUNT_SETTINGS:
            if key not in job_conf:
                spark.conf.set(key, 2 * spark.sparkContext.defaultParallelism)
        if address := spark.sparkContext.uiWebUrl:
            log_phase(f"The Spark UI is at {address}")
        yield spark
        # A dry run, like a failed job, loads too few of the classes.
        if archive and not job.get_value(job.dry_run):
            archive.update(spark)


def _attach_to_spark_submit(job: Job, conf: dict[str, str]) -> SparkSession:
    """spark-submit's settings override the job's, and the job cannot redact its log."""
    for role in ("input", "output"):
        path = get_first_param(job, role)
        if path and mask_credentials(path) != path:
            raise SparkimbError(
                f"The {role} {mask_credentials(path)} contains a credential, and spark-submit "
                f"would log it. Give it in --{role}-options or --spark-conf instead."
            )
    submit_conf = get_submitted_settings()
    if overridden_keys := [key for key in conf if submit_conf.get(key, conf[key]) != conf[key]]:
        log_phase(f"Keeping spark-submit's {format_items(overridden_keys)}")
    job_conf = _REDACTION | conf
    return _get_or_create({key: value for key, value in job_conf.items() if key not in submit_conf})


def _get_or_create(conf: Mapping[str, str]) -> SparkSession:
    return SparkSession.builder.config(map=dict(conf)).getOrCreate()


def _create_in_new_process_group(conf: Mapping[str, str]) -> SparkSession:
    """Cleanup needs the JVM, and `timeout` or a hangup signals the job's whole process group."""
    launch_jvm_in_new_process_group(conf)
    return _get_or_create(conf)


def _launch_jvm(conf: Mapping[str, str], job: Job) -> SparkSession:
    """Start a JVM. Without --verbose, its output goes to a file that is read only on failure."""
    if not find_java():
        java_home = os.environ.get("JAVA_HOME")
        searched = f"in JAVA_HOME ({java_home})" if java_home else "on PATH"
        raise SparkimbError(f"Spark needs Java, and there is none {searched}. {_JAVA_REMEDY}")
    credentials = job.get_credentials()
    if job.get_value(job.verbose):
        with _open_masking_pipe(credentials) as pipe, _redirect_output(pipe):
            return _create_in_new_process_group(conf)
    with tempfile.TemporaryFile() as log:
        try:
            with _redirect_output(log):
                return _create_in_new_process_group(conf)
        except PySparkRuntimeError as error:
            log.seek(0)
            startup_log = " ".join(credentials.mask(log.read().decode(errors="replace")).split())
            check_package_resolution(startup_log)
            if "UnsupportedClassVersionError" in startup_log:
                raise SparkimbError(f"This Java is too old for Spark. {_JAVA_REMEDY}") from error
            cause = (startup_log or str(error))[:300].rstrip(".")
            raise SparkimbError(
                f"Spark did not start: {cause}. Add --verbose for the details."
            ) from error


def _open_masking_pipe(credentials: Credentials) -> IO[bytes]:
    """Return a pipe that forwards each line to stderr with `credentials` masked."""
    (read_fd, write_fd), stderr_fd = os.pipe(), os.dup(2)

    def forward_lines() -> None:
        with os.fdopen(read_fd, "rb") as lines, os.fdopen(stderr_fd, "wb", buffering=0) as output:
            for line in lines:
                with suppress(OSError):  # Spark would hang if the pipe were not drained.
                    output.write(credentials.mask(line.decode(errors="replace")).encode())

    threading.Thread(target=forward_lines, daemon=True).start()
    return os.fdopen(write_fd, "wb")


@contextmanager
def _redirect_output(log: IO[bytes]) -> Iterator[None]:
    """Redirect stdout and stderr to `log`. A process started in the block keeps writing to it."""
    with ExitStack() as restore:
        for descriptor in (1, 2):
            saved_fd = os.dup(descriptor)
            restore.callback(os.close, saved_fd)
            restore.callback(os.dup2, saved_fd, descriptor)
            os.dup2(log.fileno(), descriptor)
        yield
