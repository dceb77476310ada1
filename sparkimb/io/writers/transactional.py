"""A Delta or Iceberg table, to which a write is one atomic commit."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkimb.errors import SparkimbError
from sparkimb.io.catalog import quote_identifier
from sparkimb.io.lake_tables import IcebergTable, LakeTable
from sparkimb.io.locations import Location
from sparkimb.io.paths import StoragePath, WritablePath
from sparkimb.io.writers.base import (
    PARTITION_OVERWRITE_MODE,
    Mode,
    Writer,
    WriteSummary,
    format_partitions,
    override_conf,
    select_partitions,
)

#: With one of these the user asks the connector to change the table's columns.
_SCHEMA_EVOLUTION_OPTIONS = {"overwriteschema", "mergeschema", "merge-schema"}
#: The status of an Iceberg manifest entry whose file the snapshot added.
_ADDED_STATUS = 1


class TransactionalWriter(Writer):
    """`new_path` is where to create the table, if it does not exist yet."""

    def __init__(
        self,
        spark: SparkSession,
        location: Location,
        table: LakeTable,
        new_path: StoragePath | None = None,
    ) -> None:
        super().__init__(spark, location)
        self._table, self._new_path = table, new_path

    def exists(self) -> bool:
        return self._new_path is None

    def get_schema(self) -> T.StructType | None:
        options = self.location.options
        if any(options.get(key, "").lower() == "true" for key in _SCHEMA_EVOLUTION_OPTIONS):
            return None
        return self._table.load({}).schema

    def get_partitioning(self) -> list[str]:
        return self._table.get_partitioning()

    def check(self, template: DataFrame, mode: Mode, partition_by: Sequence[str]) -> None:
        path = self._new_path
        if path and path.has_data():
            raise SparkimbError(
                f"The output {self.location} exists, and is not a table in the "
                f"{self._table.format} format. Name a new directory, or remove this one yourself."
            )

    def write(self, df: DataFrame, mode: Mode, partition_by: Sequence[str]) -> WriteSummary:
        table, is_dynamic = self._table, mode == "overwrite-partitions"
        if self._new_path:
            self._create(df, self._new_path, partition_by)
        else:
            # Both connectors follow this setting, Delta even for an explicit overwrite of all rows.
            conf = {PARTITION_OVERWRITE_MODE: "dynamic" if is_dynamic else "static"}
            with override_conf(self.spark, conf):
                self._commit(df, mode)
        version = table.find_version({})
        summary: WriteSummary = {"version": version}
        if is_dynamic:
            summary["replaced_partitions"] = self._list_partitions(df, partition_by, version)
        return summary

    def _commit(self, df: DataFrame, mode: Mode) -> None:
        options = self.location.options
        with self._open_catalog_name() as name:
            if name is None:
                save_mode = "append" if mode == "append" else "overwrite"
                df.write.options(**options).save(self._table.name, "delta", save_mode)
                return
            writer = df.writeTo(name).options(**options)
            if mode == "append":
                writer.append()
            elif mode == "overwrite":
                writer.overwrite(F.lit(True))
            else:
                writer.overwritePartitions()

    def _create(self, df: DataFrame, path: StoragePath, partition_by: Sequence[str]) -> None:
        writer = df.write.options(**self.location.options).partitionBy(*partition_by)
        try:
            with self._open_catalog_name() as name:
                if name is None:
                    writer.save(self._table.name, "delta")
                else:
                    writer.saveAsTable(name, self._table.format)
        except BaseException:
            # Data files without a commit would make the next run reject the directory.
            files = path.list_files() if path.is_directory() else []
            if isinstance(path, WritablePath) and not any(f.endswith(".json") for f in files):
                path.delete()
            raise

    @contextmanager
    def _open_catalog_name(self) -> Iterator[str | None]:
        """Yield a catalog name for the table, or None for a Delta table that has only a path.

        An Iceberg path gets a temporary Hadoop catalog. `save(path)` would create a new table in
        the default catalog's warehouse, and would replace all the partitions of an existing one.
        """
        table = self._table
        if table.is_table or not isinstance(table, IcebergTable):
            yield table.name if table.is_table else None
            return
        warehouse, _, directory_name = table.name.rpartition("/")
        catalog = f"sparkimb_{uuid.uuid4().hex}"
        settings = {
            f"spark.sql.catalog.{catalog}": "org.apache.iceberg.spark.SparkCatalog",
            f"spark.sql.catalog.{catalog}.type": "hadoop",
            f"spark.sql.catalog.{catalog}.warehouse": warehouse,
        }
        with override_conf(self.spark, settings):
            yield f"{catalog}.{quote_identifier(directory_name)}"

    def _list_partitions(
        self, df: DataFrame, partition_by: Sequence[str], version: int | None
    ) -> list[str]:
        if not isinstance(self._table, IcebergTable):
            return format_partitions(select_partitions(df, partition_by))
        # A partition may be a transform of a column, so only the manifests know it.
        is_added = (F.col("snapshot_id") == version) & (F.col("status") == _ADDED_STATUS)
        added = self._table.load_metadata("entries").where(is_added)
        return format_partitions(added.select("data_file.partition.*").distinct())
