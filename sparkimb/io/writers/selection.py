"""Choosing the writer from what is at the destination now."""

from dataclasses import replace

from pyspark.sql import SparkSession
from pyspark.sql.utils import is_remote

from sparkimb.errors import SparkimbError
from sparkimb.io.catalog import describe_table
from sparkimb.io.lake_tables import LAKE_TABLES, open_table_directory, require_connector
from sparkimb.io.locations import Location
from sparkimb.io.overlap import paths_overlap
from sparkimb.io.paths import resolve_path
from sparkimb.io.table_formats import detect_table_format, find_enclosing_table
from sparkimb.io.writers.base import Writer
from sparkimb.io.writers.catalog_table import CatalogWriter
from sparkimb.io.writers.connector import ConnectorWriter
from sparkimb.io.writers.directory import DirectoryWriter
from sparkimb.io.writers.jdbc import JdbcWriter
from sparkimb.io.writers.transactional import TransactionalWriter


def select_writer(spark: SparkSession, location: Location) -> Writer:
    if location.format in LAKE_TABLES:
        require_connector(spark, location.format, location)
    if location.is_table:
        return _select_table_writer(spark, location)
    if location.is_path:
        return _select_path_writer(spark, location)
    if location.format == "jdbc" and not is_remote():
        return JdbcWriter(spark, location)
    return ConnectorWriter(spark, location)


def _select_table_writer(spark: SparkSession, location: Location) -> Writer:
    if not spark.catalog.tableExists(location.name):
        return CatalogWriter(spark, location, None)
    definition = describe_table(spark, location.name)
    if definition.is_view:
        raise SparkimbError(f"The output {location} is a view. Name a table.")
    if location.format and location.format.lower() != definition.provider:
        raise SparkimbError(
            f"The output {location} keeps its format, {definition.provider}, so it cannot be "
            f"written as {location.format}. Remove --output-format, or drop the table first."
        )
    path = location.options.get("path")
    if path and not (definition.location and paths_overlap(path, definition.location)):
        raise SparkimbError(
            f"The output {location} keeps its location. Remove the option path, or drop the "
            "table first."
        )
    if table_class := LAKE_TABLES.get(definition.provider):
        return TransactionalWriter(spark, location, table_class(spark, location.name, True))
    return CatalogWriter(spark, replace(location, format=definition.provider), definition)


def _select_path_writer(spark: SparkSession, location: Location) -> Writer:
    path = resolve_path(spark, location)
    if table_format := detect_table_format(path):
        # Parquet is the default, and also the format of such a table's data files.
        if table_format not in LAKE_TABLES or location.format not in (table_format, "parquet"):
            raise SparkimbError(
                f"The output {location} is a table in the {table_format} format, which writing "
                f"{location.format} files would destroy. Name another directory."
            )
        table = open_table_directory(spark, location, path, table_format)
        return TransactionalWriter(spark, replace(location, format=table_format), table)
    if enclosing := find_enclosing_table(path):
        raise SparkimbError(
            f"The output {location} lies inside the {enclosing[1].title()} table {enclosing[0]}. "
            "Give the table itself, with --mode overwrite-partitions to replace a part of it."
        )
    if table_class := LAKE_TABLES.get(location.format or ""):
        return TransactionalWriter(spark, location, table_class(spark, path.uri, False), path)
    return DirectoryWriter(spark, location, path)
