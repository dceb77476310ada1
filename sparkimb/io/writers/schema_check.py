"""Whether rows fit the columns of an existing destination without loss."""

from collections.abc import Iterable
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkimb.data.columns import ColumnResolver
from sparkimb.errors import SparkimbError, format_items
from sparkimb.io.locations import Location

_INTEGER_DIGITS: dict[type, int] = {
    T.ByteType: 3,
    T.ShortType: 5,
    T.IntegerType: 10,
    T.LongType: 19,
}
_FLOAT_DIGITS = {T.FloatType: 7, T.DoubleType: 15}


def _get_digits(data_type: T.DataType) -> tuple[int, int] | None:
    """Return an exact numeric type's digits before and after the decimal point."""
    if isinstance(data_type, T.DecimalType):
        return data_type.precision - data_type.scale, data_type.scale
    digits = _INTEGER_DIGITS.get(type(data_type))
    return (digits, 0) if digits else None


def can_widen(source: T.DataType, target: Any) -> bool:
    """Whether `source` casts to `target` without loss. Spark would round a double to int."""
    if source.simpleString() == target.simpleString() or isinstance(source, T.NullType):
        return True
    if isinstance(source, T.ArrayType) and isinstance(target, T.ArrayType):
        return can_widen(source.elementType, target.elementType)
    if isinstance(target, T.StringType):  # Collations may differ.
        return isinstance(source, T.StringType)
    if isinstance(target, T.TimestampType):
        return isinstance(source, T.TimestampNTZType)
    source_digits, target_digits = _get_digits(source), _get_digits(target)
    if type(target) in _FLOAT_DIGITS:
        is_integer = isinstance(source, T.IntegralType) and source_digits is not None
        max_digits = _FLOAT_DIGITS[type(target)]
        return isinstance(source, T.FloatType) or (is_integer and source_digits <= (max_digits, 0))  # type: ignore[operator]
    if source_digits is None or target_digits is None:
        return False
    if isinstance(source, T.DecimalType) and isinstance(target, T.IntegralType):
        return source_digits[1] == 0 and source_digits[0] < target_digits[0]
    return source_digits[0] <= target_digits[0] and source_digits[1] <= target_digits[1]


def check_fields(
    fields: Iterable[T.StructField], schema: T.StructType, location: Location, *, equal_types: bool
) -> None:
    """Reject a field that `schema` lacks or cannot hold. A null type stands for any type."""
    target_types = {field.name.lower(): field.dataType for field in schema}
    for field in fields:
        source, target = field.dataType, target_types.get(field.name.lower())
        if target is None:
            raise SparkimbError(
                f"The output {location} has no column {field.name!r}; its columns are "
                f"{format_items(schema.names, max_items=60)}. "
                "Add the column, or choose another output."
            )
        if T.NullType() in (source, target) or source.simpleString() == target.simpleString():
            continue
        if equal_types or not can_widen(source, target):
            raise SparkimbError(
                f"Column {field.name!r} is {source.simpleString()} in the result, but "
                f"{target.simpleString()} in the output {location}. Change one of the types, or "
                "write to another location."
            )


def conform_to_schema(
    df: DataFrame, schema: T.StructType, location: Location, *, equal_types: bool
) -> DataFrame:
    """Return `df` with the column order, names and types of `schema`, if it fits."""
    check_fields(df.schema, schema, location, equal_types=equal_types)
    columns = ColumnResolver(df)
    if missing := [name for name in schema.names if not columns.find_all(name)]:
        raise SparkimbError(
            f"The result lacks column {format_items(missing)} of the output {location}. "
            "Drop it there, or write to another location."
        )
    selected = []
    for target in schema:
        source = columns.find(target.name, "the output's column")
        same_type = target.dataType.simpleString() in ("void", source.dataType.simpleString())
        column = F.col(source.name) if same_type else F.col(source.name).cast(target.dataType)
        selected.append(column.alias(target.name))
    return columns.frame.select(*selected)
