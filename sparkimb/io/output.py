"""A job's output table: checked before any work is done, and then written by its protocol."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from sparkimb.data.columns import ColumnResolver
from sparkimb.distributed.renaming import rename_columns
from sparkimb.errors import SparkimbError, format_items
from sparkimb.io.csv import output as csv_output
from sparkimb.io.locations import Location
from sparkimb.io.overlap import InputPaths
from sparkimb.io.writers.base import PARTITION_OVERWRITE_MODE, Mode, Writer, WriteSummary
from sparkimb.io.writers.schema_check import check_fields, conform_to_schema
from sparkimb.io.writers.selection import select_writer
from sparkimb.progress import log_phase

#: With one of these, a connector would replace other rows than the report says.
_PARTIAL_OVERWRITE_OPTIONS = {"partitionoverwritemode", "replacewhere", "overwrite-mode"}


@dataclass(frozen=True)
class _WritePlan:
    writer: Writer
    #: "error" if the destination is new, whatever was requested.
    mode: Mode
    partition_by: Sequence[str]
    keeps_definition: bool


@dataclass(frozen=True)
class Output:
    """The table that a job will write. `mode` takes precedence over `overwrite`."""

    location: Location
    partition_by: Sequence[str]
    overwrite: bool
    formulas: str = "check"
    mode: Mode | None = None

    def check(self, template: DataFrame, input_paths: InputPaths) -> None:
        """Raise early if `write` would fail. `template` has the columns to be written."""
        if options := self.location.options.keys() & _PARTIAL_OVERWRITE_OPTIONS:
            raise SparkimbError(
                f"The option {min(options)} would replace only a part of the output. Remove it, "
                "and give --mode overwrite-partitions."
            )
        if input_paths.overlaps_location(self.location):
            raise SparkimbError(
                f"The output {self.location} overlaps the input {input_paths.location}. "
                "Write to another location."
            )
        plan = self._plan_write(template.sparkSession)
        writer, columns = plan.writer, ColumnResolver(template)
        partition_fields = {columns.find(name, "--partition-by").name for name in self.partition_by}
        if len(partition_fields) == len(columns.fields):
            raise SparkimbError("--partition-by names every column. Leave one for the files.")
        if writer.location.format == "csv":
            csv_output.check_writable(template, self.formulas)
        writer.check(template, plan.mode, self.partition_by)
        if plan.keeps_definition and (schema := writer.get_schema()):
            # The job's own columns are placeholders, and a text input's types are not final.
            fields = [
                T.StructField(field.name, T.NullType()) if input_paths.location.is_text else field
                for field in template.schema
                if field.name in input_paths.column_names
            ]
            check_fields(fields, schema, self.location, equal_types=writer.requires_equal_types)

    def write(self, df: DataFrame, *, skip_rebalance: bool = False) -> WriteSummary:
        """Write `df`, and return a summary of the write.

        Set `skip_rebalance` if its partitions are already evenly sized, to save a shuffle.
        """
        plan = self._plan_write(df.sparkSession)  # The destination may have changed since `check`.
        writer = plan.writer
        if writer.location.format == "csv" and self.formulas == "escape":
            df = csv_output.escape_formulas(df)
        if plan.keeps_definition and (schema := writer.get_schema()):
            df = conform_to_schema(
                df, schema, self.location, equal_types=writer.requires_equal_types
            )
        log_phase(f"Writing {self.location}")
        # Iceberg's partition transforms are not columns.
        keys = list(filter(ColumnResolver(df).find_all, plan.partition_by))
        with nullcontext(df) if skip_rebalance and not keys else _rebalance(df, keys) as rebalanced:
            summary = writer.write(rebalanced, plan.mode, plan.partition_by)
        return {"mode": "create" if plan.mode == "error" else plan.mode, **summary}

    def _plan_write(self, spark: SparkSession) -> _WritePlan:
        writer = select_writer(spark, self.location)
        exists = writer.exists()
        mode = self.mode or ("overwrite" if self.overwrite else "error")
        if exists and mode == "error":
            raise SparkimbError(
                f"The output {self.location} already exists. Add --overwrite to replace it, or "
                "give --mode append or --mode overwrite-partitions."
            )
        partitioning = writer.get_partitioning() if exists else []
        is_dynamic = str(spark.conf.get(PARTITION_OVERWRITE_MODE)).lower() == "dynamic"
        if self.mode is None and is_dynamic and partitioning:
            mode = "overwrite-partitions"
        keeps_definition = bool(exists) and (writer.keeps_definition or mode != "overwrite")
        has_definition = keeps_definition and (partitioning or writer.get_schema())
        requested = [name.lower() for name in self.partition_by]
        if has_definition and requested and requested != [name.lower() for name in partitioning]:
            raise SparkimbError(
                f"The output {self.location} is partitioned by {format_items(partitioning)}, "
                f"not by {format_items(self.partition_by)}. Remove --partition-by, or choose "
                "another output."
            )
        partition_by = partitioning if has_definition else self.partition_by
        if mode == "overwrite-partitions" and (not partition_by or exists is None):
            raise SparkimbError(
                f"--mode overwrite-partitions needs a partitioned directory or table, and the "
                f"output {self.location} is not one. Give --partition-by for a new one."
            )
        return _WritePlan(
            writer, "error" if exists is False else mode, partition_by, keeps_definition
        )


@contextmanager
def _rebalance(df: DataFrame, partition_by: Sequence[str]) -> Iterator[DataFrame]:
    """Shuffle `df` into tasks of similar size. Spark merges small and splits large ones."""
    columns, spark = ColumnResolver(df), df.sparkSession
    keys = ", ".join(columns.find(name, "--partition-by").name for name in partition_by)
    hint, view = f"REBALANCE({keys})" if keys else "REBALANCE", f"sparkimb_{uuid.uuid4().hex}"
    columns.frame.createTempView(view)  # In Spark 3.5, only SQL can give this hint its columns.
    try:
        rebalanced = spark.sql(f"SELECT /*+ {hint} */ * FROM {view}")
        yield rebalanced.transform(rename_columns, *df.columns)
    finally:
        spark.catalog.dropTempView(view)
