"""A catalog table without transactions. Its old rows are copied first, and restored on failure."""

import re
import uuid
from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from sparkimb.errors import SparkimbError
from sparkimb.io.catalog import (
    TableDefinition,
    describe_table,
    quote_identifier,
    split_table_name,
)
from sparkimb.io.credentials import SECRET_NAME_PATTERN, mask_credentials
from sparkimb.io.lake_tables import LAKE_TABLES
from sparkimb.io.locations import Location
from sparkimb.io.paths import resolve_path
from sparkimb.io.writers.base import (
    PARTITION_OVERWRITE_MODE,
    Mode,
    Writer,
    WriteSummary,
    configure_writer,
    format_partitions,
    override_conf,
    select_partitions,
)
from sparkimb.progress import log_phase


class CatalogWriter(Writer):
    """`definition` is None for a table that does not exist yet, which may have any format."""

    def __init__(
        self, spark: SparkSession, location: Location, definition: TableDefinition | None
    ) -> None:
        # The catalog stores a writer's options. File systems read session settings too.
        options = location.options
        self._secrets = {
            key: options[key] for key in options if re.search(SECRET_NAME_PATTERN, key)
        }
        public_options = {key: options[key] for key in options if key not in self._secrets}
        super().__init__(spark, replace(location, options=public_options))
        self._definition = definition

    def exists(self) -> bool:
        return self._definition is not None

    def get_schema(self) -> T.StructType:
        return self.spark.table(self.location.name).schema

    def get_partitioning(self) -> list[str]:
        return self._definition.partitioning if self._definition else []

    def check(self, template: DataFrame, mode: Mode, partition_by: Sequence[str]) -> None:
        location, definition = self.location, self._definition
        for key, value in location.options.items():
            if mask_credentials(value) != value:
                raise SparkimbError(
                    f"The option {key} contains a credential, which the catalog would store with "
                    f"{location}. Give the credential in --spark-conf instead."
                )
        if definition:
            self._check_definition(definition, mode)
        elif directory := location.options.get("path"):
            path = resolve_path(self.spark, Location(directory, None, options=self._secrets))
            if path.has_data():
                raise SparkimbError(
                    f"The path {path} of the new {location} already contains files. "
                    "Name a new directory, or remove this one yourself."
                )

    def _check_definition(self, definition: TableDefinition, mode: Mode) -> None:
        location, stored_options = self.location, definition.options_text.lower()
        for key, value in location.options.items():
            stored_pair = rf"[\[ ]{re.escape(key)}={re.escape(value.lower())}[,\]]"
            if key != "path" and not re.search(stored_pair, stored_options):
                raise SparkimbError(
                    f"The output {location} keeps its definition, which does not have the option "
                    f"{key}={value}. Remove it from --output-options, or drop the table first."
                )
        is_always_dynamic = (
            definition.provider == "hive" or "partitionoverwritemode=dynamic" in stored_options
        )
        if mode == "overwrite" and definition.partitioning and is_always_dynamic:
            raise SparkimbError(
                f"The output {location} is defined to keep the partitions that a write lacks. "
                "Give --mode overwrite-partitions, or drop the table first."
            )

    def write(self, df: DataFrame, mode: Mode, partition_by: Sequence[str]) -> WriteSummary:
        is_dynamic = mode == "overwrite-partitions"
        settings = {
            PARTITION_OVERWRITE_MODE: "dynamic" if is_dynamic else "static",
            "hive.exec.dynamic.partition.mode": "nonstrict",
        }
        with override_conf(self.spark, settings | self._secrets):
            if mode == "error":
                return self._create(df, partition_by)
            self.spark.catalog.refreshTable(self.location.name)  # The copy must miss no file.
            old_rows = self.spark.table(self.location.name)
            if mode == "append":
                df.write.insertInto(self.location.name)
            elif mode == "overwrite":
                self._replace_rows(df, old_rows)
            else:
                return self._replace_partitions(df, old_rows, partition_by)
        return {}

    def _create(self, df: DataFrame, partition_by: Sequence[str]) -> WriteSummary:
        name = self.location.name
        configure_writer(df, self.location, partition_by).saveAsTable(name)
        table_class = LAKE_TABLES.get(describe_table(self.spark, name).provider)
        if not table_class:
            return {}
        return {"version": table_class(self.spark, name, is_table=True).find_version({})}

    def _replace_partitions(
        self, df: DataFrame, old_rows: DataFrame, partition_by: Sequence[str]
    ) -> WriteSummary:
        partitions = select_partitions(df, partition_by)
        partitions = self.spark.createDataFrame(partitions.collect(), partitions.schema)
        names = list(map(quote_identifier, partition_by))
        is_replaced = [old_rows[name].eqNullSafe(partitions[name]) for name in names]
        self._replace_rows(
            df, old_rows.join(partitions.hint("broadcast"), is_replaced, "left_semi")
        )
        return {"replaced_partitions": format_partitions(partitions)}

    def _replace_rows(self, df: DataFrame, old_rows: DataFrame) -> None:
        """Spark deletes a table's files before it writes the new ones."""
        name = self.location.name
        *namespace, table_name = split_table_name(name)
        backup_parts = [*namespace, f"{table_name[:80]}_sparkimb_old_{uuid.uuid4().hex[:12]}"]
        backup = ".".join(map(quote_identifier, backup_parts))
        is_backup_needed = False
        try:
            log_phase(f"Copying the old rows to table {'.'.join(backup_parts)}")
            old_rows.write.saveAsTable(backup, "parquet")
            log_phase(f"Replacing the rows of {self.location}")
            try:
                is_backup_needed = True
                df.write.insertInto(name, overwrite=True)
            except BaseException as error:
                self._restore_rows(backup, error)
                is_backup_needed = False
                raise
            is_backup_needed = False
        finally:
            if not is_backup_needed:
                self.spark.sql(f"DROP TABLE IF EXISTS {backup}")

    def _restore_rows(self, backup: str, cause: BaseException) -> None:
        log_phase(f"Restoring the old rows of {self.location}")
        try:
            self.spark.table(backup).write.insertInto(self.location.name, overwrite=True)
        except Exception:
            raise SparkimbError(
                f"Writing {self.location} failed, and so did restoring it. Its old rows are in "
                f"table {backup}: insert them again."
            ) from cause
