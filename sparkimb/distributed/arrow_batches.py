"""Bounding the bytes of the Arrow batches that Spark sends to Python.

Spark 3.5 ends a batch only at a number of rows, so a partition of multi-megabyte rows becomes one
batch, and fails at 2 GiB. Null rows after each large row make it count as several.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from sparkimb.distributed.spark_compat import jvm

#: A batch has at most this many bytes, plus one row.
MAX_BATCH_BYTES = 64 << 20
_PREFERRED_BATCH_BYTES = 3 << 20
_BATCH_BYTES_KEY = "spark.sql.execution.arrow.maxBytesPerBatch"
#: From this version on, Spark's default limit on the bytes of a batch is low enough.
_FIRST_VERSION_WITH_BYTE_LIMIT = (4, 1)


def get_batch_row_limit(spark: SparkSession) -> int | None:
    """Return the maximum rows in a batch, or None if Spark limits bytes or does not limit rows."""
    if tuple(map(int, spark.version.split(".")[:2])) >= _FIRST_VERSION_WITH_BYTE_LIMIT:
        return None
    row_limit = int(spark.conf.get("spark.sql.execution.arrow.maxRecordsPerBatch", None) or 10_000)
    return row_limit if row_limit > 0 else None


@contextmanager
def prefer_small_batches(spark: SparkSession) -> Iterator[None]:
    """End Arrow batches at `_PREFERRED_BATCH_BYTES` in the jobs that this thread runs in the block.

    The JVM allocates fresh memory for each larger batch, which doubles the time to send payloads.
    Tasks read their SQL settings from local properties, so no session setting changes, and one
    that the user has set takes precedence. Spark 3.5 ignores the property.
    """
    context = jvm.get_context(spark)
    if context is None or context.getLocalProperty(_BATCH_BYTES_KEY) is not None:
        yield
        return
    context.setLocalProperty(_BATCH_BYTES_KEY, str(_PREFERRED_BATCH_BYTES))
    try:
        yield
    finally:
        with suppress(*jvm.JVM_ERRORS, AttributeError):  # The session may have been stopped.
            context.setLocalProperty(_BATCH_BYTES_KEY, None)


def with_padding_rows(frame: DataFrame, row_bytes_sql: str, row_limit: int) -> DataFrame:
    """Add null rows to `frame`, so that `row_limit` rows have at most `MAX_BATCH_BYTES`."""
    padding_sql = f"int(least({row_bytes_sql} * {row_limit}L div {MAX_BATCH_BYTES}, {row_limit}))"
    # The generator emits the row itself. Spark would copy other columns for each null row.
    return frame.selectExpr(f"inline(concat(array(struct(*)), array_repeat(NULL, {padding_sql})))")


def drop_padding_rows(records: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Undo `with_padding_rows` for a frame whose first column has no nulls of its own."""
    for record in records:
        first_column = record.column(0)
        yield record.filter(first_column.is_valid()) if first_column.null_count else record
