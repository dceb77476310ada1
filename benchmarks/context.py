"""The Spark session and the tables that all cases share."""

import os
import secrets
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

from benchmarks.baselines import CORE_COUNT
from benchmarks.shapes import PARTITION_COUNTS
from benchmarks.workloads import ensure_table
from sparkimb.cli.session import (
    PARTITION_COUNT_SETTINGS,
    configure_unix_sockets,
    get_local_settings,
)

MASTER = f"local[{CORE_COUNT}]"
_LOOPBACK = "127.0.0.1"
_CONNECT_PORT_KEY = "spark.connect.grpc.binding.port"


def get_spark_environment() -> dict[str, str]:
    return {"SPARK_LOCAL_IP": _LOOPBACK, "PYSPARK_PYTHON": sys.executable}


def get_spark_conf() -> dict[str, str]:
    """Return the CLI's local-mode configuration, on two cores."""
    return {
        **get_local_settings(),
        **configure_unix_sockets(),
        "spark.master": MASTER,
        **dict.fromkeys(PARTITION_COUNT_SETTINGS, str(2 * CORE_COUNT)),
        "spark.ui.enabled": "false",
        "spark.log.level": "ERROR",
    }


def start_spark(serve_connect: bool = False) -> SparkSession:
    os.environ.update(get_spark_environment())
    conf = get_spark_conf()
    if serve_connect:
        # The server and the client both read this token, which excludes other local users.
        os.environ["SPARK_CONNECT_AUTHENTICATE_TOKEN"] = secrets.token_hex()
        with socket.create_server((_LOOPBACK, 0)) as probe_socket:
            conf[_CONNECT_PORT_KEY] = str(probe_socket.getsockname()[1])
        conf["spark.connect.grpc.binding.address"] = _LOOPBACK
        conf["spark.plugins"] = "org.apache.spark.sql.connect.SparkConnectPlugin"
    return SparkSession.builder.config(map=dict(conf)).getOrCreate()


def create_connect_session(server: SparkSession) -> SparkSession:
    """Connect to `server`. PySpark functions in this process then build Connect plans."""
    return SparkSession.builder.remote(
        f"sc://localhost:{server.conf.get(_CONNECT_PORT_KEY)}"
    ).create()


def write_noop(df: DataFrame) -> None:
    """Compute every row of `df` and discard it."""
    df.write.format("noop").mode("overwrite").save()


def collect_arrow(df: DataFrame) -> pa.Table:
    """Collect `df` through Parquet files, to which `spark.driver.maxResultSize` does not apply."""
    with tempfile.TemporaryDirectory() as directory:
        df.write.parquet(f"{directory}/rows")
        return pq.read_table(f"{directory}/rows")


def collect_pandas(df: DataFrame) -> pd.DataFrame:
    return collect_arrow(df).to_pandas()


class BenchmarkContext:
    def __init__(self, spark: SparkSession, data_directory: Path, shrink_factor: int = 1) -> None:
        self.spark = spark
        self._data_directory = data_directory.resolve()
        self._shrink_factor = shrink_factor

    def get_table_directory(self, table: str) -> Path:
        return ensure_table(table, self._data_directory, self._shrink_factor)

    def get_partition_conf(self, table: str) -> dict[str, str]:
        """Return the configuration that stops Spark from merging or splitting the table's files."""
        if table not in PARTITION_COUNTS:
            return {}
        file_count = len(list(self.get_table_directory(table).iterdir()))
        return {"spark.sql.files.minPartitionNum": str(file_count)}

    @contextmanager
    def apply_partition_conf(self, table: str) -> Iterator[None]:
        conf = self.get_partition_conf(table)
        for key, value in conf.items():
            self.spark.conf.set(key, value)
        try:
            yield
        finally:
            for key in conf:
                self.spark.conf.unset(key)

    def read_arrow(self, table: str) -> pa.Table:
        return pq.read_table(self.get_table_directory(table))

    def read(self, table: str) -> DataFrame:
        return self.spark.read.parquet(str(self.get_table_directory(table)))

    def read_pandas(self, table: str, columns: list[str] | None = None) -> pd.DataFrame:
        return pd.read_parquet(self.get_table_directory(table), columns=columns)
