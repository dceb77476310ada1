"""Equality of collated strings. `xxhash64` reads their bytes, and Python has no collations."""

from collections.abc import Sequence

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T


class CollatedString(str):
    """A value of a collated column. As a `str` it still compares by its characters."""

    collation: str


def get_collation(data_type: T.DataType) -> str | None:
    """Return the collation of a string type, or None if its values compare by their bytes."""
    collation = getattr(data_type, "collation", "UTF8_BINARY")  # Spark 3.5 has no collations.
    return None if collation == "UTF8_BINARY" else collation


def attach_collation(value: str, collation: str) -> CollatedString:
    collated = CollatedString(value)
    collated.collation = collation
    return collated


def strip_collations(schema: T.StructType) -> T.StructType:
    """Return `schema` without collations, for Python output: Arrow strings have none."""
    return T.StructType(
        [
            T.StructField(field.name, T.StringType(), field.nullable)
            if get_collation(field.dataType)
            else field
            for field in schema
        ]
    )


def restore_collations(frame: DataFrame, schema: T.StructType) -> DataFrame:
    """Cast columns to their collated types in `schema`, which inverts `strip_collations`."""
    for field in schema:
        if get_collation(field.dataType):
            frame = frame.withColumn(field.name, frame[field.name].cast(field.dataType))
    return frame


def has_exact_key(collation: str) -> bool:
    """Return whether `build_collation_key_sql` is equal for all equal strings.

    It is not under an ICU collation, because SQL does not expose ICU sort keys.
    """
    return collation.startswith("UTF8_")


def build_collation_key_sql(column_sql: str, collation: str) -> str:
    """Return SQL for bytes that are equal only for strings that are equal under `collation`.

    Under an ICU collation the bytes ignore case and trailing spaces if the collation does, but they
    never ignore accents.
    """
    key, specifiers = column_sql, collation.split("_")
    if "RTRIM" in specifiers:
        key = f"rtrim({key})"
    if "LCASE" in specifiers or "CI" in specifiers:
        # `lower` gives a final sigma (CF82) at the end of a word; collations equate it with CF83.
        key = f"replace(string(binary(lower({key}))), string(X'CF82'), string(X'CF83'))"
    return f"binary({key})"


def build_collated_array_sql(values: Sequence[str], collation: str) -> str:
    """Return an array literal in hexadecimal, which needs no escaping under any parser setting."""
    elements = ", ".join(f"X'{value.encode().hex()}'" for value in values)
    return f"CAST(array({elements}) AS array<string COLLATE {collation}>)"


def find_equal_strings(
    values: Sequence[str], candidates: Sequence[str], collation: str
) -> list[int | None]:
    """Return for each value the index of the first candidate equal under `collation`, or None."""
    if not values or not candidates:
        return [None] * len(values)
    values_sql, candidates_sql = (
        build_collated_array_sql(strings, collation) for strings in (values, candidates)
    )
    query = f"SELECT transform({values_sql}, value -> array_position({candidates_sql}, value))"
    positions = SparkSession.active().sql(query).collect()[0][0]
    return [position - 1 if position else None for position in positions]
