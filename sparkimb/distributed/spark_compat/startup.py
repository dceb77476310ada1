"""The Spark installation and the JVM of this process, before there is a session."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.find_spark_home import _find_spark_home
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession
from pyspark.sql.utils import is_remote


def find_spark_home() -> Path:
    return Path(_find_spark_home())


def get_gateway() -> Any:
    """Return the Py4J gateway, or None if this process has not connected to a JVM."""
    return SparkContext._gateway


def get_jvm_property(spark: Any, name: str) -> str:
    return spark._jvm.java.lang.System.getProperty(name, "")


def launch_jvm_in_new_process_group(conf: Mapping[str, str]) -> None:
    """Launch a JVM unless one is running. It still exits when this process closes its stdin."""
    if get_gateway() is None:
        spark_conf = SparkConf().setAll(list(conf.items()))
        SparkContext._ensure_initialized(
            gateway=launch_gateway(spark_conf, {"start_new_session": True})
        )


def read_jvm_conf() -> dict[str, str]:
    """Connect to the JVM, such as that of spark-submit, and return its Spark properties."""
    SparkContext._ensure_initialized()
    return dict(SparkConf().getAll())


def find_caller_session() -> SparkSession | None:
    """Return this thread's active session, or else the process's default one, if it is running."""
    try:
        spark: Any = SparkSession.active()
    except PySparkRuntimeError:
        if is_remote():
            return None
        spark = None
    if is_remote():
        return None if spark.is_stopped else spark
    if SparkContext._active_spark_context is None:
        return None
    # The caller may have a SparkContext and no session. Stopping a session would stop both.
    return spark if spark and spark.sparkContext._jsc else SparkSession.builder.getOrCreate()
