"""Rows of (id, month) for the tests of each kind of destination."""

from pyspark.sql import functions as F

from sparkimb.io.csv.params import CsvParams
from sparkimb.io.locations import Location
from sparkimb.io.output import Output
from sparkimb.io.overlap import InputPaths
from sparkimb.io.reading import read_input
from sparkimb.io.text_input import TextInput

OLD_ROWS = [(1, 1), (2, 2), (3, 3)]
NEW_ROWS = [(30, 3), (40, 4)]
#: What a destination that is partitioned by month contains after a write in each mode.
EXPECTED_ROWS = {
    "overwrite": NEW_ROWS,
    "append": OLD_ROWS + NEW_ROWS,
    "overwrite-partitions": OLD_ROWS[:2] + NEW_ROWS,
}
DYNAMIC_OVERWRITE = {"spark.sql.sources.partitionOverwriteMode": "dynamic"}


def make_old_rows(spark):
    return spark.range(1, 4, 1, 1).selectExpr("id", "int(id) AS month")


def make_new_rows(spark):
    return spark.range(3, 5, 1, 1).selectExpr("10 * id AS id", "int(id) AS month")


def make_failing_rows(spark):
    """The first task's rows can be written, and the second task fails."""
    failure = F.raise_error("injected failure").cast("long")
    ids = F.when(F.col("id") < 4, 10 * F.col("id")).otherwise(failure)
    return spark.range(3, 5, 1, 2).select(ids.alias("id"), F.col("id").cast("int").alias("month"))


def to_sorted_rows(arrow_table):
    columns = (arrow_table[name].to_pylist() for name in ("id", "month"))
    return sorted(zip(*columns, strict=True))


def read_location(spark, location):
    return read_input(spark, location, TextInput(CsvParams()))


def write_output(df, location, mode=None, partition_by=(), overwrite=False):
    """Check and write as a job does, and return the summary of the write."""
    output = Output(location, partition_by, overwrite, mode=mode)
    output.check(df, InputPaths(Location("", "range"), df))
    return output.write(df)
