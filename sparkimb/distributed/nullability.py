"""Restoring the nullability of a schema after a round trip through files, which loses it."""

import datetime

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkimb.distributed.renaming import rename_columns

_POINT_WKB = f"X'0101000000{'00' * 16}'"
#: `coalesce` with a literal makes a column non-nullable. The literal never appears in a row.
_PLACEHOLDERS = {
    T.StringType: "",
    T.BinaryType: b"",
    T.BooleanType: False,
    T.DateType: datetime.date(2000, 1, 1),
    T.TimestampType: datetime.datetime(2000, 1, 1),
    T.TimestampNTZType: datetime.datetime(2000, 1, 1),
}
#: By name, since Spark 3.5 lacks some of these classes.
_PLACEHOLDER_SQL = {
    "DayTimeIntervalType": "INTERVAL '0' DAY",
    "YearMonthIntervalType": "INTERVAL '0' YEAR",
    "TimeType": "TIME '00:00:00'",
    "VariantType": "parse_json('0')",
    "GeometryType": f"st_geomfromwkb({_POINT_WKB})",
    "GeographyType": f"st_geogfromwkb({_POINT_WKB})",
}


def with_nullability(df: DataFrame, schema: T.StructType) -> DataFrame:
    """Return `df` with the nullability of `schema`, which its values must already satisfy."""
    columns = [_restore_field(df, field) for field in schema]
    return rename_columns(df.select(*columns), *schema.names)


def _restore_field(parent: DataFrame | Column, field: T.StructField) -> Column:
    value = _apply_nullability(parent[field.name], field.dataType, field.nullable)
    return value.alias(field.name, metadata=field.metadata)


def _has_non_nullable_child(data_type: T.DataType) -> bool:
    if isinstance(data_type, T.ArrayType):
        return not data_type.containsNull or _has_non_nullable_child(data_type.elementType)
    if isinstance(data_type, T.MapType):
        children = (data_type.keyType, data_type.valueType)
        return not data_type.valueContainsNull or any(map(_has_non_nullable_child, children))
    if isinstance(data_type, T.StructType):
        return any(
            not field.nullable or _has_non_nullable_child(field.dataType) for field in data_type
        )
    return False


def _apply_nullability(value: Column, data_type: T.DataType, nullable: bool) -> Column:
    if nullable and not _has_non_nullable_child(data_type):
        return value
    if isinstance(data_type, T.StructType):
        struct = F.struct(*(_restore_field(value, field) for field in data_type))
        return F.when(value.isNotNull(), struct) if nullable else struct
    if isinstance(data_type, T.ArrayType):
        element_type, contains_null = data_type.elementType, data_type.containsNull
        items = value if nullable else F.coalesce(value, F.array())
        return F.transform(
            items, lambda element: _apply_nullability(element, element_type, contains_null)
        )
    if isinstance(data_type, T.MapType):
        key_type = data_type.keyType
        value_type, contains_null = data_type.valueType, data_type.valueContainsNull
        entries = value if nullable else F.coalesce(value, F.create_map())
        if _has_non_nullable_child(key_type):
            entries = F.transform_keys(
                entries, lambda key, _: _apply_nullability(key, key_type, False)
            )
        return F.transform_values(
            entries, lambda _, element: _apply_nullability(element, value_type, contains_null)
        )
    if isinstance(data_type, T.DecimalType):
        return F.coalesce(value, F.expr("0BD" if data_type.scale == 0 else "0.0BD").cast(data_type))
    if isinstance(data_type, T.NumericType) or type(data_type) in _PLACEHOLDERS:
        return F.coalesce(value, F.lit(_PLACEHOLDERS.get(type(data_type), 0)).cast(data_type))
    if placeholder := _PLACEHOLDER_SQL.get(type(data_type).__name__):
        if srid := max(getattr(data_type, "srid", 0), 0):
            placeholder = f"st_setsrid({placeholder}, {srid})"
        return F.coalesce(value, F.expr(placeholder).cast(data_type))
    return value
