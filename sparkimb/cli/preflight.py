"""Checks of local files that need no Spark session, so that a bad path fails early."""

import glob
import os
import re
from pathlib import Path

from sparkimb.cli.job import Job
from sparkimb.cli.submitted import get_submitted_settings
from sparkimb.distributed.spark_compat.startup import find_caller_session, find_spark_home
from sparkimb.errors import SparkimbError
from sparkimb.io.locations import URI, Location, is_glob
from sparkimb.io.overlap import paths_overlap

_DEFAULT_FS_KEYS = re.compile(r"fs\.default(FS|\.name)", re.IGNORECASE)


def check_local_files(job: Job, source: Location, target: Location | None) -> None:
    """Raise if the input is a missing local path, or if the report cannot be written."""
    if _is_file_path(source) and (path := _find_local_path(job, source.name)):
        _require_input(source, path)
    if report_file := job.get_report_file():
        paths = [location.name for location in (source, target) if location and location.is_path]
        # `ReportFile.check` has a more specific error for an overlap.
        if not any(paths_overlap(report_file.name, path) for path in paths):
            report_file.check_writable()


def _is_file_path(source: Location) -> bool:
    """Whether the name is only a path. Other connectors take table names and version suffixes."""
    if source.is_path and source.format in ("delta", "iceberg"):
        return not re.search("[@#]", source.name) and (
            source.format == "delta" or "/" in source.name
        )
    return source.is_plain_files


def _find_local_path(job: Job, name: str) -> Path | None:
    """Return the path if a new Spark session is certain to look for it on this machine."""
    spark_conf = job.get_value(job.spark_conf) or {}
    if find_caller_session() or "SPARK_REMOTE" in os.environ or "spark.remote" in spark_conf:
        return None
    uri = URI.match(name)
    if uri:
        return Path(uri["path"]) if uri["scheme"] == "file" else None
    keys = [*spark_conf, *job.get_input_location().options, *get_submitted_settings()]
    if _DEFAULT_FS_KEYS.search(" ".join(keys)):
        return None
    return None if _has_hadoop_configuration() else Path(name).expanduser()


def _has_hadoop_configuration() -> bool:
    """Whether a file or a variable could give Spark another default file system."""
    variables = ("HADOOP_CONF_DIR", "YARN_CONF_DIR", "SPARK_DIST_CLASSPATH")
    submit_arguments = os.environ.get("PYSPARK_SUBMIT_ARGS", "")
    if any(map(os.environ.get, variables)) or _DEFAULT_FS_KEYS.search(submit_arguments):
        return True
    directory = Path(os.environ.get("SPARK_CONF_DIR") or find_spark_home() / "conf")
    names = ("core-site.xml", "hive-site.xml", "spark-defaults.conf", "spark-env.sh")
    return any((directory / name).exists() for name in names)


def _require_input(source: Location, path: Path) -> None:
    if path.exists():
        return
    if not is_glob(source.name):
        raise SparkimbError(f"The input {source} does not exist. Check the path.")
    # Only * and ? mean the same to Python and to Hadoop.
    if not re.search(r"[\[{\\]", source.name):
        matches = glob.iglob(str(path), include_hidden=True)  # noqa: PTH207
        if next(matches, None) is None:
            raise SparkimbError(f"The input {source} matches no file. Check the pattern.")
