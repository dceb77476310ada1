"""Delta and Iceberg tables, by path or by catalog name, and their versions."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkimb.distributed.spark_compat.jvm import JVM_ERRORS
from sparkimb.errors import SparkimbError
from sparkimb.io.catalog import describe_table, quote_identifier, quote_table_name
from sparkimb.io.connectors import describe_missing_connector
from sparkimb.io.credentials import mask_credentials
from sparkimb.io.locations import Location
from sparkimb.io.paths import StoragePath

_MISSING_CONNECTOR = re.compile("DATA_SOURCE_NOT_FOUND|DELTA_CONFIGURE_SPARK_SESSION")


@dataclass(frozen=True)
class LakeTable(ABC):
    format: ClassVar[str]
    #: Reader options, in lower case, that select a version.
    time_travel_options: ClassVar[frozenset[str]]

    spark: SparkSession
    #: A catalog name if `is_table`, or else a URI.
    name: str
    is_table: bool

    def load(self, options: Mapping[str, str]) -> DataFrame:
        reader = self.spark.read.options(**options)
        return reader.table(self.name) if self.is_table else reader.load(self.name, self.format)

    @abstractmethod
    def find_version(self, options: Mapping[str, str]) -> int | None:
        """Return the version that reader `options` select, or None if they select no single one."""

    @abstractmethod
    def get_partitioning(self) -> list[str]: ...


class DeltaTable(LakeTable):
    format = "delta"
    time_travel_options = frozenset({"versionasof", "timestampasof"})

    @property
    def _sql_name(self) -> str:
        return (
            quote_table_name(self.name) if self.is_table else f"delta.{quote_identifier(self.name)}"
        )

    def find_version(self, options: Mapping[str, str]) -> int | None:
        if options.keys() & {"readchangefeed", "readchangedata"}:
            return None
        if "versionasof" in options:
            return int(options["versionasof"])
        if "timestampasof" not in options:
            return self.spark.sql(f"DESCRIBE HISTORY {self._sql_name} LIMIT 1").collect()[0].version
        history = self.spark.sql(f"DESCRIBE HISTORY {self._sql_name}")
        is_earlier = F.col("timestamp") <= F.lit(options["timestampasof"]).cast("timestamp")
        return history.where(is_earlier).agg(F.max("version")).collect()[0][0]

    def get_partitioning(self) -> list[str]:
        return self.spark.sql(f"DESCRIBE DETAIL {self._sql_name}").collect()[0].partitionColumns


class IcebergTable(LakeTable):
    format = "iceberg"
    time_travel_options = frozenset(
        {"versionasof", "timestampasof", "snapshot-id", "as-of-timestamp", "branch", "tag"}
    )

    def load_metadata(self, metadata_table: str) -> DataFrame:
        if self.is_table:
            return self.spark.table(f"{quote_table_name(self.name)}.{metadata_table}")
        return self.spark.read.load(f"{self.name}#{metadata_table}", self.format)

    def find_version(self, options: Mapping[str, str]) -> int | None:
        names_a_version = re.search(r"\.`?(branch|tag|snapshot_id|at_timestamp)_[^.]*$", self.name)
        if "start-snapshot-id" in options or (self.is_table and names_a_version):
            return None
        if "timestampasof" in options:
            return self._find_version_at(F.lit(options["timestampasof"]).cast("timestamp"))
        if "as-of-timestamp" in options:
            return self._find_version_at(F.timestamp_millis(F.lit(int(options["as-of-timestamp"]))))
        keys = ("versionasof", "snapshot-id", "branch", "tag")
        default_branch = self.spark.conf.get("spark.wap.branch", None) or "main"
        reference = next((options[key] for key in keys if key in options), default_branch)
        if re.fullmatch(r"-?\d+", reference):
            return int(reference)
        refs = self.load_metadata("refs").where(F.col("name") == reference)
        return next((row.snapshot_id for row in refs.collect()), None)

    def _find_version_at(self, time: F.Column) -> int | None:
        earlier = self.load_metadata("history").where(F.col("made_current_at") <= time)
        return earlier.agg(F.max_by("snapshot_id", "made_current_at")).collect()[0][0]

    def get_partitioning(self) -> list[str]:
        if self.is_table:
            return describe_table(self.spark, self.name).partitioning
        schema = self.load_metadata("partitions").schema
        return schema["partition"].dataType.names if "partition" in schema.names else []  # type: ignore[attr-defined]


LAKE_TABLES: dict[str, type[LakeTable]] = {"delta": DeltaTable, "iceberg": IcebergTable}


def require_connector(spark: SparkSession, table_format: str, location: Location) -> None:
    """Reject a `location` whose format the session cannot load."""
    try:
        _ = spark.read.format(table_format).load().schema  # With no path, a connector fails too.
    except JVM_ERRORS as error:
        if _MISSING_CONNECTOR.search(str(error)):
            raise SparkimbError(
                f"{location} needs the {table_format.title()} connector, which this Spark session "
                f"lacks. {describe_missing_connector(table_format, spark.version)}"
            ) from None


def open_table_directory(
    spark: SparkSession, location: Location, path: StoragePath, table_format: str
) -> LakeTable:
    """Return the existing Delta or Iceberg table whose root directory is `path`."""
    require_connector(spark, table_format, location)
    if table_format == "iceberg" and not (path / "metadata/version-hint.text").exists():
        raise SparkimbError(
            f"{mask_credentials(location.name)} is an Iceberg table whose current version only "
            "its catalog knows. Name it with --input-table or --output-table. To read one version "
            "without the catalog, give its metadata/*.metadata.json file with "
            "--input-format iceberg."
        )
    return LAKE_TABLES[table_format](spark, path.uri, is_table=False)
