"""The `Writer` interface and shared write options."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Literal

from pyspark.sql import DataFrame, DataFrameWriter, SparkSession
from pyspark.sql import types as T

from sparkimb.io.catalog import quote_identifier
from sparkimb.io.csv.output import WRITE_OPTIONS
from sparkimb.io.locations import Location

#: "error" rejects an existing output.
Mode = Literal["error", "overwrite", "append", "overwrite-partitions"]
#: JSON values that describe a write, for the report.
WriteSummary = dict[str, object]

PARTITION_OVERWRITE_MODE = "spark.sql.sources.partitionOverwriteMode"


class Writer(ABC):
    """Writes one destination, so that after any failure its old rows are intact or recoverable."""

    #: Whether an existing destination keeps its columns and partitioning in "overwrite" mode.
    keeps_definition = True
    #: Whether it stores values as they are given, so that types must be equal, not only wider.
    requires_equal_types = False

    def __init__(self, spark: SparkSession, location: Location) -> None:
        self.spark, self.location = spark, location

    @abstractmethod
    def exists(self) -> bool | None:
        """Return whether the destination exists, or None if only the write can tell."""

    @abstractmethod
    def get_schema(self) -> T.StructType | None:
        """Return the columns of the existing destination, or None if any columns fit."""

    def get_partitioning(self) -> list[str]:
        """Return the partition columns or transforms of the existing destination."""
        return []

    @abstractmethod
    def check(self, template: DataFrame, mode: Mode, partition_by: Sequence[str]) -> None:
        """Reject what this kind of destination cannot do. `mode` is "error" for a new one."""

    @abstractmethod
    def write(self, df: DataFrame, mode: Mode, partition_by: Sequence[str]) -> WriteSummary:
        """Write `df`, which fits the destination. `mode` is "error" for a new one."""


# Spark's default for text formats stops at milliseconds.
_TIME_FORMATS = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}


def get_write_options(location: Location) -> dict[str, str]:
    """Return the user's options over the defaults of the format. Keys are in lower case."""
    defaults = {
        "csv": WRITE_OPTIONS | _TIME_FORMATS,
        "json": {"ignoreNullFields": "false"} | _TIME_FORMATS,
    }.get(location.format or "", {})
    return {key.lower(): value for key, value in defaults.items()} | dict(location.options)


def configure_writer(
    df: DataFrame, location: Location, partition_by: Sequence[str]
) -> DataFrameWriter:
    writer = df.write.options(**get_write_options(location))
    writer = writer.format(location.format) if location.format else writer
    return writer.partitionBy(*partition_by) if partition_by else writer


@contextmanager
def override_conf(spark: SparkSession, settings: Mapping[str, str]) -> Iterator[None]:
    """Apply session settings within a block."""
    with ExitStack() as restore:
        for key, value in settings.items():
            if (previous := spark.conf.get(key, None)) is None:
                restore.callback(spark.conf.unset, key)
            else:
                restore.callback(spark.conf.set, key, previous)
            spark.conf.set(key, value)
        yield


def select_partitions(df: DataFrame, columns: Sequence[str]) -> DataFrame:
    return df.select(*map(quote_identifier, columns)).distinct()


def format_partitions(partitions: DataFrame) -> list[str]:
    """Return each row as column=value/column=value."""
    rows = (row.asDict().items() for row in partitions.collect())
    return sorted("/".join(f"{name}={value}" for name, value in row) for row in rows)
