"""Renaming every column of a wide table, without exponential time in Spark's optimizer.

Constraint propagation rewrites each constraint for every combination of old and new names. One on n
columns, such as `dropna()` or a row hash, becomes 2^n constraints at the next join or checkpoint.
"""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

_MAX_COLUMNS_WITHOUT_BARRIER = 8
_BARRIER_COLUMNS = ("sparkimb_barrier_name", "sparkimb_barrier_value")


def add_optimizer_barrier(df: DataFrame) -> DataFrame:
    """Add a no-op that constraints and filters cannot cross. Column pruning still applies.

    Spark generates no code for over 100 columns, and a barrier then copies every row.
    """
    unpivoted = df.unpivot(["*"], [F.lit(0).alias("placeholder")], *_BARRIER_COLUMNS)
    return unpivoted.drop(*_BARRIER_COLUMNS)


def rename_columns(df: DataFrame, *names: str) -> DataFrame:
    """Use this instead of `toDF`. The second barrier prevents the pushdown of later filters."""
    if len(names) <= _MAX_COLUMNS_WITHOUT_BARRIER:
        return df.toDF(*names)
    return add_optimizer_barrier(add_optimizer_barrier(df).toDF(*names))
