"""A job's input as a DataFrame."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from pyspark.sql import DataFrame, SparkSession

from sparkimb.data.columns import ColumnResolver
from sparkimb.data.input_params import HasExecutionParams
from sparkimb.errors import SparkimbError
from sparkimb.io.catalog import describe_table
from sparkimb.io.file_set import explain_listing_failure
from sparkimb.io.files import read_files
from sparkimb.io.input_data import InputData
from sparkimb.io.lake_tables import LAKE_TABLES, LakeTable, open_table_directory, require_connector
from sparkimb.io.locations import Location
from sparkimb.io.paths import StoragePath, resolve_path
from sparkimb.io.table_formats import detect_table_format, find_enclosing_table, find_nested_table
from sparkimb.io.text_input import TextInput
from sparkimb.progress import log_phase


def read_input(spark: SparkSession, source: Location, text: TextInput) -> InputData:
    """Read the table at `source`, without applying its `where` condition."""
    log_phase(f"Reading {source}")
    if source.is_table:
        return _read_catalog_table(spark, source)
    if source.is_path:
        path = resolve_path(spark, source)
        if table_format := detect_table_format(path):
            source = replace(source, format=table_format, has_default_format=False)
            text.check_params(source)
            if table_format in LAKE_TABLES:
                table = open_table_directory(spark, source, path, table_format)
                return _read_snapshot(table, source)
        elif source.is_plain_files:
            with explain_listing_failure(source):
                _reject_table_files(source, path)
            return read_files(spark, source, path, text)
    if source.format in (*LAKE_TABLES, "hudi"):
        require_connector(spark, source.format, source)
    reader = spark.read.options(**source.options)
    return InputData(source, reader.load(source.name or None, source.format))


def _read_catalog_table(spark: SparkSession, source: Location) -> InputData:
    if not spark.catalog.tableExists(source.name):
        raise SparkimbError(f"The input {source} is not in the catalog. Check its name.")
    if table_class := LAKE_TABLES.get(describe_table(spark, source.name).provider):
        return _read_snapshot(table_class(spark, source.name, is_table=True), source)
    return InputData(source, spark.read.options(**source.options).table(source.name))


def _read_snapshot(table: LakeTable, source: Location) -> InputData:
    """Resolve the version once, or the connector would look it up again at each action."""
    df = table.load(source.options)
    _ = df.schema  # The connector checks the options. Spark Connect analyzes lazily.
    version = table.find_version(source.options)
    if version is None:
        return InputData(source, df, {"format": table.format})
    snapshot = {"format": table.format, "version": version}
    options = {k: v for k, v in source.options.items() if k not in table.time_travel_options}
    versioned = table.load(options | {"versionAsOf": str(version)})
    # An Iceberg snapshot has the columns of its own time, without later renames.
    if versioned.schema != df.schema:
        return InputData(source, df, snapshot)
    return InputData(source, versioned, snapshot, is_snapshot=True)


def _reject_table_files(source: Location, path: StoragePath) -> None:
    """A table's data files also hold deleted rows, which only its log identifies."""
    if table_root := find_enclosing_table(path) or find_nested_table(path):
        root, table_format = table_root
        raise SparkimbError(
            f"The input {source} has data files of the {table_format.title()} table {root}, which "
            f"may hold deleted rows. Give --input {root}, and select rows with --where."
        )


@contextmanager
def checkpoint_input(df: DataFrame, component: HasExecutionParams) -> Iterator[DataFrame]:
    """Checkpoint `df` for the whole job, so that `component` and the report see the same rows."""
    if component.get_value(component.stable_input):
        yield df
        return
    log_phase("Checkpointing the input")
    storage = component._create_storage(df)
    try:
        component.setParams(stable_input=True)
        yield storage.checkpoint_with_aliases(df)
    finally:
        storage.release()


def get_feature_columns(
    df: DataFrame, excluded: list[str], *reserved_cols: str | None
) -> list[str]:
    """Return the columns that are in neither `excluded` nor `reserved_cols`, such as the label."""
    columns = ColumnResolver(df)
    non_features = [columns.find(name, "--exclude-cols") for name in excluded]
    non_features += [field for name in reserved_cols if name for field in columns.find_all(name)]
    return [columns.get_column_name(field) for field in columns.fields if field not in non_features]
