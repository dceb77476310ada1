"""Mapping of each row's class to a value, without a shuffle."""

import json
from collections.abc import Sequence

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkimb.data.labels import Label

#: Above this class count, the lookup is a broadcast join instead of a CASE expression.
_MAX_CASE_BRANCHES = 16
_KEY_SQL_TYPES = {bool: "boolean", int: "long", float: "double", str: "string"}


def build_literal_dataframe(
    spark: SparkSession, **columns: tuple[str, Sequence[object]]
) -> DataFrame:
    """Return a broadcast DataFrame from each column's (SQL type, values), with no Python worker."""
    fields = ", ".join(f"{name}: {sql_type}" for name, (sql_type, _) in columns.items())
    rows = zip(*(values for _, values in columns.values()), strict=True)
    rows_json = json.dumps([dict(zip(columns, row, strict=True)) for row in rows])
    parsed = F.from_json(F.lit(rows_json), f"array<struct<{fields}>>")
    return F.broadcast(spark.range(0, 1, 1, 1).select(F.inline(parsed)))


def map_class_to_value(
    frame: DataFrame,
    keys: Sequence[Label],
    output_name: str,
    sql_type: str,
    values: Sequence[object],
    key_sql: str = "label_hash",
    collation: str | None = None,
) -> DataFrame:
    """Add the column `output_name`, with the entry of `values` whose key equals `key_sql`.

    The column is null where no key matches. If `key_sql` is a collated string, `collation` names
    its collation.
    """
    key_type = next(sql for cls, sql in _KEY_SQL_TYPES.items() if isinstance(keys[0], cls))
    row_key = F.expr(key_sql)

    def apply_collation(key: Column) -> Column:
        return key.cast(f"string COLLATE {collation}") if collation else key

    if len(keys) > _MAX_CASE_BRANCHES:
        lookup = build_literal_dataframe(
            frame.sparkSession, lookup_key=(key_type, keys), **{output_name: (sql_type, values)}
        )
        is_match = row_key == apply_collation(F.col("lookup_key"))
        return frame.join(lookup, is_match, how="left").drop("lookup_key")
    result = F.lit(None).cast(sql_type)
    for key, value in zip(keys, values, strict=True):
        literal = F.expr(f"CAST({_build_literal_sql(value)} AS {sql_type})")
        result = F.when(row_key == apply_collation(F.lit(key)), literal).otherwise(result)
    return frame.select("*", result.alias(output_name))


def _build_literal_sql(value: object) -> str:
    if isinstance(value, list):
        return f"array({', '.join(map(_build_literal_sql, value))})"
    return f"{value!r}{'D' if isinstance(value, float) else 'L'}"
